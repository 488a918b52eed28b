"""Token counts: cl100k if its vocabulary is on disk, else an estimate. Nothing is downloaded."""

import hashlib
import os
import re
import string
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from memr3.core.types import Snippet

SESSION_LINE_TOKENS = 14  # the date line that heads a session's turns

_URL = "https://openaipublic.blob.core.windows.net/encodings/cl100k_base.tiktoken"
_SHA256 = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"

# Pieces that cl100k mostly keeps whole. On English chat and articles they total within 1% of it.
_PIECE = re.compile(
    r"[A-Z]{2,3}|[A-Z][a-z]{0,5}|[a-z]{1,11}|\d{1,3}| (?=\d)|'[a-z]{1,2}"
    r"|[!-/:-@\[-`{-~]{1,3}\n*|\n+|[\u0370-\u052f]{1,2}|\S"
)
_WIDE = re.compile(r"[\u2e80-\ud7ff]")
_EMOJI = re.compile(r"[\U00010000-\U0010ffff]")
_MARGIN = 1.02  # an estimate should err towards staying inside a budget
# A text's shape has one byte for each kind of ASCII character: that of "It's 42!" is "Aa'a 00.".
_SIGNS = string.punctuation.replace("'", "")
_SHAPE = bytes.maketrans(
    f"{string.ascii_letters}{string.digits}{_SIGNS}".encode(),
    b"a" * 26 + b"A" * 26 + b"0" * 10 + b"." * len(_SIGNS),
)
_MOST_SHAPES, _LONGEST_SHAPE = 20_000, 40


class _Pieces(dict[bytes, int]):
    """The pieces of a word after a space, by its shape. One that shows letters is not kept."""

    def __missing__(self, shape: bytes) -> int:
        count = len(_PIECE.findall(f" {shape.decode(errors='surrogatepass')}"))
        if len(shape) <= _LONGEST_SHAPE and shape.isascii() and len(self) < _MOST_SHAPES:
            self[shape] = count
        return count


_pieces_of = _Pieces().__getitem__


def estimate_tokens(text: str) -> int:
    """Estimate cl100k's count. It is the same on every machine, so what is stored may use it."""
    pieces: float
    shape = text.encode(errors="surrogatepass").translate(_SHAPE)
    if len(shape) > 1.1 * len(text):  # few of its words are ASCII
        pieces = len(_PIECE.findall(text))
    else:  # no space is in front of the first word, and one counts in front of a digit
        pieces = sum(map(_pieces_of, shape.split(b" "))) - text[:1].isdecimal()
    if not text.isascii():
        pieces += 0.25 * len(_WIDE.findall(text)) + 2 * len(_EMOJI.findall(text))
    return round(pieces * _MARGIN)


def count_tokens(text: str) -> int:
    return _counter()(text)


def counts_are_exact() -> bool:
    return _counter() is not estimate_tokens


def snippet_tokens(snippet: Snippet, sessions_shown: set[str | None]) -> int:
    """What one more snippet costs, given the sessions whose date line is already paid for."""
    line = f"{snippet.speaker}: {snippet.text}\n" if snippet.speaker else f"{snippet.text}\n"
    opens_session = snippet.session is not None and snippet.session not in sessions_shown
    return count_tokens(line) + SESSION_LINE_TOKENS * opens_session


@cache
def _counter() -> Callable[[str], int]:
    """Return the counting function. It is chosen at the first count, for the whole process."""
    if not _vocabulary_on_disk():
        return estimate_tokens
    import tiktoken

    encode = tiktoken.get_encoding("cl100k_base").encode_ordinary
    return lambda text: len(encode(text))


def _vocabulary_on_disk() -> bool:
    """Look where tiktoken would. It downloads, with no timeout, if the file is absent or bad."""
    default = str(Path(tempfile.gettempdir(), "data-gym-cache"))
    folder = os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR", default))
    try:
        data = Path(folder, hashlib.sha1(_URL.encode()).hexdigest()).read_bytes()
    except OSError:
        return False
    return bool(folder) and hashlib.sha256(data).hexdigest() == _SHA256
