"""Each hit's relevance: the chance, from 0 to 1, that it answers the question."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from memr3.core.times import DAY
from memr3.core.types import Snippet
from memr3.models.reader.asked import Asked
from memr3.models.reader.coverage import Coverage, question_features, text_features
from memr3.models.reader.network import Features, network, sigmoid

Floats = NDArray[np.floating]


def relevances(kind: str, features: Features, count: int) -> list[float]:
    """`kind` names the signals at hand: "text", "words", "vectors" or "keys"."""
    found = sigmoid(network(f"judge_{kind}")(features, count))
    # A turn that is neither by nor about the speaker named is never more likely right than wrong.
    is_other = np.greater(features["by_other_speaker"], features["tells_of_named_speaker"])
    return [*map(float, np.where(is_other, found / 2, found))]


def chance_features(chance: Floats, instant: Floats, places: NDArray[np.intp]) -> Features:
    """The judge's inputs for the hits at `places`, from all the candidates' chances and times.

    A rival that was said on a later day may have changed what a hit says.
    """
    own, said = chance[places], instant[places]
    return {
        "chance": own,
        "log_chance": np.log(own + 1e-4) / 5,
        "best_chance": float(chance.max()),
        "later_rival": np.sqrt(_best_before(-said - DAY, -instant, chance)),
        "earlier_rival": np.sqrt(_best_before(said - DAY, instant, chance)),
    }


def _best_before(ends: Floats, instant: Floats, chance: Floats) -> Floats:
    """For each end, the best chance of those before it. What has no time is before nothing."""
    order = np.argsort(instant)
    best = np.append(0, np.maximum.accumulate(chance[order]))
    return np.where(np.isnan(ends), 0, best[instant[order].searchsorted(ends)])


def from_text(
    query: str, hits: Sequence[Snippet], now: datetime | None = None, *, is_ranked: bool = True
) -> list[float]:
    """The relevance of hits that any backend gave, by their text and order alone."""
    asked = Asked(query, now, {hit.speaker for hit in hits if hit.speaker})
    return from_coverage([Coverage(hit, asked) for hit in hits], is_ranked=is_ranked)


def from_coverage(hits: Sequence[Coverage], *, is_ranked: bool = True) -> list[float]:
    if not hits:
        return []
    no_order = {} if is_ranked else {"rank": 0.5}
    return relevances("text", {**features_among(hits), **no_order}, len(hits))


def features_among(hits: Sequence[Coverage]) -> Features:
    """With no store to compare a hit with, the other hits stand in for it."""
    own = text_features(hits)
    covered, by_other = np.array(own["covered"]), np.array(own["by_other_speaker"])
    stated = np.array(own["covered_by_own_statements"])
    return {
        **own,
        **question_features(hits[0].asked),
        "rank": 1 / np.arange(1, len(hits) + 1),
        "behind_best": covered.max() - covered,
        "behind_other_speaker": ((stated * by_other).max() - stated).clip(0),
        "rivals": np.log((covered >= covered[:, None]).sum(axis=1).clip(max=5)),
    }
