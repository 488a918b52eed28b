"""Means with 95% intervals, for questions that share conversations and so are not independent."""

from collections import defaultdict
from collections.abc import Sequence
from math import fsum, sqrt
from typing import NamedTuple

from memr3.extras import require


class Estimate(NamedTuple):
    mean: float
    interval: tuple[float, float] | None  # one question gives none


def mean(values: Sequence[float], clusters: Sequence[str]) -> Estimate:
    """Student's t on the cluster-robust standard error. A paired test is this on differences."""
    centre, variance, t = _spread(values, clusters)
    # A few clusters can agree by chance. They are never surer than independent questions would be.
    half = t * sqrt(max(variance, _spread(values, [""])[1]))
    return Estimate(centre, (centre - half, centre + half) if t else None)


def share(values: Sequence[float], clusters: Sequence[str]) -> Estimate:
    """Wilson's interval on the effective sample size. It keeps a width at 0% and at 100%."""
    p, variance, t = _spread(values, clusters)
    n = min(len(values), p * (1 - p) / variance) if variance else len(values)
    middle, scale = p + t * t / (2 * n), 1 + t * t / n
    half = t * sqrt(p * (1 - p) / n + t * t / (4 * n * n))
    return Estimate(p, ((middle - half) / scale, (middle + half) / scale) if t else None)


def _spread(values: Sequence[float], clusters: Sequence[str]) -> tuple[float, float, float]:
    """The mean, its variance and t. Within a single cluster, each question is its own."""
    centre = fsum(values) / len(values)
    groups: dict[object, list[float]] = defaultdict(list)
    keys = clusters if len(set(clusters)) > 1 else range(len(values))
    for key, value in zip(keys, values, strict=True):
        groups[key].append(value - centre)
    if (count := len(groups)) < 2:
        return centre, 0.0, 0.0
    squares = fsum(fsum(group) ** 2 for group in groups.values())
    t = float(require("scipy.special", "eval").stdtrit(count - 1, 0.975))
    return centre, count / (count - 1) * squares / len(values) ** 2, t
