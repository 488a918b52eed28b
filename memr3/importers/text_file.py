"""Bytes to text, in whichever encoding the file was saved."""

import codecs
import io
from collections.abc import Iterable, Iterator
from functools import cached_property

from charset_normalizer import from_bytes

from memr3.core.errors import InputError, OptionNeededError
from memr3.importers import limits
from memr3.importers.input_files import InputFile
from memr3.importers.options import ImportLog, ImportOptions, NoChatError

_CHAT_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".txt")
_SAMPLE_BYTES = 8_000_000
_MOST_CHAOS = 0.2  # the library's usual limit for text
# The likely ones. Given every code page, the library often takes cp1252 for a rarer one.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp950", "cp932"]
_ENCODINGS += ["euc_jp", "cp949", "koi8_r", "cp874", *(f"cp{n}" for n in range(1251, 1257))]


class TextFile:
    """An input file as text with `\\n` line ends. It can be read more than once."""

    def __init__(self, source: InputFile, options: ImportOptions, log: ImportLog) -> None:
        self.source, self.name, self.suffix = source, source.name, source.path.suffix.lower()
        self.options, self.log, self._start = options, log, log.bytes_read
        self.encoding = codecs.lookup(options.encoding or _detected_encoding(source)).name
        if not self.encoding.startswith("utf-8") and self.encoding not in log.encodings:
            log.encodings.append(self.encoding)
        if not (options.encoding or self.encoding.startswith("utf")):
            log.warn(
                f"{self.name} is not UTF-8 and was read as {self.encoding}. "
                "If letters look wrong, name its encoding with --encoding."
            )
        log.text_bytes += source.size
        limits.check_size(self.name, log.text_bytes)

    def chunks(self, *, progress: bool = False) -> Iterator[str]:
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(self.encoding)(), translate=True
        )
        done, line = 0, 1
        try:
            for chunk in self.source.chunks():
                text = decoder.decode(chunk)
                line += text.count("\n")
                yield text if done else text.lstrip("\ufeff")
                done += len(chunk)
                if progress:
                    self.log.bytes_read = self._start + min(done, self.source.size)
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].count(b"\n")
            problem = f"is truncated, or is not {self.encoding} text, at line {line:,}. Mend it"
            raise _unreadable(self.source, problem, midway=done > 0) from None

    @cached_property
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
    if sample.startswith(b"SQLite format 3\0"):
        raise NoChatError(
            f"{source.name} is not a text file, but a SQLite database. If it is a memr3 store, "
            "use: memr3 copy SOURCE TARGET"
        )
    end = len(sample)
    while len(sample) == _SAMPLE_BYTES and end and sample[end - 1] >= ord("0"):
        end -= 4  # a sample must not stop inside a character
    sample = sample[:end]
    if _is_utf8(sample):
        return "utf-8"
    matches = from_bytes(
        sample,
        threshold=3,
        cp_isolation=_ENCODINGS,
        enable_fallback=False,
        preemptive_behaviour=False,
    )
    best = matches.best()
    is_text = best and best.chaos <= _MOST_CHAOS and best.encoding.startswith("utf")
    if b"\0" in sample and not is_text and source.path.suffix.lower() not in _CHAT_SUFFIXES:
        raise NoChatError(f"{source.name} is not a text file. Give a chat export, or a zip of one.")
    if best is None or best.chaos > _MOST_CHAOS:
        raise _unreadable(
            source, "is not a text file, or its encoding is unclear. Save it as UTF-8"
        )
    tied = [match.encoding for match in matches if not best < match]
    if len(tied) > 1 and not best.multi_byte_usage:  # any bytes are valid in a code page
        raise _unreadable(source, f"could be in {' or '.join(tied)}. Save it as UTF-8", tied)
    return best.encoding


def _is_utf8(sample: bytes) -> bool:
    """Whether it is UTF-8, but for a few broken bytes. Reading it then names their line."""
    text = sample.decode(errors="replace")
    broken = text.count("\ufffd") - sample.count("\ufffd".encode())
    whole = len(text) - len(text.encode("ascii", "ignore")) - broken  # characters outside ASCII
    return broken <= max(1, whole) and sample.count(b"\0") * 100 <= len(sample)  # or it is UTF-16


def _unreadable(
    source: InputFile, problem: str, choices: Iterable[str] = (), *, midway: bool = False
) -> InputError:
    """The error for bytes that are not text. A chat fails the import; other files are left out."""
    message = f"{source.name} {problem}, or name its encoding with --encoding."
    if midway or source.path.suffix.lower() in _CHAT_SUFFIXES:
        return OptionNeededError(message, "encoding", choices=choices)
    return NoChatError(message)
