"""Where a snippet of a document comes from, by the metadata that the usual loaders write."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memr3.core.types import Snippet

_DOCUMENT_KEYS = ("source", "file_name", "filename", "file_path", "file", "url")


def document_of(snippet: "Snippet") -> str | None:
    """Return the file or address of a text that has no speaker."""
    names = () if snippet.speaker else map(snippet.metadata.get, _DOCUMENT_KEYS)
    return next((name for name in names if isinstance(name, str) and name.strip()), None)
