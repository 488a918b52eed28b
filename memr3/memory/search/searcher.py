"""One search of a user's messages, from request to snippets."""

from functools import partial
from typing import NamedTuple

import numpy as np

from memr3.llm.local import Vector
from memr3.memory.access import Access, UserView
from memr3.memory.embedder import Embedder
from memr3.memory.ingest import backlog
from memr3.memory.search import moves
from memr3.memory.search.bm25 import Scores
from memr3.memory.search.corpus import Corpus
from memr3.memory.search.hits import hits_of, unseen
from memr3.memory.search.postings import Rows
from memr3.memory.search.query import read_query
from memr3.memory.search.ranker import Pool, chances, gather, log_odds, worth
from memr3.memory.search.reranker import RERANKED, Reranker, reranked
from memr3.memory.search.scope import Search, rows_in_scope
from memr3.types import Match, Snippet

SMALL_BACKLOG = 1000  # passages that a search embeds itself: a few seconds' work


class _Ranked(NamedTuple):
    """What the last step needs once the user's cache has been let go."""

    odds: Scores  # of the whole pool
    tokens: Scores
    best: Rows  # places in the pool
    hits: list[Snippet]  # of those places
    rows: list[int]
    cosines: list[float] | list[None]


class Searcher:
    """The embedder and the reranker may be remote, so they are called outside any transaction."""

    def __init__(self, access: Access, embedder: Embedder, reranker: Reranker | None) -> None:
        self._access, self._embedder, self._reranker = access, embedder, reranker

    def search(self, search: Search) -> list[Snippet]:
        if search.is_listing:
            return moves.listed(self._access, search, self._ranked)
        return self._ranked(search)

    def query_vector(self, search: Search) -> Vector | None:
        """The query's vector, if this user's passages have any. A small backlog gets them first."""

        def prepare(view: UserView) -> tuple[str, Rows, int] | None:
            if not (self._embedder.follow(view.snapshot) and (corpus := view.cached(Corpus))):
                return None
            corpus.vectors.catch_up(view.snapshot, view.user, corpus.keys)
            topic = read_query(search.request.query, search.request.now, corpus).topic
            return topic, corpus.keys[corpus.vectors.missing], len(corpus)

        prepared = None if self._embedder.is_off else self._access.view(search.user, prepare)
        if prepared is None or not self._embedder.ready():
            return None
        topic, missing, size = prepared
        if len(missing) <= SMALL_BACKLOG:
            storage = self._access.storage
            backlog.embed_for_search(storage, self._embedder, search.user, missing.tolist())
            return self._embedder.query(topic)
        self._embedder.warn_once(
            "backlog",
            f"{len(missing):,} passages are not embedded yet, so only their words find them. "
            "Run: memr3 index, or call index().",
        )
        return self._embedder.query(topic) if len(missing) < size else None

    def pool(self, search: Search, vector: Vector | None, view: UserView) -> Pool | None:
        """The candidates and their signals, if there are any."""
        request, snapshot = search.request, view.snapshot
        if not (corpus := view.cached(Corpus)):
            return None
        if vector is not None:
            corpus.vectors.catch_up(snapshot, view.user, corpus.keys)
            if len(vector) != corpus.vectors.dimension:
                self._embedder.confirm(snapshot, len(vector))
                vector = None  # the vectors were dropped a moment ago, or could not be stored
        query = read_query(request.query, request.now, corpus, request.me)
        wanted = request.k + len(request.exclude)
        pool = gather(view, corpus, query, vector, rows_in_scope(view, search), wanted)
        return pool if len(pool.rows) else None

    def _ranked(self, search: Search) -> list[Snippet]:
        rank = partial(self._rank, search, self.query_vector(search))
        ranked = self._access.view(search.user, rank)
        return self._scored(search, ranked) if ranked else []

    def _rank(self, search: Search, vector: Vector | None, view: UserView) -> _Ranked | None:
        if (pool := self.pool(search, vector, view)) is None:
            return None
        corpus = view.cached(Corpus)
        odds, tokens = log_odds(pool), corpus.tokens[pool.rows]
        # Masked rows are scored too, so that a score means the same in every round.
        fresh = np.flatnonzero(unseen(view, corpus.keys[pool.rows], search.request.exclude))
        count = max(search.request.k, RERANKED if self._reranker else 0)
        best = fresh[np.argsort(-worth(chances(odds), tokens)[fresh], kind="stable")[:count]]
        rows = pool.rows[best]
        cosines: list[float] | list[None] = [None] * len(rows)
        if vector is not None and "meaning" in pool.signals:
            cosines = corpus.vectors.cosines(vector, rows).tolist()
        return _Ranked(odds, tokens, best, hits_of(view, rows), rows.tolist(), cosines)

    def _scored(self, search: Search, ranked: _Ranked) -> list[Snippet]:
        odds, tokens, best, hits, rows, cosines = ranked
        if self._reranker and hits:
            top = best[:RERANKED]
            odds[top] = reranked(self._reranker, search.request.query, hits[:RERANKED], odds[top])
        chance = chances(odds)
        figures = chance[best].tolist(), worth(chance, tokens)[best].tolist(), rows, cosines
        for hit, its_chance, score, row, cosine in zip(hits, *figures, strict=True):
            hit.score = score
            hit.match = Match(chance=its_chance, worth=score, cosine=cosine, place=row)
        return sorted(hits, key=lambda hit: -(hit.score or 0))[: search.request.k]
