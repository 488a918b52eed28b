"""One search of the store, from request to snippets."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from memr3.llm.local import Vector
from memr3.memory import backlog, reading
from memr3.memory.candidates import Mask
from memr3.memory.corpus import Corpus
from memr3.memory.database import Database
from memr3.memory.embedder import Embedder
from memr3.memory.postings import Rows
from memr3.memory.query import read_query
from memr3.memory.ranking import Pool, chances, gather, log_odds, worth
from memr3.memory.reranking import RERANKED, reranked
from memr3.memory.reranking import Reranker as Reranker
from memr3.memory.users import find_user, user_name
from memr3.times import instant
from memr3.types import Request, Snippet

Pooled = tuple[sqlite3.Connection, Corpus | None, Pool, Vector | None]

SMALL_BACKLOG = 1000  # passages that a search embeds itself: a few seconds' work
_MOST_CACHED_USERS = 64


class Searcher:
    def __init__(self, database: Database, embedder: Embedder, reranker: Reranker | None) -> None:
        self._reranker = reranker
        self._database = database
        self._embedder = embedder
        self._corpora: dict[str, Corpus] = {}  # the most recently searched last

    def search(self, request: Request) -> list[Snippet]:
        """Each snippet's `metadata["match"]` tells a reasoner how far to trust it."""
        with self.pooled(request) as (db, corpus, pool, vector):
            if corpus is None or not len(pool.rows):
                return []
            odds, tokens = log_odds(pool), corpus.tokens[pool.rows]
            # Masked rows are scored too, so that a score means the same in every round.
            unseen = np.flatnonzero(_unseen(db, corpus, pool.rows, request.exclude))
            count = max(request.k, RERANKED if self._reranker else 0)
            best = unseen[np.argsort(-worth(chances(odds), tokens)[unseen], kind="stable")[:count]]
            snippets = reading.passages(db, corpus.user.key, corpus.keys[pool.rows[best]].tolist())
            match = (
                {}
                if vector is None
                else {"cosine": corpus.vectors.cosines(vector, pool.rows[best])}
            )
        if self._reranker and snippets:
            top = best[:RERANKED]
            odds[top] = reranked(self._reranker, request.query, snippets[:RERANKED], odds[top])
        chance = chances(odds)
        match |= {"chance": chance[best], "place": pool.rows[best]}
        for place, score in enumerate(worth(chance, tokens)[best].tolist()):
            snippets[place].score = score
            snippets[place].metadata.setdefault(
                "match", {name: values[place].item() for name, values in match.items()}
            )
        return sorted(snippets, key=lambda snippet: -(snippet.score or 0))[: request.k]

    @contextmanager
    def pooled(self, request: Request) -> Iterator[Pooled]:
        """A request's candidates, inside the transaction that they were read in."""
        name = user_name(request.user)
        with self._database.read() as db:
            corpus = self._corpus(db, name, with_vectors=False) if request.query.strip() else None
            topic = read_query(request.query, request.now, corpus).topic if corpus else None
        vector = None
        if topic and self._embedder.ready() and self._settle_backlog(name):
            vector = self._embedder.query(topic)  # outside the lock: it may be a remote call
        with self._database.read() as db:
            corpus = self._corpus(db, name, with_vectors=vector is not None) if topic else None
            if not corpus:
                yield db, None, Pool(np.empty(0, np.int64), {}), None
                return
            if vector is not None and len(vector) != corpus.vectors.dimension:
                self._embedder.confirm(db, len(vector))
                vector = None  # the vectors were dropped a moment ago
            query = read_query(request.query, request.now, corpus)
            wanted = request.k + len(request.exclude)
            yield (
                db,
                corpus,
                gather(db, corpus, query, vector, _scope(corpus, request), wanted),
                vector,
            )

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

    def _settle_backlog(self, name: str) -> bool:
        """Embed a small backlog and warn of a large one. Tell whether there are any vectors."""
        with self._database.read() as db:
            if not (corpus := self._corpus(db, name, with_vectors=True)):
                return False
            missing = corpus.keys[corpus.vectors.missing]
        if len(missing) > SMALL_BACKLOG:
            self._embedder.warn_once(
                "backlog",
                f"{len(missing):,} passages are not embedded yet, so only their words find them. "
                "Run: memr3 index, or call index().",
            )
            return len(missing) < len(corpus)
        backlog.embed(self._database, self._embedder, {corpus.user.key: missing.tolist()})
        return True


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
