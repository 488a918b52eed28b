"""JSON and JSONL of any size, one record at a time.

The standard decoder does the parsing. This walks only the outer lists and objects, so that no
more than one conversation is in memory.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from memr3.errors import InputError
from memr3.importers import limits
from memr3.importers.decoding import TextFile, too_long

# Fields that hold messages, conversations, or something that holds those.
HOLDERS = frozenset(
    {"messages", "conversations", "conversation", "chats", "left_chats", "chat", "list", "data"}
    | {"items", "threads", "sessions", "history", "chat_history", "contents", "turns", "dialogue"}
)
_WHOLE_CHARS = 8_000_000  # a longer value is walked instead of decoded
_TAIL = 16  # a number, word or escape this near the buffer's end may be cut
_SPACE = re.compile(r"[ \t\n\r\ufeff]*")
_TOO_LONG = object()
_decode = json.JSONDecoder(strict=False, parse_constant=lambda _: None).raw_decode


def records(file: TextFile, *, progress: bool = False) -> Iterator[Any]:
    """Each top-level value. A very long list comes as an iterator, to be used before the next."""
    cursor = _Cursor(file.name, file.chunks(progress=progress))
    while first := cursor.peek():
        if first == "[":
            items = cursor.items(0)
            yield items
            _drain(items)
        else:
            yield from cursor.pieces(0)


def _drain(items: Iterator[Any]) -> None:
    for _ in items:
        pass


class _Cursor:
    def __init__(self, name: str, chunks: Iterator[str]) -> None:
        self._name, self._chunks = name, chunks
        self._text, self._at, self._ended = "", 0, False
        self._chars_before = self._lines_before = 0

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        if (mark := self._text[self._at : self._at + 1]) not in " \t\n\r\ufeff":
            return mark
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._read_more()

    def items(self, depth: int) -> Iterator[Any]:
        for _ in self._members("]"):
            yield from self.pieces(depth + 1)

    def pieces(self, depth: int) -> Iterator[Any]:
        """The next value: whole when it is short, and else in parts that mean the same."""
        if depth > limits.MAX_NESTING:
            raise too_deep(self._name)
        value = self._value(_WHOLE_CHARS)
        if value is not _TOO_LONG:
            yield value
        elif self.peek() == "[":
            items = self.items(depth)
            yield items
            _drain(items)
        elif self.peek() == "{":
            yield from self._long_object(depth)
        else:
            yield self._whole_value()

    def _long_object(self, depth: int) -> Iterator[dict[str, Any]]:
        fields: dict[str, Any] = {}
        streamed, start = False, self._place()
        for _ in self._members("}"):
            if self._place() - start > limits.MAX_RECORD_CHARS:
                raise too_long(self._name, "JSON object")
            if self.peek() != '"':
                raise self._invalid("Expecting a name in double quotes", self._at)
            key = self._whole_value()
            self._take(":")
            if key not in HOLDERS or key == "conversation":  # LoCoMo names its user after it
                fields[key] = self._whole_value()
            elif (value := self._value(_WHOLE_CHARS)) is not _TOO_LONG:
                fields[key] = value
            else:
                if HOLDERS & fields.keys():  # the short ones came first
                    yield fields
                    fields = {name: fields[name] for name in fields if name not in HOLDERS}
                for piece in self.pieces(depth + 1):
                    yield {**fields, key: piece}
                streamed, start = True, self._place()
        if not streamed or HOLDERS & fields.keys():
            yield fields

    def _members(self, closer: str) -> Iterator[None]:
        """Stop before each member of the list or object that starts here."""
        self._at += 1
        while self.peek() != closer:
            yield None
            if self.peek() != closer:
                self._take(",")
        self._at += 1

    def _place(self) -> int:
        return self._chars_before + self._at

    def _take(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._invalid(f"Expecting {mark!r}", self._at)
        self._at += 1

    def _whole_value(self) -> Any:
        value = self._value(limits.MAX_RECORD_CHARS)
        if value is _TOO_LONG:
            raise too_long(self._name, "JSON value")
        return value

    def _value(self, longest: int) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _TAIL
                if self._ended or not cut:
                    at = len(self._text) if error.msg.startswith("Unterminated") else error.pos
                    raise self._invalid(error.msg, at) from None
            except RecursionError:
                raise too_deep(self._name) from None
            except ValueError:
                raise self._invalid("A number is too long", self._at) from None
            else:
                if self._ended or end <= len(self._text) - _TAIL:
                    self._at = end
                    return value
            if len(self._text) - self._at > longest:
                return _TOO_LONG
            self._read_more()

    def _read_more(self) -> None:
        """At least double what is unread, so that retrying a long value takes linear time."""
        self._lines_before += self._text.count("\n", 0, self._at)
        self._chars_before += self._at
        parts = [self._text[self._at :]]
        wanted = min(len(parts[0]), limits.MAX_RECORD_CHARS - len(parts[0]))
        for chunk in self._chunks:
            parts.append(chunk)
            wanted -= len(chunk)
            if wanted < 0:
                break
        else:
            self._ended = True
        self._text, self._at = "".join(parts), 0

    def _invalid(self, problem: str, at: int) -> InputError:
        line = self._lines_before + self._text.count("\n", 0, at) + 1
        if self._ended and re.fullmatch(r"[\w\\.+-]{0,6}\s*", self._text[at:]):
            return InputError(
                f"{self._name} is truncated: its JSON breaks off at line {line}. "
                "Download or export it again."
            )
        return InputError(
            f"{self._name} is not valid JSON at line {line} ({problem.removesuffix(' at')}). "
            "Mend that line or export it again."
        )


def too_deep(name: str) -> InputError:
    return InputError(f"{name} nests past the limit of {limits.MAX_NESTING} levels. Flatten it.")
