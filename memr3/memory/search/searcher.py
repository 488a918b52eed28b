"""One search of a user's messages, from request to snippets."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np

from memr3.core.errors import InputError
from memr3.core.types import Snippet
from memr3.memory.access import Access, UserView
from memr3.memory.embedder import Embedder
from memr3.memory.ingest.backlog import Asked, Pending, SearchBacklog
from memr3.memory.names import names_of
from memr3.memory.search.listing import Matches, TurnListing
from memr3.memory.search.scope import Search, rows_in_scope
from memr3.memory.search.stored import StoredIndex
from memr3.memory.storage.protocol import Snapshot, User
from memr3.models.reader.keys import Meaning
from memr3.ranking.bm25 import Scores
from memr3.ranking.postings import Rows
from memr3.ranking.query import Query
from memr3.ranking.ranker import Ranking, Reranker, chances, depth, second_opinion

_SMALL_BACKLOG = 1000  # passages that a search embeds itself: a few seconds' work
_RIVAL = 0.02  # of the best hit's chance: a passage with less is not counted as an unread match
_RERANKED = 40
_LISTED_FROM = 120  # hits of a plain search that a listing looks at
_SPARE = 20  # hits are not in the order of their relevance, so a later one may pass a threshold

# The best hits, their places among all candidates, and the odds of all those
_Found = tuple[list[Snippet], Rows, Scores, Ranking]


class _Ranked(NamedTuple):
    asked: object  # all that the ranking depends on, besides the messages
    ranking: Ranking
    odds: Scores


class _Latest:
    """A user's cache of their latest ranking."""

    def __init__(self) -> None:
        self.ranked: _Ranked | None = None

    def catch_up(self, snapshot: Snapshot, user: User) -> None:
        self.ranked = None


def _what_ranks(search: Search, own: Collection[str]) -> object:
    request = search.request
    return replace(search, request=replace(request, exclude=frozenset())), depth(request), own


