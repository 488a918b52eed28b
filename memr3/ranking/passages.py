"""What search ranks: whole messages, and parts of long ones."""

import re
from itertools import pairwise
from math import ceil

from memr3.core.messages import NO_TEXT
from memr3.prompts.tokens import estimate_tokens
from memr3.ranking.corpus import Trait
from memr3.text.blocks import units
from memr3.text.sentences import Span
from memr3.text.words import STEMMER_VERSION, terms

INDEX_VERSION = 3  # raise it when splitting, terms or traits change: stores then index afresh
LONGEST_WHOLE_TOKENS = 280
PASSAGE_TOKENS = 160

# The part's number (0 for a whole message, else from 1), start, stop, tokens, traits, terms
Passage = tuple[int, int, int, int, int, list[str]]


_TRAIT_OF = {
    cue: int(trait)
    for trait, words, cjk in (
        (Trait.ABOUT_SELF, "i my me mine we our", "我 私 僕"),
        (
            Trait.TELLS_TIME,
            "yesterday today tonight tomorrow ago last next recently week weekend month year "
            "monday tuesday wednesday thursday friday saturday sunday",
            "昨 今天 明天 前天 最近 上周 下周 周末 个月 去年 今年 明年 今日 明日 先週 来週",
        ),
    )
    for cue in (*terms(words), *cjk.split())
}
_CUES = frozenset(_TRAIT_OF)
_ASKS, _ENDS_ASKING, _HAS_NAME = map(int, (Trait.ASKS, Trait.ENDS_ASKING, Trait.HAS_NAME))
_NAME = re.compile(r"[A-Z](?<=[a-z] .)[a-z]")


def index_version() -> str:
    """A store that records another one gets its word index made afresh."""
    return f"{INDEX_VERSION} {STEMMER_VERSION}"


def passages_of(text: str) -> list[Passage]:
    """What an engine indexes of a message."""
    if text == NO_TEXT:
        return [(0, 0, len(text), 1, int(Trait.NO_TEXT), [])]
    if len(spans := split(text)) == 1:
        return [(0, 0, len(text), *described(text))]
    return [(n, a, b, *described(text[a:b])) for n, (a, b) in enumerate(spans, 1)]


def described(text: str) -> tuple[int, int, list[str]]:
    """Return a passage's tokens, traits and terms."""
    found = terms(text)
    return _rough_tokens(text), _traits(text, found), found


def split(text: str) -> list[Span]:
    """Return spans that cover the text. A long one is cut between `units`, into like parts."""
    if len(text) * 2 < LONGEST_WHOLE_TOKENS or (text.isascii() and len(text) < 340):
        return [(0, len(text))]  # too short to be worth counting
    tokens = estimate_tokens(text)
    if tokens <= LONGEST_WHOLE_TOKENS:
        return [(0, len(text))]
    counted = {text: tokens}

    def count(part: str) -> int:
        return counted.get(part) or counted.setdefault(part, estimate_tokens(part))

    def is_short(part: str) -> bool:
        return 3 * len(part) <= PASSAGE_TOKENS or count(part) <= PASSAGE_TOKENS

    size = tokens / ceil(tokens / PASSAGE_TOKENS)
    starts, filled = [0], 0
    for start, stop in units(text, is_short):
        cost = count(text[start:stop])
        if filled and filled + cost / 2 > size:
            starts.append(start)
            filled = 0
        filled += cost
    if len(starts) > 1 and filled < size / 3:
        starts.pop()
    return list(pairwise([*starts, len(text)]))


def _rough_tokens(text: str) -> int:
    """Good enough to rank by, and far quicker than counting."""
    return 1 + (len(text) * 2 + (len(text.encode()) - len(text)) * 4) // 9


def _traits(text: str, found: list[str]) -> int:
    traits = _HAS_NAME if _NAME.search(text) or "《" in text else 0
    if "?" in text or "？" in text:
        traits |= _ASKS | _ENDS_ASKING * (text.rstrip()[-1] in "?？")
    for cue in _CUES.intersection(found):
        traits |= _TRAIT_OF[cue]
    return traits
