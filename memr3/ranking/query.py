"""A query read against a corpus: its topic, whom it names, its dates, and where its words occur."""

import re
from collections.abc import Collection
from datetime import datetime, time, tzinfo
from functools import cached_property

import numpy as np

from memr3.core.times import DAY, instant
from memr3.core.types import Request
from memr3.ranking.bm25 import Scores, bm25
from memr3.ranking.corpus import Corpus, Mask
from memr3.ranking.postings import PassageIndex, Posting, Rows
from memr3.text.dates import mentions
from memr3.text.periods import Mention, Period
from memr3.text.questions import whose_words
from memr3.text.related import related_terms
from memr3.text.spelling import slips
from memr3.text.words import key_terms, key_words, terms

MOST_TERMS = 64
_MOST_RESPELLED = 8  # unknown words of one query
_RELATED = 0.4  # what a related word counts for, as "moved" does for "live"
# People tell of an event in the days after it, and less often in the days before.
_FADE_AFTER, _FADE_BEFORE = 7 * DAY, 3 * DAY
_DATE_MARKS = re.compile("[年月日号號]")
_WORD = re.compile(r"\b(\w+)(?:['’]s)?\b")


class TermMatch:
    """One term's BM25 score in each passage that has it. An engine's would count all users."""

    def __init__(self, corpus: Corpus, rows: Rows, counts: Scores) -> None:
        self.rows, self.counts, self.threads = rows, counts, corpus.thread[rows]
        self.scores = bm25(counts, corpus.tokens[rows] / corpus.mean_tokens, len(rows), len(corpus))

    def at(self, rows: Rows) -> Scores:
        places = np.searchsorted(self.rows[:-1], rows)
        found: Scores = self.scores[places] * (self.rows[places] == rows)
        return found


