"""A question as weighted parts that evidence can cover."""

import re
from collections.abc import Collection, Mapping
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from memr3.text.dates import mentions
from memr3.text.languages import ENGLISH_TERMS, has_english_word
from memr3.text.names import is_named, names
from memr3.text.periods import day_of
from memr3.text.questions import (
    asks_for_list,
    compares,
    kinds_of_answer,
    the_question,
)
from memr3.text.related import FRAMING_TERMS, related_terms
from memr3.text.relative_dates import relative_dates
from memr3.text.subwords import (
    MOST_TERMS_WITH_FORMS,
    SHARED_START,
    Vocabulary,
    has_forms_in_english,
)
from memr3.text.words import key_words, terms

Terms = frozenset[str]

_TOLD_WITHIN_DAYS = 7
_NAME_WEIGHT = 2.0
_CHARACTER_WEIGHT = 0.5  # a Chinese word is about two characters
_OPPOSITES = {"to": "from", "from": "to", "before": "after", "after": "before"}
_DIRECTION = re.compile(rf"\b({'|'.join(_OPPOSITES)}) (?=(?:the |my |our )?(\w+))", re.IGNORECASE)


class Word(NamedTuple):
    term: str
    start: int
    stop: int


class Asked:
    def __init__(
        self,
        text: str,
        now: datetime | None,
        speakers: Collection[str],
        near: Mapping[str, str] | None = None,
    ) -> None:
        """`near` gives, for a term of the question, a near spelling that may stand for it."""
        self.text = text = the_question(text)
        self.is_list = asks_for_list(text)
        self.dates = mentions(text, now or datetime.now())
        self.compares = compares(text)
        first_names = {name.split()[0] for name in speakers if name.istitle() and len(name) > 2}
        words = [Word(*word) for word in key_words(text, first_names)]
        framing = FRAMING_TERMS.union(*map(terms, kinds_of_answer(text)))
        self.words = [word for word in words if word.term not in framing] or words
        self.terms: Terms = frozenset(word.term for word in self.words)
        # In "Where Does Ana Live?", capitals mark nothing.
        is_cased = any(map(str.islower, text.split())) or len(text.split()) < 3
        self.names = {
            n: self.terms.intersection(terms(n)) for n in (names(text) if is_cased else ())
        }
        self.speakers: Terms = frozenset(
            term
            for name in speakers
            if is_named(name, text)
            for term in self.terms.intersection(terms(name))
        )
        in_dates = {at for date in self.dates for at in range(date.start, date.stop)}
        self.dated: Terms = frozenset(word.term for word in self.words if word.start in in_dates)
        # What is asked, as against who and when.
        self.topic: Terms = self.terms - self.speakers - self.dated or self.terms
        self.plain: Terms = self.topic.difference(*self.names.values())
        self._related = {term: related for term in self.plain if (related := related_terms(term))}
        self._related |= {t: frozenset([near[t]]) for t in self.terms if near and t in near}
        self._directions = _directions(text)
        self.is_english = has_english_word(text)
        in_order = dict.fromkeys(word.term for word in self.words if word.term in self.topic)
        self._with_forms: Terms = frozenset(islice(in_order, MOST_TERMS_WITH_FORMS))
        # A name inside a longer one is someone else's, as Marianne's stem is inside Marianna.
        self._long: Terms = frozenset(filter(has_forms_in_english, self._with_forms & self.plain))
        self._weights = {word.term: self._weigh(word) for word in self.words}
        self._wanted = self.terms.union(*self._related.values())
        self._starts = [term[:SHARED_START] for term in self._long]
        # Most texts have the same few speakers, and the same few of the question's terms.
        self._naming: dict[str | None, Terms] = {}
        self._covered: dict[Terms, Terms] = {}

    def naming(self, speaker: str | None) -> Terms:
        """The question's terms that name this speaker."""
        if speaker not in self._naming:
            self._naming[speaker] = self.speakers.intersection(terms(speaker or ""))
        return self._naming[speaker]

    def bearing(self, found: Collection[str]) -> Terms:
        """Those of a text's terms that can matter to `covered_by`, for it or any part of it."""
        if not self.is_english:
            return frozenset(found)
        bearing, letters = self._wanted.intersection(found), " ".join(found) if self._starts else ""
        for start in self._starts:
            if start in letters:
                bearing |= {term for term in found if start in term}
        return bearing

    def is_english_with(self, found: Collection[str]) -> bool:
        """Whether the question, or a text with these terms, has an English word."""
        return self.is_english or not ENGLISH_TERMS.isdisjoint(found)

    def covered_by(self, found: Terms) -> Terms:
        """The question's terms that these terms match, as they are, in another form or akin."""
        if found not in self._covered:
            self._covered[found] = self._covered_by(found)
        return self._covered[found]

    def _covered_by(self, found: Terms) -> Terms:
        akin = [term for term, related in self._related.items() if not related.isdisjoint(found)]
        is_english = self.is_english_with(found)
        if missing := (self._long if is_english else self._with_forms) - found:
            vocabulary = Vocabulary(found)
            akin += [term for term in missing if vocabulary.forms_of(term, english=is_english)]
        return (self.terms & found).union(akin)

    def reversed_in(self, text: str) -> Terms:
        """The terms that a text has only the other way round: "from Rome" for "to Rome"."""
        if not self._directions:
            return frozenset()
        found = _directions(text)
        return frozenset(
            term
            for way, term in self._directions
            if (_OPPOSITES[way], term) in found and (way, term) not in found
        )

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

    def is_dated(self, text: str, said: datetime | None) -> bool:
        """Whether a text is about a date in the question, by what it says or when it was said."""
        if not self.dates or said is None:
            return False
        told = [mention.period for mention in relative_dates(text, said)]
        if any(date.overlaps(period) for date in self.dates for period in told):
            return True
        day = day_of(said.date())
        if told and all((period.last - period.first).days >= 27 for period in told):
            return False  # it tells of another month or year
        return any(date.overlaps(day, _TOLD_WITHIN_DAYS * bool(told)) for date in self.dates)

    def _weigh(self, word: Word) -> float:
        first = self.text[word.start]
        if first >= "\u2e80":
            return _CHARACTER_WEIGHT
        is_name = first.isdigit() or word.term not in self.plain
        return _NAME_WEIGHT if is_name and word.term in self.topic else 1.0


def _directions(text: str) -> set[tuple[str, str]]:
    return {(way.lower(), term) for way, word in _DIRECTION.findall(text) for term in terms(word)}
