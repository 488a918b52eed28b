"""Who speaks in a user's memory, and in which threads."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from memr3.memory.postings import Rows
from memr3.text.words import key_terms


class Speakers:
    def __init__(self) -> None:
        self.numbers: dict[str | None, int] = {}
        self._by_term: dict[str, list[int]] = {}
        self._threads: dict[int, tuple[int, NDArray[np.bool_]]] = {}  # rows looked at, and result

    def number(self, names: Sequence[str | None]) -> list[int]:
        for name in dict.fromkeys(names):
            if name not in self.numbers:
                for term in set(key_terms(name or "")):
                    self._by_term.setdefault(term, []).append(len(self.numbers))
                self.numbers[name] = len(self.numbers)
        return [*map(self.numbers.__getitem__, names)]

    def named_in(self, text: str, terms: Iterable[str]) -> dict[str, list[int]]:
        """The speakers that each term names.

        One word of a name will do, as "Ana" for "Ana Reis". Chinese terms are single characters
        and pairs, so there the whole name must stand in the text.
        """
        names = list(self.numbers)
        named = {
            term: [n for n in self._by_term[term] if term < "\u0e00" or str(names[n]) in text]
            for term in terms
            if term in self._by_term
        }
        return {term: numbers for term, numbers in named.items() if numbers}

    def threads_of(self, number: int, speaker: Rows, thread: Rows, size: int) -> NDArray[np.bool_]:
        """For each of `size` threads, whether this speaker takes part."""
        done, known = self._threads.get(number, (0, np.zeros(0, bool)))
        if done < len(speaker):
            known = np.concatenate([known, np.zeros(size - len(known), bool)])
            known[thread[done:][speaker[done:] == number]] = True
            self._threads[number] = len(speaker), known
        return known