class Query:
    """`scope` has the rows that pass the caller's filter, and `own` the speakers whom "I" means.

    The index is read only when needed.
    """

    def __init__(
        self,
        request: Request,
        corpus: Corpus,
        index: PassageIndex,
        scope: Mask | None = None,
        own: Collection[str] = ("user",),
        zone: tzinfo | None = None,
    ) -> None:
        self._zone = None if corpus.utc_offset is None else zone  # the asker's clock
        self.request, self.corpus, self.index, self.scope = request, corpus, index, scope
        self.own = own
        text, now = request.query, request.now
        self.dates = dates = mentions(text, now or datetime.now()) if corpus.years else []
        letters = list(text)
        for date in dates:
            letters[date.start : date.stop] = " " * (date.stop - date.start)
        undated = "".join(letters)
        # Numbers and months stay as words too, since a text may state the date that is asked for.
        stated = " ".join(text[d.start : d.stop] for d in dates if not (now and d.is_relative))
        wanted = key_terms(f"{undated} {_DATE_MARKS.sub(' ', stated)}") or terms(text)
        self.terms = list(dict.fromkeys(wanted))
        self.named = named = corpus.speakers_named_in(text)  # terms, and the speakers they name
        self.names = named if set(wanted) - named.keys() else {}  # unless they are all that it has
        self.speakers, self.main_speakers = self._speakers_asked_for(own)
        topic = _WORD.sub(lambda w: "" if set(terms(w[1])) <= named.keys() else w[0], undated)
        self.has_topic = bool(key_terms(topic))  # it has more than speakers and dates
        # The text to embed. A speaker's name in it would mostly find greetings.
        self.topic = " ".join(topic.split()) if self.has_topic else text

    @cached_property
    def near(self) -> dict[str, str]:
        """For each term that no passage has, the commonest one in scope that is one slip away."""
        typed = (term for term in self.terms if len(term) > 4 and term not in self.named)
        near, postings = {}, self.corpus.postings
        for term in [term for term in typed if not len(self._spelled[term].rows)][:_MOST_RESPELLED]:
            others = sorted(postings.vocabulary(self.index).among(slips(term)))
            counts = {
                other: len(rows) if self.scope is None else int(self.scope[rows].sum())
                for other, (rows, _) in postings.of(self.index, others).items()
            }
            if any(counts.values()):
                near[term] = max(counts, key=counts.__getitem__)
        return near

    @cached_property
    def postings(self) -> dict[str, Posting]:
        """Where each term occurs: as it is, in another form or in a near spelling."""
        found = self.corpus.postings.of(self.index, [*self.near.values()])
        return self._spelled | {term: found[other] for term, other in self.near.items()}

    @cached_property
    def matches(self) -> dict[str, TermMatch]:
        """The scores of the terms that occur, the rarest first."""
        corpus, matches = self.corpus, {}
        related = corpus.postings.of(self.index, set().union(*map(related_terms, self.terms)))
        for term in self.terms:
            akin = [(related[other], _RELATED) for other in related_terms(term) - {term}]
            rows, counts = self.postings[term].plus(akin)
            # Where its bearer takes part, a name is mostly a greeting. Elsewhere it is a topic.
            for speaker in self.names.get(term, ()):
                absent = ~corpus.threads_of(speaker)[corpus.thread[rows]]
                rows, counts = rows[absent], counts[absent]
            if len(rows):
                matches[term] = TermMatch(corpus, rows, counts)
        return dict(sorted(matches.items(), key=lambda pair: len(pair[1].rows))[:MOST_TERMS])

    def spellings_in(self, text: str) -> dict[str, str]:
        """Return the query's words as typed, each with its near spelling as `text` has it."""
        if not self.near:
            return {}
        asked, said = _words_by_term(self.request.query), _words_by_term(text)
        return {asked.get(term, term): said[to] for term, to in self.near.items() if to in said}

    def periods(self, date: Mention) -> list[Period]:
        """Return a date's days. "In May" is the May of every stored year."""
        years = map(date.period.in_year, self.corpus.years) if date.any_year else [date.period]
        return [*filter(None, years)]

    def span(self, days: Period) -> tuple[float, float]:
        """Return the days' first and last instants."""
        offset = 0 if self._zone else self.corpus.utc_offset or 0
        first, last = (instant(datetime.combine(day, time.min, self._zone)) for day in days)
        return first - offset, last - offset + DAY - 1

    def spans(self, *dates: Mention) -> list[tuple[float, float]]:
        return [self.span(days) for date in dates for days in self.periods(date)]

    def nearness(self, rows: Rows) -> Scores:
        """Return 1 for a row of a date that the query names, fading to 0 on both sides."""
        distance, instants = np.full(len(rows), np.inf), self.corpus.instant[rows]
        for start, stop in self.spans(*self.dates):
            away = np.maximum((instants - stop) / _FADE_AFTER, (start - instants) / _FADE_BEFORE)
            distance = np.fmin(distance, away)
        return np.asarray(np.exp(-distance.clip(0, 50)), np.float32)

    @cached_property
    def _spelled(self) -> dict[str, Posting]:
        return self.corpus.postings.with_other_forms(self.index, self.terms)

    def _speakers_asked_for(self, own: Collection[str]) -> tuple[list[int], list[int]]:
        """Return the speakers whose words are asked for, and those who are the likeliest person."""
        named, role, me = self.named, whose_words(self.request.query), self.request.me
        if not named and role:
            meant = own if role == "user" else [role]
            found = [self.corpus.speakers[name] for name in meant if name in self.corpus.speakers]
            if found or not (me and role == "user"):
                return found, found
            named = self.corpus.speakers_named_in(me)
        found = list(dict.fromkeys(number for numbers in named.values() for number in numbers))
        return found, found[:1]


def _words_by_term(text: str) -> dict[str, str]:
    return {
        term: text[start:stop].replace("’", "'").partition("'")[0]
        for term, start, stop in key_words(text)
    }
