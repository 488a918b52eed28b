"""Where each term occurs, read from FTS5 and kept.

FTS5's own BM25 has fixed parameters and counts over all users, so only its postings are used.
"""

import sqlite3
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memr3.memory.passages import term_prefix

Rows = NDArray[np.int64]

_MOST_TERMS = 20_000
_MOST_ROWS_TO_PATCH = 200


class StrayPostingError(LookupError): ...


class Posting(NamedTuple):
    rows: Rows  # ascending
    counts: NDArray[np.float32]


class Postings:
    def __init__(self, user: int) -> None:
        self._prefix = term_prefix(user)
        self._known: dict[str, Posting] = {}

    def of(self, db: sqlite3.Connection, term: str, keys: Rows) -> Posting:
        term = self._prefix + term
        if term not in self._known:
            if len(self._known) >= _MOST_TERMS:
                del self._known[next(iter(self._known))]
            query = "SELECT group_concat(doc) FROM postings WHERE term = ?"
            listed = db.execute(query, (term,)).fetchone()[0] or ""
            found, counts = np.unique(np.fromstring(listed, np.int64, sep=","), return_counts=True)
            rows = np.searchsorted(keys, found)
            if not np.array_equal(keys.take(rows, mode="clip"), found):
                raise StrayPostingError("the word index names a passage that is not there")
            self._known[term] = Posting(rows, counts.astype(np.float32))
        return self._known[term]

    def extend(self, db: sqlite3.Connection, keys: Rows, first_new: int) -> None:
        if len(keys) - first_new > _MOST_ROWS_TO_PATCH or not self._known:
            self._known.clear()
            return
        for row in range(first_new, len(keys)):
            stored = db.execute("SELECT terms FROM words WHERE rowid = ?", (int(keys[row]),))
            for term, count in Counter((stored.fetchone() or [""])[0].split()).items():
                if known := self._known.get(term):
                    counts = np.append(known.counts, np.float32(count))
                    self._known[term] = Posting(np.append(known.rows, row), counts)
