"""Where sentences start and stop."""

import re

Span = tuple[int, int]

# A full stop after an initial or a title does not end a sentence, nor does one in "1. Item".
_END = re.compile(
    r"(?:(?<!\b[A-Z])(?<!\b[DMJS][rst])(?<!\bMrs)(?<!\bvs)(?<!^\d)(?<!\.[a-z])\.|[!?…])"
    r"[\"'”’)]*\s+(?![a-z])|[。！？]+[”’」）]*\s*|\s*\n\s*",
    re.MULTILINE,
)


def sentence_spans(text: str) -> list[Span]:
    """Spans that cover the text with no holes. Each keeps the white space that follows it."""
    stops = [match.end() for match in _END.finditer(text)]
    if not stops or stops[-1] < len(text):
        stops.append(len(text))
    return list(zip([0, *stops], stops, strict=False))


def sentences(text: str) -> list[str]:
    return [part for start, stop in sentence_spans(text) if (part := text[start:stop].strip())]
