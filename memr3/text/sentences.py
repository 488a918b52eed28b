"""Where sentences start and stop."""

import re
from collections.abc import Callable, Iterator

Span = tuple[int, int]

# A full stop after an initial or a title does not end a sentence, nor does one in "1. Item".
_END = re.compile(
    r"[.!?…。！？\n](?:"  # first, so that the engine skips to these
    r"(?<=[.!?…])(?<!\b[A-Z]\.)(?<!\b[DMJS][rst]\.)(?<!\bMrs\.)(?<!\bvs\.)(?<!^\d\.)(?<!\.[a-z]\.)"
    r"[\"'”’)]*\s+(?![a-z])|(?<=[。！？])[。！？]*[”’」）]*\s*|(?<=\n)\s*)",
    re.MULTILINE,
)


def sentence_spans(text: str) -> list[Span]:
    """Spans that cover the text with no holes. Each keeps the white space that follows it."""
    stops = [match.end() for match in _END.finditer(text)]
    if not stops or stops[-1] < len(text):
        stops.append(len(text))
    return list(zip([0, *stops], stops, strict=False))


def short_spans(text: str, is_short: Callable[[str], bool]) -> Iterator[Span]:
    """Like `sentence_spans`, but one that is too long is halved, at a space if it can be."""
    waiting = sentence_spans(text)[::-1]
    while waiting:
        start, stop = waiting.pop()
        if is_short(text[start:stop]):
            yield start, stop
        else:
            middle = (start + stop) // 2
            cut = text.rfind(" ", (start + middle) // 2, middle) + 1 or middle
            waiting += [(cut, stop), (start, cut)]


def sentences(text: str) -> list[str]:
    return [part for start, stop in sentence_spans(text) if (part := text[start:stop].strip())]
