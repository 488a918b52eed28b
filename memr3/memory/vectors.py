"""One user's vectors in RAM, by row, searched with FAISS."""

import sqlite3

import numpy as np

from memr3.llm.local import Vector
from memr3.memory.postings import Rows
from memr3.memory.users import User

_CHUNK = 8192


class Vectors:
    def __init__(self) -> None:
        self.missing: Rows = np.empty(0, np.int64)  # rows that have no vector yet
        self._size = 0
        self._revision = -1
        self._matrix: Vector = np.zeros((0, 0), np.float32)  # with room to grow

    @property
    def dimension(self) -> int:
        return int(self._matrix.shape[1])

    def catch_up(self, db: sqlite3.Connection, user: User, keys: Rows) -> None:
        if user.revision == self._revision:
            return
        wanted = np.concatenate([self.missing, np.arange(self._size, len(keys))])
        self._size, self._revision = len(keys), user.revision
        self._make_room(self.dimension)
        if not len(wanted):
            return
        loaded = np.zeros(len(keys), bool)
        cursor = db.execute(
            """SELECT v.passage, v.vector FROM passages p CROSS JOIN vectors v ON v.passage = p.key
               WHERE p.user = ? AND p.key >= ?""",
            (user.key, int(keys[wanted[0]])),
        )
        while chunk := cursor.fetchmany(_CHUNK):
            found, blobs = zip(*chunk, strict=True)
            rows = np.searchsorted(keys, found)
            vectors = np.frombuffer(b"".join(blobs), "<f2").reshape(len(rows), -1)
            self._make_room(vectors.shape[1])
            self._matrix[rows] = vectors
            loaded[rows] = True
        self.missing = wanted[~loaded[wanted]]

    def cosines(self, query: Vector, rows: Rows) -> Vector:
        found: Vector = self._matrix[rows] @ query
        return found

    def _make_room(self, dimension: int) -> None:
        if self._size > len(self._matrix) or dimension != self.dimension:
            grown = np.zeros((self._size * 5 // 4 + 64, dimension), np.float32)
            if dimension == self.dimension:
                grown[: len(self._matrix)] = self._matrix
            self._matrix = grown
