"""The values in JSON and JSON Lines of any size.

The standard decoder reads short files and JSON Lines, since it names the line of a mistake and
accepts NaN and raw line breaks. ijson streams the rest, one conversation at a time.
"""

import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any

import ijson

from memr3.core.errors import InputError
from memr3.importers import limits
from memr3.importers.records import JsonObject, is_list
from memr3.importers.text_file import TextFile

# Fields that hold messages, conversations, or something that holds those.
HOLDERS = frozenset(
    {"messages", "conversations", "conversation", "chats", "left_chats", "chat", "list", "data"}
    | {"items", "threads", "sessions", "history", "chat_history", "contents", "turns", "dialogue"}
)
_WHOLE_CHARS = 8_000_000  # a longer file or list is streamed
_VALUE_START = re.compile(r"[^ \t\n\r\ufeff]")
_ESCAPE = re.compile(r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))", re.I)  # 1: half a pair
_STARTS, _ENDS = {"start_map": dict, "start_array": list}, {"end_map", "end_array"}
_decode = json.JSONDecoder(strict=False, parse_constant=lambda _: None).raw_decode


def values(file: TextFile, *, progress: bool = False) -> Iterator[Any]:
    """Each top-level value. A very long list comes as an iterator, to be used before the next."""
    start = ""
    for chunk in file.chunks():
        if len(start := start + chunk) > _WHOLE_CHARS:
            break
    else:
        yield from _decoded(file.name, start, 0)
        return
    is_lines = bool(re.match(r"\s*[\[{].*[\]}][ \t]*\n\s*[\[{]", start))
    del start  # this generator lives as long as the import
    if is_lines:
        for number, line in enumerate(file.lines(progress=progress)):
            yield from _decoded(file.name, line, number)
    else:
        yield from _JsonStream(file, progress).items(0)


def objects(file: TextFile) -> Iterator[JsonObject]:
    """Yield the objects of a file that is a flat list."""
    for value in values(file):
        yield from (v for v in (value if is_list(value) else [value]) if isinstance(v, dict))


def _decoded(name: str, text: str, lines_before: int) -> Iterator[Any]:
    at = 0
    while start := _VALUE_START.search(text, at):
        try:
            value, at = _decode(text, start.start())
        except json.JSONDecodeError as error:
            is_cut = "Unterminated" in error.msg or re.fullmatch(
                r"[\w\\.+-]{0,6}\s*", text[error.pos :]
            )
            place = f"at line {lines_before + error.lineno}"
            raise _invalid(name, place, "" if is_cut else error.msg.removesuffix(" at")) from None
        except RecursionError:
            raise limits.too_deep(name) from None
        except ValueError:
            raise InputError(f"{name} has a number that is too long. Mend it.") from None
        yield value


def _invalid(name: str, place: str, problem: str) -> InputError:
    if problem:
        return InputError(
            f"{name} is not valid JSON {place} ({problem}). Mend it there or export it again."
        )
    return InputError(
        f"{name} is truncated: its JSON breaks off {place}. Download or export it again."
    )


class _JsonStream:
    """Builds values from ijson's events. Long lists under HOLDERS stay iterators."""

    def __init__(self, file: TextFile, progress: bool) -> None:
        self._name, self._chars_read = file.name, 0
        self._events = self._parse(file.chunks(progress=progress))

    def _parse(self, chunks: Iterator[str]) -> Iterator[tuple[str, Any]]:
        stream = ijson.from_iter(filter(None, self._utf8(chunks)))
        try:
            yield from ijson.basic_parse(stream, multiple_values=True, use_float=True)
        except ijson.JSONError as error:
            problem, _, rest = str(error).partition("\n")
            near = rest.partition("\n")[0].strip()
            if "premature EOF" in problem or not near:
                raise _invalid(self._name, "at its end", "") from None
            raise _invalid(self._name, f"near {near!r}", problem) from None

    def _utf8(self, chunks: Iterator[str]) -> Iterator[bytes]:
        """The text with U+FFFD for each half of a surrogate pair, which ijson misreads."""
        rest = ""
        for chunk in chunks:
            text, quote, rest = (rest + chunk).rpartition('"')  # so that no escape is split
            if len(rest) > limits.MAX_RECORD_CHARS:
                raise limits.too_long(self._name, "JSON value")
            self._chars_read += len(text)
            yield _ESCAPE.sub(lambda m: "\ufffd" if m[1] else m[0], text + quote).encode()
        yield rest.encode()

    def items(self, depth: int) -> Iterator[Any]:
        for event, value in self._events:
            if event == "end_array":
                return
            yield from self._pieces(event, value, depth + 1)

    def _pieces(self, event: str, value: Any, depth: int) -> Iterator[Any]:
        """The value that starts here. An object is repeated for each of its long lists."""
        if depth > limits.MAX_NESTING:
            raise limits.too_deep(self._name)
        if event == "start_map":
            yield from self._object(depth)
        elif event == "start_array":
            start, items, seen = self._chars_read, self.items(depth), []
            for item in items:
                seen.append(item)
                if depth == 1 or self._chars_read - start > _WHOLE_CHARS:
                    yield chain(seen, items)
                    deque(items, maxlen=0)  # whatever the reader left
                    return
            yield seen
        else:
            yield value

    def _object(self, depth: int) -> Iterator[dict[str, Any]]:
        fields: dict[str, Any] = {}
        streamed = False
        for event, key in self._events:
            if event == "end_map":
                break
            start = self._chars_read
            if key not in HOLDERS or key == "conversation":  # LoCoMo names its user after it
                fields[key] = self._whole_value()
                continue
            for piece in self._pieces(*next(self._events), depth + 1):
                if self._chars_read - start <= _WHOLE_CHARS:
                    fields[key] = piece
                    continue
                if HOLDERS & fields.keys():  # the short ones came first
                    yield fields
                    fields = {name: fields[name] for name in fields if name not in HOLDERS}
                yield {**fields, key: piece}
                streamed = True
        if not streamed or HOLDERS & fields.keys():
            yield fields

    def _whole_value(self) -> Any:
        """Like `ijson.ObjectBuilder`, with no call for each event."""
        last, key = self._chars_read + limits.MAX_RECORD_CHARS, None
        around: list[Any] = []  # the open values that hold `inside`
        inside: Any = []
        for event, value in self._events:
            if event == "map_key":
                key = value
                continue
            if event in _ENDS:
                inside = around.pop()
            else:
                if kind := _STARTS.get(event):
                    value = kind()
                if type(inside) is dict:
                    inside[key] = value
                else:
                    inside.append(value)
                if kind:
                    around.append(inside)
                    inside = value
            if self._chars_read > last:
                raise limits.too_long(self._name, "JSON value")
            if not around:
                break
        return inside[0]
