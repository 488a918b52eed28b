"""The layers around one message search."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from memr3.errors import InputError
from memr3.memory.faults import CannotWriteError
from memr3.memory.layers import answers, fading, links, summaries, tools
from memr3.memory.layers.lookup import Lookup
from memr3.memory.layers.records import Access, Claim, Overview, Preference, Summary
from memr3.memory.layers.scores import merged
from memr3.memory.layers.summaries import Digest
from memr3.memory.layers.timeline import Graph
from memr3.memory.layers.views import View
from memr3.memory.users import find_user, user_name
from memr3.times import instant
from memr3.types import Request, Snippet

LAYERS = ("facts", "links", "summaries", "profile")

_LEAST_REORDERED = 100  # hits to fetch where a layer may lift one from far down


class Stack:
    def __init__(
        self, access: Access, layers: Any, forgetting: Any, ranking: Iterable[Any]
    ) -> None:
        self.access = access
        self.layers = _checked_layers(layers)
        self.days = None if forgetting is None else fading.checked_days(forgetting)
        self.strengthens = True
        # All that decides a search besides the store's content, for the answer cache.
        self.identity = [sorted(self.layers), self.days, *map(answers.identity, ranking)]
        self.graphs = View([Claim], Graph.load, Graph.extend)
        self.digests = View([Summary, Overview, Preference], Digest)

    def search(
        self, request: Request, messages: Callable[[Request], list[Snippet]]
    ) -> list[Snippet]:
        name = user_name(request.user)
        lookup = self.access.read(lambda db: self._lookup(db, name, request))
        asks_for_tool = tools.asks_for_last_tool(request.query)
        if not (lookup or self.layers or self.days or asks_for_tool):
            return messages(request)
        hits = messages(replace(request, k=max(2 * request.k, _LEAST_REORDERED)))
        now = instant(request.now) if request.now else time.time()

        def layered(db: sqlite3.Connection) -> list[Snippet]:
            if (user := find_user(db, name)) is None:
                return []
            found = links.linked(db, user.key, request, hits) if "links" in self.layers else hits
            if self.days:
                found = fading.faded(db, user.key, found, self.days, now)
            others = self._summaries(db, name, request)
            if asks_for_tool:
                others += tools.last_outcome(db, user.key, request)
            if lookup:
                found = [hit for hit in found if not lookup.is_outdated(hit)]
                others = [one for one in others if not lookup.is_outdated(one)] + lookup.snippets()
            # What an earlier round took still weighs on the scores, as in the message search.
            return [hit for hit in merged(found, others) if hit.id not in request.exclude]

        best = self.access.read(layered)[: request.k]
        ids = fading.recalled(best, is_first_search=not request.exclude)
        if self.days and self.strengthens and ids:
            self.access.write_if_free(lambda db: fading.strengthen(db, name, ids, now))
        return best

    def digest(self, user: str | None) -> Digest | None:
        return self.access.read(lambda db: self.digests.of(db, user_name(user)))

    def digest_for_clues(self, user: str | None) -> Digest | None:
        """With no overview yet, extracts are made and kept. A read-only store goes without."""
        if (digest := self.digest(user)) and digest.has_overview:
            return digest
        from memr3.memory.layers.consolidating import Consolidator

        with suppress(CannotWriteError):
            Consolidator(self.access, user_name(user)).run()
        return self.digest(user)

    def profile(self, db: sqlite3.Connection, name: str) -> list[Snippet]:
        return summaries.profile(self.digests.of(db, name), self.graphs.of(db, name))

    def clear(self) -> None:
        self.access.read(lambda db: [view.clear() for view in (self.graphs, self.digests)])

    def _lookup(self, db: sqlite3.Connection, name: str, request: Request) -> Lookup | None:
        if (graph := self.graphs.of(db, name)) is None:
            return None
        lookup = Lookup(graph, request, by_hand_only="facts" not in self.layers)
        return lookup if lookup.paths else None

    def _summaries(self, db: sqlite3.Connection, name: str, request: Request) -> list[Snippet]:
        found = []
        if "summaries" in self.layers and (digest := self.digests.of(db, name)):
            found += summaries.search(digest.index, request)
            found += summaries.overview_for(digest, request)
        if "profile" in self.layers:
            if digest := self.digests.of(db, name):
                found += summaries.search(digest.preference_index, request)
            of_facts = summaries.profile(None, self.graphs.of(db, name))
            found += summaries.search(summaries.Index(of_facts), request)
        return found


def _checked_layers(given: Any) -> frozenset[str]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    names = [] if given is None else list(given) if is_many else [given]
    for name in names:
        if name not in LAYERS:
            raise InputError(f"there is no layer {name!r:.40}. Choose from {', '.join(LAYERS)}.")
    return frozenset(names)
