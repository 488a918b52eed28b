"""The reader's inputs that come from the corpus: how passages and their neighbours fit a query."""

from collections.abc import Sequence
from itertools import compress
from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memr3.core.times import DAY
from memr3.models.encoders import Vector
from memr3.models.reader.keys import Meaning, WordStates, best_matches, topic_term
from memr3.models.reader.network import REACH
from memr3.models.reader.rarity import rarity
from memr3.ranking.bm25 import Scores, idf
from memr3.ranking.corpus import LATER_PART, NO_ROW, Trait
from memr3.ranking.postings import Rows
from memr3.ranking.query import MOST_TERMS, Query
from memr3.ranking.signals import Signals, distinct, neighbours

_CLOSE = 0.45  # two words' cosine, from which they are about the same thing
_SHARPNESS = 12  # of a word's preference for its best passages


class Compared(NamedTuple):
    features: Signals  # of each row
    turns: dict[str, NDArray[Any]]  # of the rows and their neighbours
    rows: Rows  # of `turns`
    windows: NDArray[np.intp]  # for each row, a column of places in `turns`, in spoken order


class Comparison:
    """The first rows to be compared, the shortlist, set the scale for all later ones.

    `kind` then names the signals at hand: "words", "vectors" or "keys".
    """

    def __init__(self, query: Query, meaning: Meaning | None) -> None:
        self._query, self._meaning = query, meaning
        self._corpus, self._matches = query.corpus, query.matches
        self._named = query.main_speakers
        self._scales: dict[str, Scores] = {}
        self.kind = "words" if not meaning else "keys" if meaning.words else "vectors"

    def of(self, rows: Rows) -> Compared:
        around = neighbours(self._corpus, rows, REACH)
        turns, windows = distinct(self._corpus, around)
        found = Compared({}, self._circumstances(turns), turns, windows)
        if self._meaning:
            self._add_vectors(found, self._meaning)
        self._add_terms(found)
        exists, own = turns != NO_ROW, found.windows[REACH]
        for name, values in found.turns.items():
            found.turns[name] = values = np.asarray(values * exists, np.float32)
            found.features[f"own_{name}"] = values[own]
        size = log(min(len(self._corpus), 1000)) / 7
        found.features["store_size"] = np.full(len(rows), size, np.float32)
        found.features["age"] = self._age(rows)
        return found

    def _age(self, rows: Rows) -> Scores:
        """Return 0 for the newest passage and 1 for the oldest, or 0.5 if that is not known."""
        instants, (first, last) = self._corpus.instant, self._corpus.first_and_last
        if not last - first > DAY:
            return np.full(len(rows), 0.5, np.float32)
        return np.asarray(np.nan_to_num((last - instants[rows]) / (last - first), nan=0.5), "f")

    def _circumstances(self, turns: Rows) -> dict[str, NDArray[Any]]:
        corpus, numbers = self._corpus, self._corpus.speakers
        speaker, before, traits = corpus.speaker[turns], corpus.before[turns], corpus.traits[turns]
        return {
            **{str(trait.name).lower(): traits & int(trait) > 0 for trait in Trait},
            "exists": np.ones(len(turns), np.float32),
            "length": np.log(corpus.tokens[turns] / 30) / 2,
            "is_named": corpus.is_one_of(self._named)[speaker],
            "is_assistant": speaker == numbers.get("assistant", NO_ROW),
            "is_unspoken": speaker == numbers.get(None, NO_ROW),
            "same_speaker": (speaker == corpus.speaker[before]) & (before != NO_ROW),
            "continues": corpus.part[turns] == LATER_PART,
        }

    def _add_terms(self, found: Compared) -> None:
        """A term that is nowhere in memory still counts in the whole."""
        wanted = [term for term in self._query.terms if term not in self._query.names]
        wanted = sorted(wanted, key=lambda term: term not in self._matches)[:MOST_TERMS]
        scores = np.zeros((len(wanted), len(found.rows)), np.float32)
        for line, term in zip(scores, wanted, strict=True):
            if term in self._matches:
                line[:] = self._matches[term].at(found.rows)
        total = scores.sum(axis=0)
        found.turns["bm25"] = total / (self._scale("bm25", total.max()) or 1)
        self._add_fits(found, "terms", np.asarray(scores > 0, np.float32), self._weights(wanted))

    def _add_vectors(self, found: Compared, meaning: Meaning) -> None:
        vectors = self._corpus.vectors
        cosines = found.turns["cosine"] = vectors.cosines(meaning.vector, found.rows)
        # Embedders differ in how alike they find unrelated texts, so that is taken as zero.
        floor = vectors.floor(meaning.vector)
        found.turns["likeness"] = ((cosines - floor) / max(1 - floor, 1e-3)).clip(0)
        found.turns["meaning"] = vectors.standardised(meaning.vector, found.rows) / 4
        if meaning.words and self.kind == "keys":
            self._add_keys(found, meaning.words)

    def _add_keys(self, found: Compared, words: WordStates) -> None:
        exists = found.rows[found.rows != NO_ROW]  # `NO_ROW` sorts first, and has no keys
        stored = [b""] * (len(found.rows) - len(exists)) + self._query.index.token_keys(exists)
        if not self._scales and None in stored:
            self.kind = "vectors"  # until `index` has made the keys
            return
        cosines = best_matches(words, [keys or b"" for keys in stored])
        terms = [topic_term(word) or "" for word in words.words]
        is_topic = np.array([bool(t) and t not in self._query.named for t in terms], bool)
        # How the question is put, and whom it names, also shows in the turns that answer it.
        frame = cosines[~is_topic].clip(0)
        in_window = (frame * (found.rows != NO_ROW))[:, found.windows].max(axis=1)
        found.turns["keys_frame"] = frame.sum(axis=0) / max(1, len(frame))
        found.features["keys_frame_in_window"] = in_window.sum(axis=0) / max(1, len(frame))
        cosines, weights = cosines[is_topic], self._weights([*compress(terms, is_topic)])
        self._add_fits(found, "keys", cosines, weights)
        drawn = np.exp(_SHARPNESS * (cosines - 1))
        drawn /= self._scale("keys_drawn", drawn.sum(axis=1, keepdims=True))
        found.turns["keys_drawn"] = np.sqrt(weights @ drawn)
        found.turns["keys_close"] = weights @ (cosines - _CLOSE).clip(0) / (1 - _CLOSE)
        found.turns["keys_worst"] = cosines.min(axis=0, initial=is_topic.any())
        found.turns["keys_best"] = cosines.max(axis=0, initial=0)

    @np.errstate(invalid="ignore")  # BLAS may raise that flag on finite numbers
    def _add_fits(self, found: Compared, name: str, fits: Scores, weights: Scores) -> None:
        """`fits` says how well each of the query's words is matched in each turn."""
        fits = fits * (found.rows != NO_ROW)
        near = fits[:, found.windows]  # by word, place in the window, and row
        own, in_window = near[:, REACH], near.max(axis=1)
        fit = found.turns[name] = weights @ fits
        found.turns[f"{name}_behind"] = self._scale(f"{name}_best", fit.max()) - fit
        anywhere = self._scale(f"{name}_anywhere", fits.max(axis=1, keepdims=True))
        # A false premise often gives one speaker's news to another.
        is_named = found.turns["is_named"]
        of_others = fit * ~is_named * ~found.turns["ends_asking"]
        best_other = self._scale(f"{name}_best_other", of_others.max())
        best_named = self._scale(f"{name}_best_named", (fit * is_named).max())
        if_named = np.full(own.shape[1], bool(self._named), np.float32)
        features = {
            "with_previous": weights @ np.maximum(own, near[:, REACH - 1]),
            "in_window": weights @ in_window,
            "new_here": weights @ (own - near[:, :REACH].max(axis=1)).clip(0),
            "elsewhere": weights @ (anywhere - in_window).clip(0),
            "others_lead": if_named * (best_other - best_named),
            "others_beat_it": if_named * (best_other - weights @ own).clip(0),
            "others_nearby": if_named * (of_others[found.windows].max(axis=0) - weights @ own),
        }
        found.features.update({f"{name}_{end}": values for end, values in features.items()})

    def _weights(self, terms: Sequence[str]) -> Vector:
        """A term counts for its rarity both in this memory and in talk at large."""
        counts = (len(self._matches[t].rows) if t in self._matches else 0 for t in terms)
        weights = np.array([1 + idf(count, len(self._corpus)) for count in counts], np.float32)
        weights *= [*map(rarity, terms)]
        shares: Vector = weights / (weights.sum() or 1)
        return shares

    def _scale(self, name: str, value: Scores) -> Scores:
        return self._scales.setdefault(name, value)
