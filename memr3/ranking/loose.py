"""Passages that no store holds, as ranking reads them: another backend's hits."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from memr3.core.spoken import labelled_turn, turns_in
from memr3.core.times import instant
from memr3.core.types import Snippet
from memr3.models.encoders import Vector
from memr3.ranking.arrangement import threads
from memr3.ranking.corpus import NO_ROW, WHOLE, Corpus
from memr3.ranking.passages import described
from memr3.ranking.postings import Posting, Rows

Said = tuple[str, str | None]  # a text and its speaker

_UNSEEN_TOKENS = 30
_OFTEN = 3


class Part(NamedTuple):
    """What is ranked of a hit: all of it, or one turn of a chunk of several."""

    text: str
    speaker: str | None
    tokens: int
    traits: int
    terms: list[str]
    counts: Counter[str]

    @classmethod
    def of(cls, text: str, speaker: str | None) -> "Part":
        tokens, traits, terms = described(text)
        return cls(text, speaker, tokens, traits, terms, Counter(terms))


_UNSEEN = Part("", None, _UNSEEN_TOKENS, 0, [], Counter())


def said_in(hits: Sequence[Snippet]) -> list[list[Said]]:
    """Return each hit's turns. A label that opens many hits is taken for a speaker's name."""
    opening = [labelled_turn(hit) for hit in hits]
    often = Counter(turn.speaker for turn in opening if turn)
    found = []
    for hit, turn in zip(hits, opening, strict=True):
        turns = turns_in(hit) or ([turn] if turn and often[turn.speaker] >= _OFTEN else [])
        said: list[Said] = [(one.text, one.speaker) for one in turns if one.text]
        found.append(said or [(hit.text, hit.speaker)])
    return found


class LooseIndex:
    """A `PassageIndex` with its corpus. Blank rows stand for texts between hits, not fetched.

    `owner` has for each row the index of its hit, or `NO_ROW`.
    """

    def __init__(self, hits: Sequence[Snippet], parts: Sequence[Sequence[Part]]) -> None:
        rows: list[tuple[Hashable, int, Part]] = []
        for name, thread in threads(hits).items():
            for index, unseen in thread:
                rows += [(name, NO_ROW, _UNSEEN)] * unseen
                rows += [(name, index, part) for part in parts[index]]
        names, owners, self.parts = zip(*rows, strict=True)
        self.owner: Rows = np.array(owners, np.int64)
        self.fetched: Rows = np.flatnonzero(self.owner != NO_ROW)
        instants = [instant(hit.time) if hit.time else np.nan for hit in hits]
        self.corpus = Corpus()
        self.corpus.append(
            names,
            [part.speaker for part in self.parts],
            instant=np.array([*instants, np.nan])[self.owner],
            tokens=[part.tokens for part in self.parts],
            traits=[part.traits for part in self.parts],
            part=[WHOLE] * len(rows),
        )
        self.corpus.postings.catch_up(self, len(rows))
        offset = next((hit.time.utcoffset() for hit in hits if hit.time), None)
        self.corpus.utc_offset = offset.total_seconds() if offset else 0.0
        self._matrix: Vector = np.zeros((0, 0), np.float32)
        self._keys: dict[int, bytes | None] = {}

    def embed(self, vectors: Sequence[Vector], keys: Sequence[bytes | None]) -> None:
        """Give each fetched row its vector and token keys."""
        self._matrix = np.zeros((len(self.parts), len(vectors[0])), np.float32)
        self._matrix[self.fetched] = vectors
        self._keys = dict(zip(self.fetched.tolist(), keys, strict=True))
        self.corpus.vectors.catch_up(self, len(self.parts), 0)

    def postings(self, terms: Collection[str]) -> dict[str, Posting]:
        found: dict[str, dict[int, int]] = {term: {} for term in terms}
        for row in self.fetched.tolist():
            counts = self.parts[row].counts
            for term in counts.keys() & found.keys():
                found[term][row] = counts[term]
        return {
            term: Posting(np.array([*at], np.int64), np.array([*at.values()], np.float32))
            for term, at in found.items()
        }

    def terms(self, rows: Rows) -> list[list[str]]:
        return [self.parts[row].terms for row in rows]

    def vocabulary(self) -> list[str]:
        return sorted(set().union(*(part.counts for part in self.parts)))

    def vectors(self, first_row: int) -> Iterator[tuple[Rows, Vector]]:
        yield np.arange(len(self._matrix)), self._matrix

    def token_keys(self, rows: Rows) -> list[bytes | None]:
        return [self._keys.get(row, b"") for row in rows.tolist()]
