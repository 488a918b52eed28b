"""Where a part of a document stands: its file, page and heading, and its table's header."""

import re
from typing import TYPE_CHECKING, Any

from memr3.core.printable import one_line

if TYPE_CHECKING:
    from memr3.core.types import Snippet

# The metadata that the usual loaders and splitters write.
_DOCUMENT_KEYS = ("source", "file_name", "filename", "file_path", "file", "url")
_HEADING_KEYS = ("heading", "section", "header_path")
_NUMBERED_HEADING = re.compile(r"(?:header|heading|h)[ _]?([1-6])", re.IGNORECASE)

_HEADING_OR_FENCE = re.compile(r"^(?:#{1,6} +(\S.*)|[ \t]*(?:```|~~~))", re.MULTILINE)
_TABLE_RULE = re.compile(r"[ \t|:]*-[-\s|:]*")
_LONGEST = 300  # characters of a name or a heading


def document_of(snippet: "Snippet") -> str | None:
    """Return the file or address of a text that has no speaker."""
    return None if snippet.speaker else _first(snippet.metadata, *_DOCUMENT_KEYS)


def source_of(snippet: "Snippet", place: int = 0) -> str | None:
    """Return where a text with no speaker is from, as in "rules.pdf, page 3, under Leave"."""
    metadata = snippet.metadata
    if snippet.speaker:
        return None
    name = document_of(snippet) or _first(metadata, "title")
    levels = {m[1]: key for key in metadata if (m := _NUMBERED_HEADING.fullmatch(key))}
    heading = _first(metadata, *(levels[n] for n in sorted(levels, reverse=True)), *_HEADING_KEYS)
    if name or heading:
        heading = _heading_at(snippet.text, place) or (heading or "").strip("/")
    page = _page(metadata)
    if not (document_of(snippet) or page or heading):  # a title alone may be a chat's
        return None
    parts = name, page and f"page {page}", heading and f"under {heading}"
    return ", ".join(one_line(part)[:_LONGEST] for part in parts if part) or None


def header_of(snippet: "Snippet", place: int = 0) -> str | None:
    """Return the header of the table in whose rows `place` lies."""
    return table_header(snippet.text, place, _first(snippet.metadata, "table_header"))


def lost_by_cutting(whole: "Snippet", place: int) -> dict[str, str]:
    """Return, as metadata, what a part that starts at `place` needs of the text before it."""
    heading = document_of(whole) and _heading_at(whole.text, place)
    found = {"heading": heading, "table_header": header_of(whole, place)}
    return {key: value for key, value in found.items() if value}


def table_header(text: str, place: int, carried: str | None = None) -> str | None:
    """Return the header above a Markdown table's row. Rows that open the text have `carried`."""
    line_end = text.find("\n", place)
    stop, below = len(text) if line_end < 0 else line_end, ""
    while stop > 0:
        start = text.rfind("\n", 0, stop) + 1
        if "|" not in (line := text[start:stop].strip()):
            return None
        if _TABLE_RULE.fullmatch(below):
            return line
        stop, below = start - 1, line
    return carried


def _heading_at(text: str, place: int) -> str | None:
    heading, in_code = None, False
    for found in _HEADING_OR_FENCE.finditer(text):
        if found.start() > place:
            break
        in_code ^= not found[1]
        heading = found[1] if found[1] and not in_code else heading
    return heading


def _page(metadata: dict[str, Any]) -> str | None:
    page = metadata.get("page")
    # LangChain's PDF loaders count from 0.
    is_pdf = "total_pages" in metadata or str(metadata.get("source")).lower().endswith(".pdf")
    counted = {"page": page + 1} if type(page) is int and is_pdf else {}
    return _first(metadata | counted, "page_label", "page_number", "page", kinds=(str, int))


def _first(metadata: dict[str, Any], *keys: str, kinds: tuple[type, ...] = (str,)) -> str | None:
    values = (str(value) for key in keys if type(value := metadata.get(key)) in kinds)
    return next((value for value in values if value.strip()), None)
