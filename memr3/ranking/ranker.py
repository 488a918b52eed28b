"""From signals to an order: each passage's chance of being the evidence, for what it costs."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from memr3.core.errors import MemR3Error
from memr3.core.types import Match, Request, Snippet
from memr3.models.reader.asked import Asked
from memr3.models.reader.coverage import Coverage, question_features, text_features
from memr3.models.reader.keys import Meaning
from memr3.models.reader.network import network
from memr3.models.reader.relevance import chance_features, relevances
from memr3.ranking.bm25 import Scores
from memr3.ranking.comparison import Compared, Comparison
from memr3.ranking.corpus import NO_ROW, Corpus
from memr3.ranking.postings import Rows
from memr3.ranking.query import Query
from memr3.ranking.signals import SPARE, Signals, candidates, neighbours, signals

Reranker = Callable[[str, Sequence[str]], Sequence[float]]

WEIGHTS_FILE = Path(__file__).with_name("weights.json")  # written by eval/tuning/train.py
LINE_TOKENS = 10  # the speaker's name, and a share of the session's date line
_WORTH_ANY_LENGTH = 0.05
_SPREAD = np.array([0.36, 0.6, 1, 0.6, 0.36])  # of a passage's chance, over those around it
_SHORTLIST, _LEAST_SHORTLIST = 128, 20
_LARGE = 20_000  # passages; so many token keys are seldom in the disk's cache
_RERANKER_WEIGHT = 0.5  # in log odds, for one standard deviation of the reranker's scores


class Depth(NamedTuple):
    wanted: int  # hits, for which a large corpus picks candidates
    shortlist: int  # a very large one compares fewer passages when few hits are wanted


def depth(request: Request) -> Depth:
    """Return all that a ranking takes from `k` and `exclude`.

    Spare candidates stand in for excluded ones, so that the rounds of a run can share a ranking.
    """
    few = max(2 * (request.k + len(request.exclude)), _LEAST_SHORTLIST)
    return Depth(request.k + len(request.exclude) // SPARE * SPARE, min(few, _SHORTLIST))


class Ranking:
    """A query's candidate `rows`, with their weighted signals. A place is a position in `rows`."""

    def __init__(self, query: Query, meaning: Meaning | None, rows: Rows, found: Signals) -> None:
        corpus, request = query.corpus, query.request
        self.query, self.rows, self.signals, self.tokens = query, rows, found, corpus.tokens[rows]
        weights = _weights()["with_vectors" if meaning else "words_only"]
        self.prior = np.asarray(sum(weights[name] * values for name, values in found.items()))
        self._prior_chances = chances(self.prior)
        size = _SHORTLIST if len(corpus) <= _LARGE else depth(request).shortlist
        self.shortlist = np.argsort(-worth(self._prior_chances, self.tokens), kind="stable")[:size]
        names = [*corpus.speakers]
        named = [str(names[number]) for number in query.speakers]
        self.asked = Asked(request.query, request.now, named, query.near)
        self._meaning, self._beside = meaning, _beside_in_documents(corpus, rows)
        self._form = question_features(self.asked)
        # Vectors mislead the reader where some are missing.
        is_sound = meaning and not len(corpus.vectors.missing)
        self._comparison = Comparison(query, meaning if is_sound else None)
        self._judged: dict[int, float] = {}  # each place's relevance, once it has been a hit
        self.compared = self._compare(self.shortlist)

    @classmethod
    def of(cls, query: Query, meaning: Meaning | None) -> Self | None:
        """Rank the passages that have anything to do with the query. Return None if none has."""
        vector, request = meaning.vector if meaning else None, query.request
        if not len(rows := candidates(query, vector, depth(request).wanted)):
            return None
        found = signals(query, vector, rows)
        if not meaning:
            related = (found["words_in_session"] + found["speaker"] > 0) | (found["date"] > 0.01)
            rows, found = rows[related], {name: values[related] for name, values in found.items()}
        return cls(query, meaning, rows, found) if len(rows) else None

    def odds(self, without: str | None = None) -> Scores:
        """Return each row's log odds, as the trained reader corrects them for the shortlist."""
        odds, (features, turns, _, windows) = self.prior.copy(), self.compared
        kind = self._comparison.kind
        if kind == "words" and "meaning" in self.signals:  # no ranker is trained on such a mix
            return odds
        ranker = network(
            "ranker_no_lstm" if (kind, without) == ("keys", "lstm") else f"ranker_{kind}"
        )
        odds[self.shortlist] += ranker(features, len(self.shortlist), turns, windows)
        return odds

    def worth(self, chance: Scores) -> Scores:
        """Return the rows' `worth`. A document treats a matter over several passages in a row."""
        own = worth(chance, self.tokens)
        if self._beside is None:
            return own
        near = _SPREAD @ np.append(chance, 0)[self._beside]
        lifted = near * LINE_TOKENS / (self.tokens + LINE_TOKENS)
        return np.where(own == chance, own, np.minimum(lifted, own[own == chance].min() * 0.99))

    def matches(self, places: Rows, hits: Sequence[Snippet], chance: Scores) -> list[Match]:
        """Return what is known of the hits at these places.

        `chance` is for all rows, and the same in each call.
        """
        cosines: list[float] | list[None] = [None] * len(hits)
        if self._meaning:
            vectors = self.query.corpus.vectors
            cosines = vectors.cosines(self._meaning.vector, self.rows[places]).tolist()
        figures = chance[places].tolist(), self.worth(chance)[places].tolist(), cosines
        new = [n for n, place in enumerate(places.tolist()) if place not in self._judged]
        judged = self._relevances(places[new], [hits[n] for n in new], chance)
        self._judged.update(zip(places[new].tolist(), judged, strict=True))
        relevances, found = map(self._judged.__getitem__, places.tolist()), []
        for hit, relevance, own, value, cosine in zip(hits, relevances, *figures, strict=True):
            match = Match(chance=own, worth=value, relevance=relevance, cosine=cosine)
            # Kristin may not be Kristen, so a near spelling is no likelier right than wrong.
            if corrected := self.query.spellings_in(hit.text):
                match.corrected, match.relevance = corrected, relevance / 2
            found.append(match)
        return found

    def _relevances(self, places: Rows, hits: Sequence[Snippet], chance: Scores) -> list[float]:
        """Judge whether the hits at these places answer the query. `chance` is for all rows."""
        if not hits:
            return []
        in_shortlist = np.full(len(self.rows), -1)
        in_shortlist[self.shortlist] = np.arange(len(self.shortlist))
        if (listed := in_shortlist[places]).min() >= 0:
            compared = {name: values[listed] for name, values in self.compared.features.items()}
        else:
            compared = self._compare(places).features
        read = [Coverage(hit, self.asked) for hit in hits]
        self.query.corpus.wordings.keep({one.snippet.text: one.wording for one in read})
        features = {
            **compared,
            **text_features(read),
            **chance_features(chance, self.query.corpus.instant[self.rows], places),
        }
        return relevances(self._comparison.kind, features, len(hits))

    def _compare(self, places: Rows) -> Compared:
        found = self._comparison.of(self.rows[places])
        form = np.array([*self._form.values()], np.float64)[:, None]
        found.features.update({name: values[places] for name, values in self.signals.items()})
        found.features.update(zip(self._form, form.repeat(len(places), axis=1), strict=True))
        found.features["prior"] = np.log(self._prior_chances[places] + 1e-6) / 5
        return found


