"""Bytes to text, in whichever encoding the file was saved."""

import codecs
import io
from collections.abc import Iterator

from charset_normalizer import from_bytes

from memr3.errors import InputError
from memr3.importers import limits
from memr3.importers.input_files import InputFile
from memr3.importers.options import ImportLog, ImportOptions, NoChatError

_SAMPLE_BYTES = 8_000_000
_MOST_CHAOS = 0.2  # the library's usual limit for text
# The likely ones. Given every code page, the library often takes cp1252 for a rarer one.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp950", "cp932"]
_ENCODINGS += ["euc_jp", "cp949", "koi8_r", "cp874", *(f"cp{n}" for n in range(1251, 1257))]


class TextFile:
    """An input file as text with `\\n` line ends. It can be read more than once."""

    def __init__(self, source: InputFile, options: ImportOptions, log: ImportLog) -> None:
        self.source, self.name, self._log = source, source.name, log
        self._start = log.bytes_read
        self.encoding = codecs.lookup(options.encoding or _detected_encoding(source)).name

    def chunks(self, *, progress: bool = False) -> Iterator[str]:
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(self.encoding)(), translate=True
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
            problem = f"{self.name} is truncated, or is not {self.encoding} text."
            raise _unreadable(self.source, problem, midway=done > 0) from None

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
                raise limits.too_long(self.name, "line")
        if last := "".join(parts):
            yield last


def _detected_encoding(source: InputFile) -> str:
    sample = source.head(_SAMPLE_BYTES)
    end = len(sample)
    while len(sample) == _SAMPLE_BYTES and end and sample[end - 1] >= ord("0"):
        end -= 4  # a sample must not stop inside a character
    # The library ranks by tidiness, and can put mojibake above a chat's emoji and direction marks.
    matches = from_bytes(
        sample[:end],
        threshold=3,
        cp_isolation=_ENCODINGS,
        enable_fallback=False,
        preemptive_behaviour=False,
    )
    match = next((m for m in matches if m.encoding == "utf_8"), matches.best())
    if match is None or (match.encoding != "utf_8" and match.chaos > _MOST_CHAOS):
        raise _unreadable(source, f"{source.name} is not a text file, or its encoding is unclear.")
    return match.encoding


def _unreadable(source: InputFile, problem: str, *, midway: bool = False) -> InputError:
    """The error for bytes that are not text. A chat fails the import; other files are left out."""
    is_chat = midway or source.path.suffix.lower() in (".json", ".jsonl", ".csv", ".tsv")
    return (InputError if is_chat else NoChatError)(
        f"{problem} Export the chat again as JSON, CSV or plain text, "
        "or name its encoding with --encoding."
    )
