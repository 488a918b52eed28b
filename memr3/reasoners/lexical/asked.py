"""A question as weighted parts that evidence can cover."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from memr3.text.dates import mentions
from memr3.text.names import names
from memr3.text.questions import asks_for_list
from memr3.text.related import FRAMING_TERMS, related_terms
from memr3.text.words import key_words, terms

Terms = frozenset[str]

_NAME_WEIGHT = 2.0
_CHARACTER_WEIGHT = 0.5  # a Chinese word is about two characters


class Word(NamedTuple):
    term: str
    start: int
    stop: int


class Asked:
    def __init__(self, text: str, now: datetime | None, speakers: Iterable[str]) -> None:
        self.text = text
        self.is_list = asks_for_list(text)
        self.dates = mentions(text, now)
        words = [Word(*word) for word in key_words(text)]
        self.words = [word for word in words if word.term not in FRAMING_TERMS] or words
        self.terms: Terms = frozenset(word.term for word in self.words)
        self.names = {name: self.terms.intersection(terms(name)) for name in names(text)}
        self.speakers: Terms = frozenset(
            term
            for speaker in speakers
            if speaker.isascii() or speaker in text or " " in speaker
            for term in self.terms.intersection(terms(speaker))
        )
        self.dated: Terms = frozenset(
            word.term
            for word in self.words
            if any(d.start <= word.start < d.stop for d in self.dates)
        )
        # What is asked, as against who and when.
        self.topic: Terms = self.terms - self.speakers - self.dated or self.terms
        self.plain: Terms = self.topic.difference(*self.names.values())
        self._related = {term: related for term in self.plain if (related := related_terms(term))}
        self._weights = {word.term: self._weigh(word) for word in self.words}

    def covered_by(self, found: Terms) -> Terms:
        """The question's terms that these terms match, as they are or by a related word."""
        akin = [term for term, related in self._related.items() if not related.isdisjoint(found)]
        return (self.terms & found).union(akin)

    def share(self, covered: Terms, of: Terms | None = None) -> float:
        of = self.terms if of is None else of
        whole = sum(map(self._weights.__getitem__, of))
        return sum(map(self._weights.__getitem__, covered & of)) / whole if whole else 0.0

    def phrases(self, wanted: Terms) -> list[str]:
        """These terms in the question's own words, with neighbours joined."""
        runs: list[list[int]] = []
        for term, start, stop in self.words:
            if term not in wanted:
                continue
            if runs and not self.text[runs[-1][1] : start].strip(" -"):
                runs[-1][1] = stop
            else:
                runs.append([start, stop])
        return list(dict.fromkeys(self.text[start:stop] for start, stop in runs))

    def is_about(self, time: datetime | None) -> bool:
        """Whether a time falls within a date that the question names, or in the week after."""
        return time is not None and any(date.is_near(time.date()) for date in self.dates)

    def _weigh(self, word: Word) -> float:
        first = self.text[word.start]
        if first >= "\u2e80":
            return _CHARACTER_WEIGHT
        is_name = first.isdigit() or word.term not in self.plain
        return _NAME_WEIGHT if is_name and word.term in self.topic else 1.0
