"""Where a part of a document stands: its file, page and heading, and its table's header."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from memr3.core.printable import one_line

if TYPE_CHECKING:
    from memr3.core.types import Snippet

# The metadata that the usual loaders and splitters write.
_DOCUMENT_KEYS = ("source", "file_name", "filename", "file_path", "file", "url")
_HEADING_KEYS = ("heading", "section", "header_path")
_NUMBERED_HEADING = re.compile(r"(?:header|heading|h)[ _]?([1-6])", re.IGNORECASE)

_HEADING_OR_FENCE = re.compile(r"^(?:#{1,6} +(\S.*)|[ \t]*(?:```|~~~))", re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*(?:```|~~~)", re.MULTILINE)
_CLOSING_FENCE = re.compile(r"[ \t]*[`~]+[ \t\r]*(?:\n[ \t\r]*\n|\s*\Z)")
# Files in which "#" opens a comment.
_SCRIPT = re.compile(r"(?:\.(?:py|sh|rb|pl|r|ya?ml|toml|ini|cfg|conf|tf)|(?:docker|make)file)$")
_TABLE_RULE = re.compile(r"(?=.*\|)[ \t|:]*-[-\s|:]*")
_TABLE_LINES = re.compile(r"(?:^[^\n|]*+\|.*+\n?)+", re.MULTILINE)
_LONGEST = 300  # characters of a name or a heading


def document_of(snippet: "Snippet") -> str | None:
    """Return the file or address of a text that has no speaker."""
    if snippet.speaker:
        return None
    page_key = _page_key(snippet.metadata)
    return _first(snippet.metadata, *(key for key in _DOCUMENT_KEYS if key != page_key))


def part_of(snippet: "Snippet") -> tuple[str | None, ...]:
    """Return the page and the headings in the metadata. A splitter starts afresh in each part."""
    return _page(snippet.metadata), *_headings(snippet.metadata)


def source_of(snippet: "Snippet", place: int = 0) -> str | None:
    """Return where a text with no speaker is from, as in "rules.pdf, page 3, under Leave"."""
    metadata = snippet.metadata
    if snippet.speaker:
        return None
    document = document_of(snippet)
    name = document or _first(metadata, "title")
    heading = next(iter(_headings(metadata)), None)
    if name or heading:
        heading = _heading_at(snippet, place) or (heading or "").strip("/")
    page = _page(metadata)
    if not (document or page or heading):  # a title alone may be a chat's
        return None
    parts = name, page and f"page {page}", heading and f"under {heading}"
    return ", ".join(one_line(part)[:_LONGEST] for part in parts if part) or None


def header_of(snippet: "Snippet", place: int = 0) -> str | None:
    """Return the header of the table in whose rows `place` lies."""
    return table_header(snippet.text, place, _first(snippet.metadata, "table_header"))


def lost_by_cutting(whole: "Snippet", place: int) -> dict[str, str]:
    """Return, as metadata, what a part that starts at `place` needs of the text before it."""
    heading = document_of(whole) and _heading_at(whole, place)
    found = {"heading": heading, "table_header": header_of(whole, place)}
    return {key: value for key, value in found.items() if value}


def table_header(text: str, place: int, carried: str | None = None) -> str | None:
    """Return the header above a Markdown table's row. Rows that open the text have `carried`."""
    line_end = text.find("\n", place)
    stop, below = len(text) if line_end < 0 else line_end, ""
    if _TABLE_RULE.fullmatch(text[stop + 1 : stop + _LONGEST].partition("\n")[0]):
        return None  # the line is itself a header
    while stop > 0:
        start = text.rfind("\n", 0, stop) + 1
        if "|" not in (line := text[start:stop].strip()):
            return None
        if _TABLE_RULE.fullmatch(below):
            return line
        stop, below = start - 1, line
    return carried


def table_lines(snippet: "Snippet") -> Iterator[tuple[int, int, str | None]]:
    """Yield each table line's start, stop and header. A header and its rule have None."""
    for block in _TABLE_LINES.finditer(snippet.text):
        lines, start = re.findall(r".+\n?", block[0]), block.start()
        own = 2 * (len(lines) > 1 and bool(_TABLE_RULE.fullmatch(lines[1])))
        header = lines[0].strip() if own else header_of(snippet, start)
        for number, line in enumerate(lines if header else ()):
            yield start, (start := start + len(line)), header if number >= own else None


def _heading_at(snippet: "Snippet", place: int) -> str | None:
    above = takewhile(lambda heading: heading[0] <= place, written_headings(snippet))
    return [None, *(heading for _, heading in above)][-1]


def written_headings(snippet: "Snippet") -> Iterator[tuple[int, str]]:
    """Yield the start and the words of each Markdown heading in the text."""
    text = snippet.text
    if _SCRIPT.search((document_of(snippet) or "").lower()):
        return
    # A chunk may have been cut from the middle of a block of code.
    fence = _FENCE.search(text)
    in_code = bool(fence and _CLOSING_FENCE.match(text, fence.start()))
    for found in _HEADING_OR_FENCE.finditer(text):
        in_code ^= not found[1]
        if found[1] and not in_code:
            yield found.start(), found[1].strip()


def _headings(metadata: dict[str, Any]) -> list[str]:
    """Return the headings in the metadata, the innermost first."""
    levels = {m[1]: key for key in metadata if (m := _NUMBERED_HEADING.fullmatch(key))}
    keys = *(levels[n] for n in sorted(levels, reverse=True)), *_HEADING_KEYS
    return [heading for key in keys if (heading := _first(metadata, key))]


def _page(metadata: dict[str, Any]) -> str | None:
    page = metadata.get("page")
    # LangChain's PDF loaders count from 0. Anyone else's number is shown as it is.
    from_zero = type(page) is int and {"source", "total_pages"} <= metadata.keys()
    counted = metadata | {"page": page + 1} if page is not None and from_zero else metadata
    return _first(counted, "page_label", "page_number", _page_key(metadata), kinds=(str, int))


def _page_key(metadata: dict[str, Any]) -> str:
    """LlamaIndex's PyMuPDF reader writes the page's number as the source."""
    is_number = "total_pages" in metadata and str(metadata.get("source")).isdecimal()
    return "source" if is_number else "page"


def _first(metadata: dict[str, Any], *keys: str, kinds: tuple[type, ...] = (str,)) -> str | None:
    values = (str(value) for key in keys if type(value := metadata.get(key)) in kinds)
    return next((value for value in values if value.strip()), None)
