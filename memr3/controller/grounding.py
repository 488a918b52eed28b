"""Find a quote in its source."""

import re
from difflib import SequenceMatcher
from itertools import pairwise

from memr3.spoken import turns_in
from memr3.types import Snippet

_PIECE = re.compile(r"[\u2e80-\ud7ff]|[^\W_\u2e80-\ud7ff]+")  # a word, or one CJK character
_LEAST_SHARE = 0.6  # of the quote's words must stand in the source, in order
_MOST_SKIPPED = 12  # words of the source that a quote may leave out in one place


def source_words(quote: str, text: str) -> str | None:
    """The part of `text` that `quote` stands for, or None if it is not even near."""
    quote = quote.strip()
    wanted = [piece.casefold() for piece in _PIECE.findall(quote)]
    if quote and quote in text and (wanted or quote == text.strip()):
        return quote
    pieces = _likeliest_stretch(list(_PIECE.finditer(text)), wanted)
    matcher = SequenceMatcher(None, wanted, [p[0].casefold() for p in pieces], autojunk=False)
    # Matching words that stand far apart are chance, so keep the best cluster of them.
    clusters: list[list[int]] = []
    for _, start, size in matcher.get_matching_blocks()[:-1]:
        if not clusters or start - clusters[-1][-1] > _MOST_SKIPPED:
            clusters.append([])
        clusters[-1] += range(start, start + size)
    best = max(clusters, key=len, default=[])
    if not best or len(best) < _LEAST_SHARE * len(wanted):
        return None
    return text[pieces[best[0]].start() : pieces[best[-1]].end()]


def speaker_of(quote: str, snippet: Snippet) -> str | None:
    """Return who said `quote`. In a chunk of "Name: text" turns, the turn in which it starts."""
    if snippet.speaker:
        return snippet.speaker
    place = snippet.text.find(quote)
    return next((turn.speaker for turn in turns_in(snippet)[::-1] if turn.start <= place), None)


def _likeliest_stretch(pieces: list[re.Match[str]], wanted: list[str]) -> list[re.Match[str]]:
    """Aligning is slow, so a long text is cut to where most of the quote's word pairs are."""
    width, pairs = 4 * len(wanted) + 200, set(pairwise(wanted))

    def shared(start: int) -> int:
        return len(
            pairs.intersection(pairwise(p[0].casefold() for p in pieces[start : start + width]))
        )

    start = max(range(0, max(1, len(pieces) - width // 2), width // 2), key=shared)
    return pieces[start : start + width]
