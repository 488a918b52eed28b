"""Passages as arrays in RAM. A row is a position in them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from enum import IntFlag
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memr3.core.kept import Kept
from memr3.core.times import DAY
from memr3.models.reader.wording import Wording
from memr3.ranking.postings import Postings, Rows
from memr3.ranking.vectors import Vectors
from memr3.text.names import is_named
from memr3.text.words import key_words, terms

Mask = NDArray[np.bool_]  # over rows

NO_ROW = -1
WHOLE, FIRST_PART, LATER_PART = range(3)  # what a passage is of its message
_MOST_WORDINGS = 1000


class Trait(IntFlag):
    """What kind of thing a passage says, whatever its topic."""

    ASKS = 1
    ENDS_ASKING = 2
    ABOUT_SELF = 4
    TELLS_TIME = 8
    HAS_NAME = 16
    NO_TEXT = 32


class Corpus:
    def __init__(self) -> None:
        self.speaker: Rows = np.empty(0, np.int64)
        self.thread: Rows = np.empty(0, np.int64)  # passages that were said together
        self.before: Rows = np.empty(0, np.int64)  # the neighbouring rows in the thread
        self.after: Rows = np.empty(0, np.int64)
        self.instant: NDArray[np.float64] = np.empty(0)  # NaN where there is no time
        self.tokens: NDArray[np.float32] = np.empty(0, np.float32)
        self.traits: NDArray[np.uint8] = np.empty(0, np.uint8)
        self.part: NDArray[np.uint8] = np.empty(0, np.uint8)
        self.speakers: dict[str | None, int] = {}  # the number of each
        self.years: set[int] = set()
        self.first_and_last = np.inf, -np.inf  # instants
        self.mean_tokens = 1.0
        # Seconds, of the clock on which a query's days are read. None if its times have no zone.
        self.utc_offset: float | None = None
        self.thread_tokens: NDArray[np.float64] = np.empty(0)
        self.postings = Postings()
        self.vectors = Vectors()  # caught up only by a search that needs them
        self.wordings: Kept[str, Wording] = Kept(_MOST_WORDINGS)  # so that `wording_of` finds them
        self._threads: dict[Hashable, int] = {}
        self._thread_ends: dict[int, int] = {}
        self._speakers_by_term: dict[str, list[int]] = {}
        self._first_names: set[str] = set()
        self._takes_part: dict[int, tuple[int, Mask]] = {}  # the rows looked at, and the result

    def __len__(self) -> int:
        return len(self.thread)

    def append(
        self, threads: Iterable[Hashable], speakers: Sequence[str | None], **columns: Any
    ) -> None:
        """Add passages. `columns` are their `instant`, `tokens`, `traits` and `part`."""
        first, numbers = len(self), numbered(threads, self._threads)
        for name in dict.fromkeys(speakers):
            if name not in self.speakers:
                self._add_speaker(name)
        before = []
        for row, thread in enumerate(numbers, first):
            before.append(self._thread_ends.get(thread, NO_ROW))
            self._thread_ends[thread] = row
        columns |= {"thread": numbers, "before": before, "after": np.full(len(before), NO_ROW)}
        for name, values in (columns | {"speaker": [*map(self.speakers.get, speakers)]}).items():
            held = getattr(self, name)
            setattr(self, name, np.concatenate([held, np.array(values, held.dtype)]))
        following = first + np.flatnonzero(self.before[first:] != NO_ROW)
        self.after[self.before[following]] = following
        added = np.bincount(self.thread[first:], self.tokens[first:], len(self._threads))
        totals = added.astype(float)
        totals[: len(self.thread_tokens)] += self.thread_tokens
        self.thread_tokens, self.mean_tokens = totals, float(totals.sum()) / len(self)
        timed = self.instant[first:][~np.isnan(self.instant[first:])]
        earliest, latest = self.first_and_last
        self.first_and_last = timed.min(initial=earliest), timed.max(initial=latest)
        years = np.unique(timed // DAY).astype("datetime64[D]").astype("datetime64[Y]")
        self.years.update((years.astype(int) + 1970).tolist())

    def spoken_order(self, rows: Rows) -> Rows:
        """Return the indices that sort rows by time, ties in the order added, the undated first."""
        return np.lexsort((rows, np.nan_to_num(self.instant[rows], nan=-np.inf)))

    def rows_in_spoken_order(self, chosen: Mask) -> Rows:
        rows = np.flatnonzero(chosen)
        return rows[self.spoken_order(rows)]

    def during(self, start: float, stop: float) -> Mask:
        return (self.instant >= start) & (self.instant <= stop)

    def is_one_of(self, speakers: list[int]) -> Mask:
        """Return for each speaker's number whether it is among these."""
        found = np.zeros(len(self.speakers), bool)
        found[speakers] = True
        return found

    def threads_of(self, speaker: int) -> Mask:
        """Return for each thread whether this speaker takes part."""
        done, known = self._takes_part.get(speaker, (0, np.zeros(0, bool)))
        if done < len(self):
            known = np.concatenate([known, np.zeros(len(self._threads) - len(known), bool)])
            known[self.thread[done:][self.speaker[done:] == speaker]] = True
            self._takes_part[speaker] = len(self), known
        return known

    def speakers_named_in(self, text: str) -> dict[str, list[int]]:
        """Return the text's terms that name speakers, in order, each with those speakers.

        Of "Ana Reis" and "Ana Silva", the one with more of their name in the text is meant.
        """
        names, by_term = list(self.speakers), self._speakers_by_term
        found = [term for term, *_ in key_words(text, self._first_names) if term in by_term]
        votes = Counter(number for term in set(found) for number in by_term[term])
        named = {}
        for term in found:
            if numbers := [n for n in by_term[term] if is_named(str(names[n]), text)]:
                most = max(votes[number] for number in numbers)
                named[term] = [number for number in numbers if votes[number] == most]
        return named

    def _add_speaker(self, name: str | None) -> None:
        for term in set(terms(name or "")):
            self._speakers_by_term.setdefault(term, []).append(len(self.speakers))
        if name and name.istitle() and len(name) > 2:
            self._first_names.add(name.split()[0])
        self.speakers[name] = len(self.speakers)


def numbered(names: Iterable[Hashable], numbers: dict[Hashable, int]) -> list[int]:
    return [numbers.setdefault(name, len(numbers)) for name in names]
