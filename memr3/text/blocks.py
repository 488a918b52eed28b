"""Where a text may be cut: prose at sentences, code between blocks, JSON between members."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from memr3.text.sentences import Span, short_spans

Cut = tuple[int, int]  # a place, and how deep in the structure it lies
IsShort = Callable[[str], bool]

FENCED = re.compile(r"^[ \t]*(```|~~~).*\n((?:.*\n)*?)(?:[ \t]*\1.*\s*|.*\Z)", re.MULTILINE)
_JSON_START = re.compile(r"""(?:\[\s*){0,4}\{\s*["'][^\n"']{0,200}["']\s*:|\[\s*(?:"|-?\d+,)""")
_JSON_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|(?<!\w)'(?:[^'\\\n]|\\.)*+'?|[\[{]|[\]}]|,\s*""")
_CODE_LINE = re.compile(r"^(?:(?:  |\t)[ \t]*+(?![-*•\d\s]).*|.*[;{}])\r?$", re.MULTILINE)
_GOES_ON = re.compile(r"[)\]}]|(?:else|elif|except|catch|finally|end)\b|```|~~~")
_LEADS_IN = re.compile(r"(?:@|#|//|/\*|```|~~~).*|.*[:{(\[\\]")
_DEEPEST = 40


def units(text: str, is_short: IsShort) -> Iterator[Span]:
    """Yield short spans that cover the text, each the largest whole thing that fits."""
    done = 0
    for start, stop, cuts in _structured(text):
        yield from _prose(text, done, start, is_short)
        yield from _outermost(text, start, stop, cuts, is_short)
        done = stop
    yield from _prose(text, done, len(text), is_short)


def _prose(text: str, start: int, stop: int, is_short: IsShort) -> Iterator[Span]:
    if start < stop:
        yield from ((start + a, start + b) for a, b in short_spans(text[start:stop], is_short))


def _outermost(
    text: str, start: int, stop: int, cuts: list[Cut], is_short: IsShort
) -> Iterator[Span]:
    if is_short(text[start:stop]):
        yield start, stop
        return
    if not cuts:
        yield from _prose(text, start, stop, is_short)
        return
    least = min(depth for _, depth in cuts)
    inner: list[Cut] = []
    for place, depth in [*cuts, (stop, least)]:
        if depth > least:
            inner.append((place, depth))
        elif place > start:
            yield from _outermost(text, start, place, inner, is_short)
            start, inner = place, []


def _structured(text: str) -> Iterator[tuple[int, int, list[Cut]]]:
    """Yield the start, stop and cuts of each stretch of code or JSON."""
    done = 0
    for fence in FENCED.finditer(text) if "```" in text or "~~~" in text else ():
        yield from _unfenced(text, done, fence.start())
        if _JSON_START.match(fence[2].lstrip()):
            lines = [(at, _DEEPEST + 1) for at, _ in _code_cuts(text, *fence.span())]
            yield *fence.span(), sorted(dict(lines + _json_cuts(text, *fence.span(2))[1]).items())
        else:
            yield *fence.span(), _code_cuts(text, *fence.span())
        done = fence.end()
    yield from _unfenced(text, done, len(text))


def _unfenced(text: str, start: int, stop: int) -> Iterator[tuple[int, int, list[Cut]]]:
    part = text[start:stop]
    lines = sum(map(bool, map(str.strip, part.split("\n"))))
    found = _JSON_START.search(text, start, stop) if "{" in part or "[" in part else None
    opens_a_line = found and text[found.start() - 1 : found.start()] in ("", "\n")
    if not opens_a_line and lines > 4 and 2 * len(_CODE_LINE.findall(part)) >= lines:
        yield start, stop, _code_cuts(text, start, stop)
        return
    while found:
        end, cuts = _json_cuts(text, found.start(), stop)
        if end < stop or "{" in found[0] or text[end - 1] == "]":  # an object may be cut short
            yield found.start(), end, cuts
        found = _JSON_START.search(text, end, stop)


def _json_cuts(text: str, start: int, stop: int) -> tuple[int, list[Cut]]:
    """Return where the value ends, and a cut after each comma. It need not be valid JSON."""
    depth, cuts = 0, []
    for token in _JSON_TOKEN.finditer(text, start, stop):
        if token[0][0] == ",":
            cuts.append((token.end(), min(depth, _DEEPEST)))
        elif token[0] in "[{]}" and not (depth := depth + (1 if token[0] in "[{" else -1)):
            return token.end(), cuts
    return stop, cuts


def _code_cuts(text: str, start: int, stop: int) -> list[Cut]:
    """Return a cut before each line that can open a passage: by indent, after a blank first."""
    lines = re.compile(r"^([ \t]*+)(\S.*)", re.MULTILINE).finditer(text, start, stop)
    cuts = []
    for before, line in pairwise(lines):
        is_bound = _GOES_ON.match(line[2]) or _LEADS_IN.fullmatch(before[2].rstrip())
        depth = 2 * len(line[1]) + (line.start() - before.end() < 2)
        cuts.append((line.start(), _DEEPEST + 1 if is_bound else min(depth, _DEEPEST)))
    return cuts
