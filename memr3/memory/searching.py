"""One search of the store, from request to snippets."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memr3.llm.local import Vector
from memr3.memory import backlog, reading
from memr3.memory.candidates import Mask
from memr3.memory.corpus import Corpus
from memr3.memory.database import Database
from memr3.memory.embedder import Embedder
from memr3.memory.faults import damaged
from memr3.memory.postings import Rows, StrayPostingError
from memr3.memory.query import read_query
from memr3.memory.ranking import Pool, chances, gather, log_odds, worth
from memr3.memory.reranking import RERANKED, reranked
from memr3.memory.reranking import Reranker as Reranker
from memr3.memory.users import find_user, user_name
from memr3.times import instant
from memr3.types import Match, Request, Snippet

SMALL_BACKLOG = 1000  # passages that a search embeds itself: a few seconds' work
_MOST_CACHED_USERS = 64


class Pooled(NamedTuple):
    db: sqlite3.Connection
    corpus: Corpus
    pool: Pool
    vector: Vector | None


class Searcher:
    def __init__(self, database: Database, embedder: Embedder, reranker: Reranker | None) -> None:
        self._reranker = reranker
        self._database = database
        self._embedder = embedder
        self._corpora: dict[str, Corpus] = {}  # the most recently searched last

    def search(self, request: Request) -> list[Snippet]:
        """Each snippet's `match` tells a reasoner how far to trust it."""
        with self.pooled(request) as pooled:
            if pooled is None:
                return []
            db, corpus, pool, vector = pooled
            odds, tokens = log_odds(pool), corpus.tokens[pool.rows]
            # Masked rows are scored too, so that a score means the same in every round.
            unseen = np.flatnonzero(_unseen(db, corpus, pool.rows, request.exclude))
            count = max(request.k, RERANKED if self._reranker else 0)
            best = unseen[np.argsort(-worth(chances(odds), tokens)[unseen], kind="stable")[:count]]
            snippets = reading.passages(db, corpus.user.key, corpus.keys[pool.rows[best]].tolist())
            if len(snippets) < len(best):
                raise damaged(self._database.path, "a passage has no message")
            match: dict[str, NDArray[Any]] = {"place": pool.rows[best]}
            if vector is not None:
                match["cosine"] = corpus.vectors.cosines(vector, pool.rows[best])
        if self._reranker and snippets:
            top = best[:RERANKED]
            odds[top] = reranked(self._reranker, request.query, snippets[:RERANKED], odds[top])
        chance = chances(odds)
        match["chance"] = chance[best]
        for n, score in enumerate(worth(chance, tokens)[best].tolist()):
            snippets[n].score = score
            figures = {name: values[n].item() for name, values in match.items()}
            snippets[n].match = Match(worth=score, **figures)
        return sorted(snippets, key=lambda snippet: -(snippet.score or 0))[: request.k]

    @contextmanager
    def pooled(self, request: Request) -> Iterator[Pooled | None]:
        """A request's candidates, if any, inside the transaction that they were read in."""
        name = user_name(request.user)
        vector = self._query_vector(name, request) if request.query.strip() else None
        with self._database.read() as db:
            corpus = self._corpus(db, name, with_vectors=vector is not None)
            if not corpus or not request.query.strip():
                yield None
                return
            if vector is not None and len(vector) != corpus.vectors.dimension:
                self._embedder.confirm(db, len(vector))
                vector = None  # the vectors were dropped a moment ago, or could not be stored
            query = read_query(request.query, request.now, corpus)
            wanted = request.k + len(request.exclude)
            try:
                pool = gather(db, corpus, query, vector, _scope(corpus, request), wanted)
            except StrayPostingError as error:
                raise damaged(self._database.path, error) from None
            yield Pooled(db, corpus, pool, vector) if len(pool.rows) else None

    def clear(self) -> None:
        with self._database.read():
            self._corpora.clear()

    def _corpus(self, db: sqlite3.Connection, name: str, *, with_vectors: bool) -> Corpus | None:
        """The database's lock also guards the cached views."""
        corpus = self._corpora.pop(name, None)
        if (user := find_user(db, name)) is None:
            return None
        if corpus is None or (corpus.user.key, corpus.user.epoch) != (user.key, user.epoch):
            corpus = Corpus(user)
        corpus.catch_up(db, user, with_vectors=with_vectors)
        if len(self._corpora) >= _MOST_CACHED_USERS:
            del self._corpora[next(iter(self._corpora))]
        self._corpora[name] = corpus
        return corpus

    def _query_vector(self, name: str, request: Request) -> Vector | None:
        """Embed outside the lock, as it may be a remote call. A small backlog is embedded too."""
        with self._database.read() as db:
            has_user = find_user(db, name) is not None
        if not (has_user and self._embedder.ready()):
            return None
        with self._database.read() as db:
            if not (corpus := self._corpus(db, name, with_vectors=True)):
                return None
            missing = corpus.keys[corpus.vectors.missing]
            topic = read_query(request.query, request.now, corpus).topic
        if len(missing) <= SMALL_BACKLOG:
            backlog.embed(self._database, self._embedder, {corpus.user.key: missing.tolist()})
            return self._embedder.query(topic)
        self._embedder.warn_once(
            "backlog",
            f"{len(missing):,} passages are not embedded yet, so only their words find them. "
            "Run: memr3 index, or call index().",
        )
        return self._embedder.query(topic) if len(missing) < len(corpus) else None


def _scope(corpus: Corpus, request: Request) -> Mask | None:
    """The rows that pass the filters, or None for all."""
    if not (request.since or request.until or request.session is not None):
        return None
    scope = np.ones(len(corpus), bool)
    if request.session is not None:
        scope &= corpus.session == corpus.sessions.get(request.session, -1)
    if request.since:
        scope &= corpus.instant >= instant(request.since)
    if request.until:
        scope &= corpus.instant <= instant(request.until)
    return scope


def _unseen(db: sqlite3.Connection, corpus: Corpus, rows: Rows, seen: Iterable[str]) -> Mask:
    keys, unseen = corpus.keys[rows], np.ones(len(rows), bool)
    for first, last in reading.key_ranges(db, corpus.user.key, seen) if seen else ():
        start, stop = keys.searchsorted((first, last + 1))
        unseen[start:stop] = False
    return unseen
