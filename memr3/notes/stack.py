"""The layers around one message search. They add hits and reorder them, and hide none."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any
from uuid import uuid4

from memr3.core.arguments import user_name
from memr3.core.errors import InputError
from memr3.core.filters import Filter
from memr3.core.types import Snippet
from memr3.memory.access import Access, UserView
from memr3.memory.search.scope import Search, messages_in_scope
from memr3.memory.storage.protocol import FACT
from memr3.models.reader.relevance import from_text
from memr3.notes import extra_hits, fading
from memr3.notes.extra_hits import best_first, rescale, scored
from memr3.notes.facts import FactLookup
from memr3.notes.standing.ledger import Ledger
from memr3.notes.standing.sources import Sources, from_sources
from memr3.notes.summaries import Digest, NoteIndex, profile_line
from memr3.notes.timeline import FactGraph
from memr3.text.words import terms

LAYERS = ("facts", "links", "summaries", "profile")

_LEAST_REORDERED = 100  # hits to fetch where a layer may lift one from far down
_ABOUT_ALL = frozenset(terms("summary summarise summarize overview overall recap 总结 概括"))


class Stack:
    def __init__(
        self, access: Access, layers: frozenset[str], days: float | None, ranking: Iterable[Any]
    ) -> None:
        self.access, self.layers, self.days = access, layers, days
        self.strengthens = True
        # All that decides a search besides the store's content, for the answer cache.
        self.identity = [sorted(self.layers), self.days, *map(identity, ranking)]

    def search(self, search: Search, messages: Callable[[Search], list[Snippet]]) -> list[Snippet]:
        """`messages` is the search of the messages alone. A listing by time is only that."""
        request = search.request
        if search.is_listing:
            return messages(search)
        if not (self.layers or self.days or extra_hits.asks_for_last_tool(request.query)):
            # A user who had no facts is searched first, which also shows whether that still holds.
            plain = None if self.access.may_have(search.user, FACT) else messages(search)
            if not self._finds_facts(search):
                return messages(search) if plain is None else plain
        wider = replace(request, k=max(2 * request.k, _LEAST_REORDERED))
        layered = partial(self._layered, search, messages(replace(search, request=wider)))
        best = (self.access.view(search.user, layered) or [])[: request.k]
        # What a layer added gets the relevance of its text, or its chance if that is higher.
        added = [hit for hit in best if hit.match and not hit.match.relevance]
        for hit, relevance in zip(added, from_text(request.query, added, request.now), strict=True):
            assert hit.match is not None
            hit.match.relevance = min(1.0, max(relevance, hit.match.chance))
        if self.days and self.strengthens:
            fading.note_recall(self.access, search, best)
        return best

    def summary(self, user: str | None, day: date | None) -> Snippet | None:
        return self.access.view(user_name(user), lambda view: view.cached(Digest).summary(day))

    def profile(self, user: str | None) -> list[Snippet]:
        return _profile(self.ledger(user, Filter(), whole=True))

    def ledger(
        self, user: str | None, within: Filter, me: str | None = None, *, whole: bool = False
    ) -> Ledger:
        """With `whole`, all of a long history is scored first, and not only one more step of it."""
        work = partial(Sources.ledger, whole=whole)
        return from_sources(self.access, user_name(user), within, me, work) or Ledger()

    def _layered(self, search: Search, hits: list[Snippet], view: UserView) -> list[Snippet]:
        request = search.request
        if "links" in self.layers:
            hits = extra_hits.linked(view, search, hits)
        if self.days:
            hits = fading.faded(view, hits, self.days, fading.clock(request.now))
        found = *self._summaries(search, view), *extra_hits.last_outcome(view, search)
        added = {hit.id: hit for hit in (*found, *self._facts(search, view))}
        # The best added hit's chance is taken from the messages, so all stay on one scale.
        left = 1 - max((hit.score or 0 for hit in added.values()), default=0)
        rest = [rescale(hit, left) for hit in hits if hit.id not in added]
        # What an earlier round took still weighs on the scores, as in the message search.
        return best_first(hit for hit in (*added.values(), *rest) if hit.id not in request.exclude)

    def _finds_facts(self, search: Search) -> bool:
        if not self.access.may_have(search.user, FACT):
            return False
        return bool(self.access.view(search.user, partial(self._facts, search)))

    def _facts(self, search: Search, view: UserView) -> list[Snippet]:
        """Within a filter, the facts are those that its messages state. Time is a fact's own."""
        if not (graph := view.cached(FactGraph)).statements:
            return []
        look_up = partial(FactLookup, request=search.request, drawn="facts" in self.layers)
        any_time = replace(search, within=search.within.at_any_time())
        lookup = look_up(graph)
        if lookup.paths and (keys := messages_in_scope(view, any_time)) is not None:
            inside = [
                statement._replace(sources=sources)
                for statement in graph.statements
                if (sources := [source for source in statement.sources if source.key in keys])
            ]
            lookup = look_up(FactGraph(inside))
        return lookup.snippets()

    def _summaries(self, search: Search, view: UserView) -> list[Snippet]:
        if self.layers.isdisjoint(("summaries", "profile")):
            return []
        digest, query = view.cached(Digest), search.request.query
        keys = messages_in_scope(view, search)

        def in_scope(note: Snippet) -> bool:
            """A note tells of all its messages, so all of them must pass the filter."""
            if keys is None:
                return True
            sources = view.snapshot.keys_by_id(view.user, note.metadata["message_ids"])
            return bool(sources) and keys.issuperset(sources.values())

        found: list[Snippet] = []
        if "summaries" in self.layers:
            found += digest.summary_index.search(query, in_scope)
            overview = None if _ABOUT_ALL.isdisjoint(terms(query)) else digest.summary(None)
            found += [scored(overview, 0.5)] if overview and in_scope(overview) else []
        if "profile" in self.layers:
            lines = _profile(Sources(view, search.within, search.request.me).ledger())
            found += NoteIndex(lines).search(query, in_scope)
        return found


def _profile(ledger: Ledger) -> list[Snippet]:
    lines = reversed(ledger.likely(None))
    return [profile_line(line) for line in lines if line.metadata["kind"] != "pinned"]


def checked_layers(given: Any) -> frozenset[str]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    names = [] if given is None else list(given) if is_many else [given]
    for name in names:
        if name not in LAYERS:
            raise InputError(f"there is no layer {name!r:.40}. Choose from {', '.join(LAYERS)}.")
    return frozenset(names)


def identity(part: object) -> object:
    """Return a name as it is. An object or a function gets a random one, valid in this process."""
    return part if part is None or isinstance(part, str) else uuid4().hex
