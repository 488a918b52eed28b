"""One search of the store, from request to snippets."""

import sqlite3
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from memr3.memory import backlog, reading
from memr3.memory.corpus import Corpus
from memr3.memory.database import Database
from memr3.memory.embedder import Embedder
from memr3.memory.ranking import rank
from memr3.memory.users import find_user, user_name
from memr3.times import instant
from memr3.types import Request, Snippet

Reranker = Callable[[str, Sequence[str]], Sequence[float]]

SMALL_BACKLOG = 1000  # passages that a search embeds itself: a few seconds' work
_MOST_CACHED_USERS = 64


class Searcher:
    def __init__(self, database: Database, embedder: Embedder, reranker: Reranker | None) -> None:
        self._reranker = reranker
        self._database = database
        self._embedder = embedder
        self._corpora: dict[str, Corpus] = {}  # the most recently searched last

    def search(self, request: Request) -> list[Snippet]:
        name = user_name(request.user)
        with self._database.read() as db:
            if not request.query.strip() or not find_user(db, name):
                return []
        vector = None
        if self._embedder.ready() and self._settle_backlog(name):
            vector = self._embedder.query(request.query)
        with self._database.read() as db:
            corpus = self._corpus(db, name, with_vectors=vector is not None)
            if not corpus:
                return []
            if vector is not None and len(vector) != corpus.vectors.dimension:
                self._embedder.confirm(db, len(vector))
                vector = None  # the vectors were dropped a moment ago
            rows, scores = rank(db, corpus, request, vector, _allowed(db, corpus, request))
            snippets = reading.passages(db, corpus.user.key, corpus.keys[rows].tolist())
        for snippet, score in zip(snippets, scores.tolist(), strict=True):
            snippet.score = score
        return snippets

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


def _allowed(db: sqlite3.Connection, corpus: Corpus, request: Request) -> NDArray[np.bool_] | None:
    """The rows that pass the filters and the mask, or None for all."""
    if not (request.exclude or request.since or request.until or request.session is not None):
        return None
    allowed = np.ones(len(corpus), bool)
    if request.session is not None:
        allowed &= corpus.session == corpus.sessions.get(request.session, -1)
    if request.since:
        allowed &= corpus.instant >= instant(request.since)
    if request.until:
        allowed &= corpus.instant <= instant(request.until)
    for first, last in reading.key_ranges(db, corpus.user.key, request.exclude):
        start, stop = corpus.keys.searchsorted((first, last + 1))
        allowed[start:stop] = False
    return allowed
