"""Side-by-side timing, and the rows of the table."""

import os
import time
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

DATA = Path(os.environ.get("MEMR3_DATA", Path(__file__).parents[3] / "shared/data"))
CACHE = Path(os.environ.get("MEMR3_CACHE_DIR") or user_cache_path("memr3")) / "bench"
HEADING = "| What | Median (p95) | Against | Median (p95) | Ratio |\n|---|--:|---|--:|--:|"


def side_by_side(inputs, *contenders, warm_up=3):
    """Seconds for each contender on each input. They take turns, so noise falls on all alike."""
    seconds = [[] for _ in contenders]
    for given in inputs:
        for contender, taken in zip(contenders, seconds, strict=True):
            start = time.perf_counter()
            contender(given)
            taken.append(time.perf_counter() - start)
    return [np.array(taken[warm_up:]) for taken in seconds]


def spread(seconds):
    median, p95 = np.percentile(seconds, [50, 95])
    if median >= 1:
        return f"{median:.2f} s ({p95:.2f})"
    digits = 2 if median < 0.01 else 1 if median < 0.1 else 0
    return f"{1000 * median:.{digits}f} ms ({1000 * p95:.{digits}f})"


def row(what, ours, against, theirs):
    ratio = np.median(ours) / np.median(theirs)
    cells = what, spread(ours), against, spread(theirs), f"{ratio:.2f}×"
    print("|", " | ".join(cells), "|", flush=True)
