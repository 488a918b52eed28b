"""Where each term occurs in a user's corpus, read from the word index and kept."""

from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memr3.memory.storage.protocol import Keys, Snapshot, User

Rows = NDArray[np.int64]

_MOST_TERMS = 20_000
_MOST_ROWS_TO_PATCH = 200


class StrayPostingError(LookupError): ...


class Posting(NamedTuple):
    rows: Rows  # ascending
    counts: NDArray[np.float32]


class Postings:
    def __init__(self) -> None:
        self._known: dict[str, Posting] = {}

    def of(
        self, snapshot: Snapshot, user: User, terms: Collection[str], keys: Keys
    ) -> dict[str, Posting]:
        """`keys` are those of the corpus's rows."""
        if unknown := {term for term in terms if term not in self._known}:
            for term, occurrences in snapshot.postings(user, unknown).items():
                found, counts = np.unique(occurrences, return_counts=True)
                rows = np.searchsorted(keys, found)
                if not np.array_equal(keys.take(rows, mode="clip"), found):
                    raise StrayPostingError("the word index names a passage that is not there")
                self._known[term] = Posting(rows, counts.astype(np.float32))
        wanted = {term: self._known[term] for term in terms}
        for oldest in list(islice(self._known, max(0, len(self._known) - _MOST_TERMS))):
            del self._known[oldest]
        return wanted

    def extend(self, snapshot: Snapshot, user: User, keys: Keys, first_new: int) -> None:
        if len(keys) - first_new > _MOST_ROWS_TO_PATCH or not self._known:
            self._known.clear()
            return
        terms = snapshot.terms(user, new := keys[first_new:].tolist())
        for row, key in enumerate(new, first_new):
            for term, count in Counter(terms.get(key, ())).items():
                if known := self._known.get(term):
                    counts = np.append(known.counts, np.float32(count))
                    self._known[term] = Posting(np.append(known.rows, row), counts)
