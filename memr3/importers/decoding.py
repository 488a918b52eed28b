"""Bytes to text, in whichever encoding the file was saved."""

import codecs
import io
import re
from collections.abc import Iterator

from memr3.errors import InputError
from memr3.importers import charsets, limits
from memr3.importers.options import ImportLog, ImportOptions, NoChatError
from memr3.importers.sources import Source

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_BINARY = (b"%PDF", b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"SQLite format")


class TextFile:
    """A source as text with `\\n` line ends. It can be read more than once."""

    def __init__(self, source: Source, options: ImportOptions, log: ImportLog) -> None:
        self.source, self.name, self._log = source, source.name, log
        self._start = log.bytes_read
        head = source.head()
        self._encoding = _wide_encoding(head)
        self._errors = "strict"
        if head.startswith(_BINARY) or (not self._encoding and _is_binary(head)):
            raise NoChatError(
                f"{self.name} is not a text file. Export the chat as JSON, CSV or plain text."
            )
        if options.encoding and not head.startswith(tuple(mark for mark, _ in _MARKS)):
            self._encoding = options.encoding
        self._encoding = self._encoding or self._narrow_encoding()

    def _narrow_encoding(self) -> str:
        sample = _first_chunk_that_is_not_utf8(self.source)
        if sample is None:
            return "utf-8"
        self._errors = "replace"
        text = sample.decode("utf-8", "replace")
        bad = text.count("\ufffd")
        good = len(text) - len(text.encode("ascii", "ignore")) - bad
        if good > 2 * bad or sample.startswith(codecs.BOM_UTF8):
            self._log.warn(f"{self.name} has bytes that are not UTF-8. They were read as \ufffd.")
            return "utf-8"
        encoding = charsets.guess(sample)
        self._log.warn(
            f"{self.name} is not UTF-8 and was read as {encoding}. "
            "If letters look wrong, name its encoding with --encoding."
        )
        return encoding

    def chunks(self, *, progress: bool = False) -> Iterator[str]:
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(self._encoding)(self._errors), translate=True
        )
        done = 0
        try:
            for chunk in self.source.chunks():
                text = decoder.decode(chunk)
                yield text if done else text.lstrip("\ufeff")
                done += len(chunk)
                if progress:
                    self._log.bytes_read = self._start + min(done, self.source.size)
            yield decoder.decode(b"", final=True)
        except UnicodeError:
            raise InputError(
                f"{self.name} is truncated, or is not {self._encoding} text. "
                "Export it again, or name its encoding with --encoding."
            ) from None

    def head(self) -> str:
        """The first 64,000 characters or so. Empty when the file is all white space."""
        for chunk in self.chunks():
            if chunk and not chunk.isspace():
                return chunk[: 1 << 16] if chunk[: 1 << 16].strip() else chunk.lstrip()[: 1 << 16]
        return ""

    def lines(self, *, progress: bool = False) -> Iterator[str]:
        """Split on `\\n` only: other line separators are part of a message."""
        parts: list[str] = []
        for chunk in self.chunks(progress=progress):
            *lines, rest = chunk.split("\n")
            if lines:
                lines[0] = "".join(parts) + lines[0]
                parts.clear()
                yield from lines
            parts.append(rest)
            if sum(map(len, parts)) > limits.MAX_RECORD_CHARS:
                raise too_long(self.name, "line")
        if last := "".join(parts):
            yield last


def too_long(name: str, what: str) -> InputError:
    return InputError(
        f"{name} has a {what} past the limit of {limits.MAX_RECORD_CHARS:,} characters. Split it."
    )


def _wide_encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) / 16, 8 * min(even, odd)):  # UTF-16 with no mark
        encoding = "utf-16-be" if even > odd else "utf-16-le"
        text = head.decode(encoding, "replace")
        if text.count("\ufffd") <= 1 and not _CONTROL.search(text.encode()):
            return encoding
    return ""


def _is_binary(head: bytes) -> bool:
    return len(_CONTROL.findall(head)) > max(2, len(head) / 50)


def _first_chunk_that_is_not_utf8(source: Source) -> bytes | None:
    """The whole file is checked, because a legacy file can be plain ASCII for a long way."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    chunk = b""
    try:
        for chunk in source.chunks():
            decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return chunk
    return None
