"""Cuts text into plain pieces and marked ones: quotes in a source, citations in an answer."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

_CITATION = re.compile(r"\s*\[([A-Za-z]\d+)\]")
_CONTEXT = 160  # characters kept on each side of a quote in a long source
_LONGEST_WORD = 24


class Piece(NamedTuple):
    text: str
    marked: bool = False


def highlight(text: str, quotes: Iterable[str]) -> list[Piece]:
    """All of `text`. Quotes that overlap or touch make one marked piece."""
    spans: list[list[int]] = []
    for start, quote in sorted((text.find(q), q) for q in quotes if q and q in text):
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], start + len(quote))
        else:
            spans.append([start, start + len(quote)])
    pieces, done = [], 0
    for start, stop in spans:
        pieces += [Piece(text[done:start]), Piece(text[start:stop], True)]
        done = stop
    return [piece for piece in (*pieces, Piece(text[done:])) if piece.text]


def excerpt(text: str, quote: str) -> list[Piece]:
    """`quote`, marked, with what stands near it in `text`."""
    if quote not in text:
        return [Piece(quote, True)]
    before, _, after = text.partition(quote)
    pieces = Piece(_near(before[::-1])[::-1]), Piece(quote, True), Piece(_near(after))
    return [piece for piece in pieces if piece.text]


def citations(line: str, known: Collection[str], *, extractive: bool) -> list[Piece]:
    """The marked pieces are evidence ids. An "[e1]" inside quoted text is not a citation."""
    pieces, done = [], 0
    for match in _CITATION.finditer(line, line.rfind('"') + 1 if extractive else 0):
        if match[1] in known:
            pieces += [Piece(line[done : match.start()]), Piece(match[1], True)]
            done = match.end()
    return [piece for piece in (*pieces, Piece(line[done:])) if piece.text]


def _near(text: str) -> str:
    if len(text) <= _CONTEXT + _LONGEST_WORD:
        return text
    space = text.find(" ", _CONTEXT, _CONTEXT + _LONGEST_WORD)
    return text[: max(space, _CONTEXT)] + "…"