class Searcher:
    """The embedder and the reranker may be remote, so they are called outside any transaction."""

    def __init__(self, access: Access, embedder: Embedder, reranker: Reranker | None) -> None:
        self._access, self._embedder, self._reranker = access, embedder, reranker
        self._backlog = SearchBacklog(access.storage, embedder)
        self.small_backlog = _SMALL_BACKLOG

    def search(self, search: Search) -> list[Snippet]:
        if not search.is_listing:
            return self._ranked(search)
        request, hits = search.request, []
        if request.query.strip() and request.around is None:
            plain = replace(request, k=_LISTED_FROM, exclude=frozenset())
            hits = self._ranked(replace(search, request=plain))
        return self._access.view(search.user, lambda v: TurnListing(search, hits, v).hits()) or []

    def matches(self, search: Search, run: Callable[[Search], list[Snippet]]) -> Matches:
        """`run` is the plain search, with the store's layers."""
        plain = replace(search.request, order="relevance")
        ranked = run(replace(search, request=plain)) if plain.query.strip() else []
        found = self._access.view(search.user, lambda v: TurnListing(search, ranked, v).matches())
        return found or Matches(0, [])

    def meaning(self, search: Search) -> Meaning | None:
        """Embed the query, if this user's passages are embedded. A small backlog is done first."""

        def prepare(view: UserView) -> tuple[str, Rows, int, Pending | None, Asked] | None:
            if not self._embedder.follow(view.snapshot):
                return None
            corpus = (index := StoredIndex.of(view)).corpus
            corpus.vectors.catch_up(index, len(corpus), view.user.revision)
            topic = Query(search.request, corpus, index).topic
            missing = corpus.keys[corpus.vectors.missing]
            few = self._backlog.few(view, missing)
            return (topic, missing, len(corpus), few, view.cached(Asked)) if corpus else None

        prepared = None if self._embedder.is_off else self._access.view(search.user, prepare)
        model = self._embedder.model
        if prepared is None or not self._embedder.ready(will_embed=bool(len(prepared[1]))):
            return None
        if self._embedder.model is not model:  # the old model's vectors are gone
            prepared = self._access.view(search.user, prepare) or prepared
        topic, missing, size, few, asked = prepared
        if len(missing) <= self.small_backlog:
            self._backlog.embed(search.user, missing.tolist(), few)
        else:
            self._embedder.warn_once(
                "backlog",
                f"{len(missing):,} passages are not embedded yet, so only their words find them. "
                "Run: memr3 index, or call index().",
            )
            if len(missing) == size:
                return None
        meaning = self._embedder.query(search.request.query, topic)
        asked.keep(search.request.query, meaning)
        return meaning

    def ranking(self, search: Search, meaning: Meaning | None, view: UserView) -> Ranking | None:
        """Return the candidates compared with the query, or None if there are none."""
        if not (corpus := (index := StoredIndex.of(view)).corpus):
            return None
        if meaning:
            corpus.vectors.catch_up(index, len(corpus), view.user.revision)
            if len(meaning.vector) != corpus.vectors.dimension:
                self._embedder.confirm(view.snapshot, len(meaning.vector))
                meaning = None  # the vectors were dropped a moment ago, or could not be stored
        if meaning and search.without == "keys":
            meaning = meaning._replace(words=None)
        own = names_of(view, search.request.me).own
        query = Query(search.request, corpus, index, rows_in_scope(view, search), own, search.zone)
        return Ranking.of(query, meaning)

    def _ranked(self, search: Search) -> list[Snippet]:
        view = partial(self._access.view, search.user)
        found = view(partial(self._read_on, search)) if search.request.exclude else None
        if (found := found or view(partial(self._begin, search, self.meaning(search)))) is None:
            return []
        hits, places, odds, ranking = found
        if not (self._reranker and hits):
            return hits
        opinion = second_opinion(self._reranker, search.request.query, hits[:_RERANKED])
        odds[places[:_RERANKED]] += opinion
        chance = chances(odds)
        figures = chance[places].tolist(), ranking.worth(chance)[places].tolist()
        for hit, its_chance, score in zip(hits, *figures, strict=True):
            assert hit.match is not None
            hit.match.chance, hit.match.worth, hit.score = its_chance, score, score
        return sorted(hits, key=lambda hit: -(hit.score or 0))[: search.request.k]

    def _begin(self, search: Search, meaning: Meaning | None, view: UserView) -> _Found | None:
        if (ranking := self.ranking(search, meaning, view)) is None:
            return None
        ranked = _Ranked(
            _what_ranks(search, ranking.query.own), ranking, ranking.odds(search.without)
        )
        return self._best(search, ranked, view)

    def _read_on(self, search: Search, view: UserView) -> _Found | None:
        """A later round of a run asks for the next hits of a query, whose ranking is at hand."""
        if (ranked := view.cached(_Latest).ranked) is None:
            return None
        is_same = ranked.asked == _what_ranks(search, names_of(view, search.request.me).own)
        return self._best(search, ranked, view) if is_same else None

    def _best(self, search: Search, ranked: _Ranked, view: UserView) -> _Found:
        (_, ranking, odds), k = ranked, search.request.k
        latest = view.cached(_Latest)
        latest.ranked, ranking.query.index = None, (index := StoredIndex.of(view))
        # Masked rows are scored too, so that a score means the same in every round.
        fresh = np.flatnonzero(index.unseen(search.request.exclude)[ranking.rows])
        count, chance = max(k, _RERANKED if self._reranker else 0), chances(odds)
        best = fresh[np.argsort(-ranking.worth(chance)[fresh], kind="stable")[:count]]
        is_rival = chance >= _RIVAL * chance.max()
        unread = int(is_rival[fresh].sum() - is_rival[best[:k]].sum())
        hits = index.hits(rows := ranking.rows[best])
        matches = ranking.matches(best, hits, chance)
        for hit, match, row in zip(hits, matches, rows.tolist(), strict=True):
            hit.match, hit.score, match.place, match.unread = match, match.worth, row, unread
        del ranking.query.index  # a cache must not hold a snapshot
        latest.ranked = ranked
        return hits, best, odds.copy(), ranking


def above_threshold(
    run: Callable[[Search], list[Snippet]], search: Search, threshold: float | None
) -> list[Snippet]:
    """Run a search, and leave out the hits whose relevance is below the threshold."""
    if threshold is None:
        return run(search)
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 <= threshold <= 1:
        raise InputError(f"threshold is {threshold!r:.40}. Give a number from 0 to 1.")
    request = search.request
    hits = run(replace(search, request=replace(request, k=request.k + _SPARE)))
    return [hit for hit in hits if hit.match and hit.match.relevance >= threshold][: request.k]
