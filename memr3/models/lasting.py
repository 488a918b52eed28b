"""Scores whether a user's message says something lasting, from its text alone.

It is a linear model over hashed runs of characters, so it needs no embedder and no
download. eval/lasting/train.py trains it. It errs too often to decide anything, so it only ranks.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memr3.text.sentences import short_spans

KINDS = ("constraint", "instruction", "home", "work", "diet", "preference", "about")
BITS = 19  # of a feature's hash

_PART_CHARS = 240
_LONGEST_RUN = 6  # characters
_FIRST_WIDE = 0x2E80  # Chinese, Japanese and Korean characters say more, so each counts as two
_PARTS_AT_ONCE = 200  # bounds the memory that a call takes
_MOST_KNOWN = 20_000  # scores, which each search asks for again
_BASE = np.uint64(0x9E3779B97F4A7C15)
_MARK = re.compile(r"[^\w\s']")

Indices = NDArray[np.signedinteger]


class Lasting(NamedTuple):
    chance: float  # that it says something lasting about the user, or about how to answer them
    kind: str  # the likeliest of `KINDS`, however low the chance is


_known: dict[int, Lasting] = {}  # by hash, so that no forgotten text stays here


def lasting(texts: Sequence[str]) -> list[Lasting]:
    """Score each text by its best part. One that changes or withdraws something lasts too."""
    found = {text: score for text in texts if (score := _known.get(hash(text)))}
    new = [text for text in dict.fromkeys(texts) if text not in found]
    found.update(zip(new, _scored(new), strict=True))
    if len(_known) > _MOST_KNOWN:
        _known.clear()
    _known.update({hash(text): found[text] for text in new})
    return [found[text] for text in texts]


def _scored(texts: Sequence[str]) -> list[Lasting]:
    """The odds are divided by the number of parts, since one of many may score well by accident."""
    owned = [(at, part) for at, text in enumerate(texts) for part in parts(text)]
    counts, best = Counter(at for at, _ in owned), [Lasting(0.0, "about")] * len(texts)
    for start in range(0, len(owned), _PARTS_AT_ONCE):
        owners, batch = zip(*owned[start : start + _PARTS_AT_ONCE], strict=True)
        for at, (odds, kind) in zip(owners, _odds_and_kinds(batch), strict=True):
            best[at] = max(best[at], Lasting(odds / (odds + counts[at]), kind))
    return best


def parts(text: str) -> list[str]:
    """Return the text in short pieces, each of as many sentences as fit."""
    found = [""]
    for start, stop in short_spans(text, lambda part: len(part) <= _PART_CHARS):
        if len(found[-1]) + stop - start > _PART_CHARS:
            found.append("")
        found[-1] += text[start:stop]
    return [part for part in found if part.strip()]


def features(texts: Sequence[str]) -> tuple[Indices, Indices]:
    """Return each distinct feature of each text, as the text's place and the feature's hash."""
    folded = (unicodedata.normalize("NFKC", text).casefold().replace("’", "'") for text in texts)
    spaced = [f" {' '.join(_MARK.sub(_spaced, text).split())} " for text in folded]
    joined = "".join(spaced).encode("utf-32-le", "replace")
    chars = np.frombuffer(joined, "<u4").astype(np.uint64)
    sizes = [len(text) for text in spaced]
    rows = np.repeat(np.arange(len(texts), dtype=np.min_scalar_type(-len(texts) << BITS)), sizes)
    widths = np.uint8(1) + (chars >= _FIRST_WIDE)
    owners, found = rows << BITS, []  # narrow numbers, which sort faster
    runs, lengths = np.zeros_like(chars), np.zeros_like(widths)
    for extra in range(min(_LONGEST_RUN, len(chars))):  # each pass makes the runs one longer
        count = len(chars) - extra
        runs = (runs[:count] + chars[extra:] + np.uint64(1)) * _BASE
        lengths = lengths[:count] + widths[extra:]
        keys = owners[extra:] | (runs >> np.uint64(64 - BITS)).astype(rows.dtype)
        found.append(keys[(rows[extra:] == rows[:count]) & (lengths <= _LONGEST_RUN)])
    keys = np.sort(np.concatenate(found))  # several times faster than `np.unique`
    keys = keys.compress(np.append(True, keys[1:] != keys[:-1]))
    return keys >> BITS, keys & (1 << BITS) - 1


def _odds_and_kinds(texts: Sequence[str]) -> list[tuple[float, str]]:
    weights = _weights()
    rows, hashes = features(texts)
    edges = np.searchsorted(rows, np.arange(len(texts) + 1, dtype=rows.dtype))
    sums = np.add.reduceat(weights["chance"].take(hashes), edges[:-1], dtype=np.int64)
    odds = np.exp(sums * weights["scale"] / np.sqrt(np.diff(edges)) + weights["bias"])
    by_kind = weights["kind"].take(hashes & len(weights["kind"]) - 1, axis=0)  # a power of two
    kinds = np.add.reduceat(by_kind, edges[:-1], dtype=np.int32).argmax(axis=1)
    return [(float(each), KINDS[at]) for each, at in zip(odds, kinds, strict=True)]


@cache
def _weights() -> dict[str, NDArray[Any]]:
    with (files("memr3.models") / "lasting.npz").open("rb") as file:
        return dict(np.load(file))


def _spaced(mark: re.Match[str]) -> str:
    return f" {mark[0]} "
