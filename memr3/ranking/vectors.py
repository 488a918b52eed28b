"""A corpus's vectors in RAM, by row, searched with FAISS."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memr3.models.encoders import Vector
from memr3.ranking.postings import PassageIndex, Rows

EXACT_ROWS = 8000
SHORTLIST = 2000
SHORTLIST_ONE_IN = 160
_SAMPLE = 1024
_CHUNK = 4096


class _Sample(NamedTuple):
    """A query's cosines with rows from all over, and the figures of those that have a vector."""

    cosines: Vector
    mean: float
    deviation: float  # infinite if too few tell it
    floor: float

    @classmethod
    def of(cls, cosines: Vector) -> "_Sample":
        if len(known := cosines[cosines != 0]) < 2:
            return cls(cosines, 0, np.inf, float(known.sum()))
        floor = float(np.partition(known, len(known) // 5)[len(known) // 5])
        return cls(cosines, float(known.mean()), max(float(known.std()), 1e-6), floor)


class Vectors:
    def __init__(self) -> None:
        self.missing: Rows = np.empty(0, np.int64)  # rows that have no vector yet
        self._size = 0
        self._revision = -1
        self._matrix: Vector = np.zeros((0, 0), np.float32)  # with room to grow
        self._codes: NDArray[np.uint8] = np.zeros((0, 0), np.uint8)
        self._coded = 0  # rows before this one have up-to-date codes
        self._centre: Vector = np.zeros(0, np.float32)
        self._centred_on = 0
        self._sampled: tuple[object, _Sample] | None = None

    @property
    def dimension(self) -> int:
        return int(self._matrix.shape[1])

    def catch_up(self, index: PassageIndex, size: int, revision: int) -> None:
        """Read the vectors that are missing of `size` rows, unless this revision was read."""
        if revision == self._revision:
            return
        self.missing = np.concatenate([self.missing, np.arange(self._size, size)])
        self._size, loaded = size, np.zeros(size, bool)
        self._make_room(self.dimension)
        for rows, vectors in index.vectors(int(self.missing[0])) if len(self.missing) else ():
            self._make_room(vectors.shape[1])
            self._matrix[rows], loaded[rows] = vectors, True
            self._coded = min(self._coded, int(rows.min()))
        self.missing, self._revision = self.missing[~loaded[self.missing]], revision

    def cosines(self, query: Vector, rows: Rows) -> Vector:
        """Return the cosines. A row with no vector gets 0, and `NO_ROW` an arbitrary value."""
        if self._size < _SAMPLE:  # the sample is all rows
            return self._sample(query).cosines.take(rows, mode="clip")
        return self._products(query, rows)

    def standardised(self, query: Vector, rows: Rows) -> Vector:
        """Return the cosines in standard deviations from the mean. A missing vector gets 0."""
        sample, found = self._sample(query), self.cosines(query, rows)
        scores: Vector = (found - sample.mean) / sample.deviation * (found != 0)
        return scores

    def floor(self, query: Vector) -> float:
        """Return the cosine of a query with a text that has nothing to do with it."""
        return self._sample(query).floor

    def nearest(self, query: Vector, count: int, among: Rows | None = None) -> Rows:
        """Return the closest rows in no order. Of many, one bit a dimension picks a shortlist."""
        size = self._size if among is None else len(among)
        if size <= EXACT_ROWS:
            rows = np.arange(size) if among is None else among
        else:
            codes = self._sign_codes()
            wanted = min(size, max(SHORTLIST, 2 * count, size // SHORTLIST_ONE_IN))
            searched = codes if among is None else codes[among]
            code = self._encode(query[None])
            with _faiss() as faiss:  # "mc" sorts by counting, which suits a long shortlist
                places = faiss.knn_hamming(code, searched, wanted, variant="mc")[1][0]
            rows = places if among is None else among[places]
        if len(rows) <= count:
            return rows
        return rows[np.argpartition(self.cosines(query, rows), -count)[-count:]]

    def _products(self, query: Vector, rows: Rows) -> Vector:
        rows = np.ascontiguousarray(rows.clip(0), np.int64)
        query, found = np.ascontiguousarray(query, np.float32), np.empty(len(rows), np.float32)
        with _faiss() as faiss:
            pointers = map(faiss.swig_ptr, (found, query, self._matrix, rows))
            faiss.fvec_inner_products_by_idx(*pointers, self.dimension, 1, len(rows))
        return found

    def _sample(self, query: Vector) -> _Sample:
        """One search asks several times."""
        key = query.tobytes(), self._revision
        if self._sampled is None or self._sampled[0] != key:
            rows = np.arange(0, self._size, 1 + self._size // _SAMPLE)
            self._sampled = key, _Sample.of(self._products(query, rows))
        return self._sampled[1]

    def _sign_codes(self) -> NDArray[np.uint8]:
        """Signs are taken around the mean, since some models' vectors all point one way."""
        embedded = self._size - len(self.missing)
        if embedded > 2 * self._centred_on or not len(self._codes):
            sample = self._matrix[: self._size : 1 + self._size // _SAMPLE]
            self._centre = sample.sum(axis=0) / max(1, int(sample.any(axis=1).sum()))
            self._centred_on, self._coded = embedded, 0
        if len(self._codes) != len(self._matrix):
            self._codes = np.resize(self._codes, (len(self._matrix), (self.dimension + 7) // 8))
        for start in range(self._coded, self._size, _CHUNK):
            stop = min(start + _CHUNK, self._size)
            self._codes[start:stop] = self._encode(self._matrix[start:stop])
        self._coded = self._size
        return self._codes[: self._size]

    def _encode(self, vectors: Vector) -> NDArray[np.uint8]:
        return np.packbits(vectors > self._centre, axis=1)

    def _make_room(self, dimension: int) -> None:
        if self._size > len(self._matrix) or dimension != self.dimension:
            grown = np.zeros((self._size * 5 // 4 + 64, dimension), np.float32)
            if dimension == self.dimension:
                grown[: len(self._matrix)] = self._matrix
            self._matrix = grown


@contextmanager
def _faiss() -> Iterator[Any]:
    """FAISS on one thread. One query gains nothing from more, and they hang a forked process."""
    import faiss

    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(threads)