def _beside_in_documents(corpus: Corpus, rows: Rows) -> Rows | None:
    """Return a column of places for each row: itself amid its neighbours, if it has no speaker."""
    if None not in corpus.speakers:
        return None
    reach = len(_SPREAD) // 2
    around = neighbours(corpus, rows, reach)
    places = np.searchsorted(rows, around).clip(max=len(rows) - 1)
    counts = (rows[places] == around) & (corpus.speaker[rows] == corpus.speakers[None])
    counts[reach] = True
    return np.where(counts, places, NO_ROW)


def chances(odds: Scores) -> Scores:
    """Return each candidate's chance of being the evidence, if any is. They add up to 1."""
    chance = np.exp((odds - odds.max()).astype(np.float64))
    shares: Scores = chance / chance.sum()
    return shares


def worth(chance: Scores, tokens: Scores) -> Scores:
    """Return the scores that order hits so that the most evidence fits into a budget.

    The few likely passages keep their chance, and lead. The rest get their chance per 10 tokens.
    """
    leads = (chance >= _WORTH_ANY_LENGTH) | (chance == chance.max())
    return np.where(leads, chance, chance * LINE_TOKENS / (tokens + LINE_TOKENS))


def second_opinion(reranker: Reranker, query: str, hits: Sequence[Snippet]) -> Scores:
    """Return what to add to the hits' log odds. A reranker sees no neighbours, so it only adds."""
    texts = [f"{hit.speaker}: {hit.text}" if hit.speaker else hit.text for hit in hits]
    try:
        scores = np.array(reranker(query, texts), np.float32).reshape(len(texts))
        if not np.isfinite(scores).all():
            raise ValueError("a score is not finite")
    except MemR3Error:
        raise
    except Exception as error:
        raise MemR3Error(
            f"the reranker failed: {error}. It must return one number for each text."
        ) from error
    return np.asarray(_RERANKER_WEIGHT * (scores - scores.mean()) / (scores.std() or 1))


@cache
def _weights() -> dict[str, dict[str, float]]:
    return dict(json.loads(WEIGHTS_FILE.read_text(encoding="utf-8")))
