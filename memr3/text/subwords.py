"""Other forms of a term in a vocabulary: compounds, attached prefixes, endings, longer hashes."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import takewhile
from operator import eq

import Stemmer

from memr3.text.stems import snowball

MOST_TERMS_WITH_FORMS = 32  # of one query; its later terms must match as they are
SHARED_START = 6  # letters of a term that each of its forms in English text has
_MOST_FORMS = 16
_SHORTEST_PART = 4  # of a compound; shorter runs of letters turn up in unrelated words
_LONG_TERM = 7  # letters: so many are seldom inside an unrelated English word
_HASH = re.compile(r"(?=.*\d)(?=.*[a-f])[\da-f]{6,}|[\da-f]{7}")  # git shows seven
# Hebrew and Arabic write "and", "in", "to", "the" and their like as the next word's first letters.
_PREFIX = re.compile(r"[והבכלמשوفبكل]{1,3}")
_LATIN_LANGUAGES = sorted(
    set(Stemmer.algorithms()).intersection(
        "czech danish dutch estonian finnish french german hungarian indonesian italian "
        "lithuanian norwegian polish portuguese romanian spanish swedish turkish".split()
    )
)


class Vocabulary:
    """A set of terms that can be searched by their parts."""

    def __init__(self, terms: Iterable[str] = ()) -> None:
        self._terms: set[str] = set()
        self._lines = "\n"  # one string is far quicker to search than a list
        self.add(terms)

    def add(self, terms: Iterable[str]) -> None:
        if new := set(terms) - self._terms:
            self._terms |= new
            self._lines += "\n".join(new) + "\n"

    def among(self, terms: Iterable[str]) -> set[str]:
        return self._terms.intersection(terms)

    def forms_of(self, term: str, *, english: bool = False) -> dict[str, float]:
        """Return the term's likeliest other forms, each with the share of letters in common.

        In `english` text the stemmer has joined the forms, and "rent" must not find "parent". So
        there only a hash is matched, or a long word inside a longer one.
        """
        matches = self._matches(term)
        if english and not is_hash(term):
            longer = self._holding(term) if has_forms_in_english(term) else ()
            matches = ((other, len(term)) for other in longer)
        shares: dict[str, float] = {}
        for other, shared in matches:
            shares[other] = max(shares.get(other, 0), shared / max(len(term), len(other)))
        shares.pop(term, None)
        return dict(sorted(shares.items(), key=lambda item: (-item[1], item[0]))[:_MOST_FORMS])

    def _matches(self, term: str) -> Iterator[tuple[str, int]]:
        """Yield terms, each with how many letters it shares with this one."""
        if is_hash(term):
            for other in self._holding("\n" + term[:SHARED_START]):
                is_number = (term + other).isdigit()
                if not is_number and (other.startswith(term) or term.startswith(other)):
                    yield other, min(len(term), len(other))
            return
        if len(term) < 3 or any(map(str.isdigit, term)):
            return
        if len(term) >= _SHORTEST_PART:  # it is part of a compound
            for other in self._holding(term):
                if len(term) > _SHORTEST_PART or other.startswith(term) or other.endswith(term):
                    yield other, len(term)
        for cut in range(_SHORTEST_PART, len(term) - _SHORTEST_PART + 1):  # it is a compound
            yield from ((part, len(part)) for part in {term[:cut], term[cut:]} & self._terms)
        stems = cache(lambda: {name: snowball(name, term) for name in _LATIN_LANGUAGES})
        for other in self._holding("\n" + term[:3]):
            if shared := _shared_stem(term, other, stems):
                yield other, shared
        if "\u0590" < term[0] < "\u0700":
            yield from self._with_other_prefixes(term)

    def _with_other_prefixes(self, term: str) -> Iterator[tuple[str, int]]:
        for cut in range(len(term) - 2):
            if cut and not _PREFIX.fullmatch(term[:cut]):
                return
            root = term[cut:]
            for other in self._holding(root):
                before, _, after = other.partition(root)
                if (not before or _PREFIX.fullmatch(before)) and len(after) <= 2:
                    yield other, len(root)

    def _holding(self, letters: str) -> Iterator[str]:
        """Yield the terms that hold these letters. A line break stands for a term's start."""
        lines, stop = self._lines, 0
        while (at := lines.find(letters, stop)) >= 0:
            stop = lines.index("\n", at + 1)
            yield lines[lines.rindex("\n", 0, at + 1) + 1 : stop]


def has_forms_in_english(term: str) -> bool:
    return (len(term) >= _LONG_TERM and term.isalpha()) or is_hash(term)


def is_hash(term: str) -> bool:
    """Whether a term looks like a commit's hash or a like id, which people cut short."""
    return bool(_HASH.fullmatch(term))


def _shared_stem(term: str, other: str, stems: Callable[[], dict[str, str]]) -> int:
    """Return the length of the start that two words share if only their endings differ, else 0.

    `stems` gives the term's stem in each language.
    """
    if abs(len(term) - len(other)) > 6:
        return 0
    shared = sum(takewhile(bool, map(eq, term, other)))
    ending = min(len(term), len(other)) - shared
    if ending <= 2 and shared >= 3 + ending + (term.isascii() and not ending):
        return shared
    if ending > 4 or not term.isascii():
        return 0
    # Stemming is slow, so a language is tried only if its stem is within the start that they share.
    agree = any(
        len(stem) <= shared + 1 and stem == snowball(name, other) for name, stem in stems().items()
    )
    return shared * agree
