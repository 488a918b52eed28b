"""Finds the conversations in a JSON or JSONL file, and hands each to its format."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, groupby
from typing import Any

from memr3.errors import InputError
from memr3.importers import (
    chatgpt,
    claude,
    langchain,
    limits,
    locomo,
    longmemeval,
    native,
    openai,
    plain,
    sharegpt,
    slack,
    telegram,
)
from memr3.importers.dates import Clock
from memr3.importers.decoding import TextFile
from memr3.importers.jsonstream import HOLDERS, records, too_deep
from memr3.importers.options import ImportLog, ImportOptions, NoChatError
from memr3.importers.reading import UNKNOWN, Reading, Record, first, is_list, label, titled
from memr3.importers.turns import SESSION_KEYS, TIME_KEYS
from memr3.messages import Message

_START = re.compile(r'[\s\[]*(\{\s*("|\}|$)|\]\s*($|,)|$)')
_DATE_FIELD = re.compile(rf'"(?:{"|".join(TIME_KEYS)})"\s*:\s*"([^"]{{6,80}})"')

# A record of these formats stands alone.
_WHOLE = {
    "memr3": native,
    "chatgpt": chatgpt,
    "claude": claude,
    "locomo": locomo,
    "longmemeval": longmemeval,
}
# A record of these is one message, and a run of them is a conversation.
_MESSENGERS = {"telegram": telegram, "slack": slack}
_TURNS = {"langchain": langchain, "openai": openai, "sharegpt": sharegpt, "messages": plain}
# In the order tried, each with keys of which its records have at least one.
_SIGNS = {
    "memr3": {"memr3"},
    "chatgpt": {"mapping"},
    "claude": {"chat_messages"},
    "locomo": {"conversation"},
    "longmemeval": {"haystack_sessions"},
    "langchain": {"type", "lc"},
    "openai": {"role", "type"},
    "sharegpt": {"value"},
    "telegram": {"date", "date_unixtime"},
    "slack": {"ts"},
    "messages": {"text", "content", "message", "utterance"},
}
_MODULES = _WHOLE | _MESSENGERS | _TURNS


def matches(head: str) -> bool:
    return _START.match(head) is not None


def reading_of(file: TextFile, options: ImportOptions, log: ImportLog) -> Reading:
    def scan() -> Iterator[str]:
        tail = ""  # a field may span two chunks
        for chunk in file.chunks():
            *parts, tail = _DATE_FIELD.split(tail[-200:] + chunk)
            yield from (date.replace("\\/", "/") for date in parts[1::2])

    return Reading(file.name, log, Clock(file.name, options, log, scan))


def read(file: TextFile, reading: Reading) -> Iterator[Message]:
    walk = _Walk(reading)
    try:
        yield from walk.items(records(file, progress=True), {}, 0)
    except InputError as error:
        if walk.strangers and not walk.recognised:  # it was no chat before it broke
            raise NoChatError(str(error)) from None
        raise
    if walk.strangers and not walk.recognised:
        raise NoChatError(
            f"{file.name} is JSON of no known chat format: it has {walk.stranger}. "
            'Convert it to a list of {"speaker", "text", "time"} objects.'
        )
    reading.skip(UNKNOWN, walk.strangers)


def objects(file: TextFile) -> Iterator[Record]:
    """The objects of a file that is a flat list."""
    for value in records(file):
        yield from (v for v in (value if is_list(value) else [value]) if isinstance(v, dict))


def _format(item: Any) -> str:
    if isinstance(item, dict):
        for name in _candidates(tuple(item)):
            if _MODULES[name].matches(item):
                return name
    return ""


@lru_cache(maxsize=64)
def _candidates(keys: tuple[str, ...]) -> list[str]:
    return [name for name, signs in _SIGNS.items() if not signs.isdisjoint(keys)]


def _family(pair: tuple[str, Any]) -> str:
    """One list may mix the shapes of chatbot turns."""
    return "turns" if pair[0] in _TURNS else pair[0]


class _Walk:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.recognised = False
        self.strangers = 0
        self.stranger = ""  # a description of the first
        self._owners: dict[str, str] = {}  # an id given in the file -> the first session to use it

    def items(self, items: Iterable[Any], parent: Record, depth: int) -> Iterator[Message]:
        if depth > limits.MAX_NESTING:
            raise too_deep(self.reading.name)
        for family, group in groupby(self._known(items), _family):
            if family == "turns":
                yield from self._conversation(group, parent)
            elif family in _MESSENGERS:
                run = (item for _, item in group)
                yield from _MESSENGERS[family].conversation(run, parent, self.reading)
            elif family:
                for _, item in group:
                    yield from _WHOLE[family].read(item, self.reading)
            else:
                for _, item in group:
                    for inner in _inner_lists(item):
                        owner = item if isinstance(item, dict) else {}
                        yield from self.items(inner, owner, depth + 1)

    def _known(self, items: Iterable[Any]) -> Iterator[tuple[str, Any]]:
        """Each item with its format, or with "" when it only holds others."""
        for item in items:
            name, original = _format(item), item
            if not name and isinstance(item, dict) and not "".join(item).islower():
                item = {key.lower(): value for key, value in item.items()} | item  # as .NET writes
                name = _format(item)
            if name:
                self.recognised = True
                self.reading.log.found(name)
            elif not _inner_lists(item):
                self.strangers += 1
                self.stranger = self.stranger or _describe(original)
                continue
            yield name, item

    def _conversation(self, group: Iterator[tuple[str, Any]], parent: Record) -> Iterator[Message]:
        head = next(group)
        name, title = label(parent, *SESSION_KEYS, "id", "uuid"), titled(parent.get("title"))
        # Not `created_at`: a chat may go on for months after it was opened.
        time = self.reading.clock.read(first(parent, "timestamp", "time", "date"))

        def messages() -> Iterator[Message]:
            for format_name, item in chain([head], group):
                if m := _TURNS[format_name].message(item, self.reading):
                    yield Message(
                        m.text,
                        m.id and self._distinct(m.id, m.session or name, name is not None),
                        m.speaker,
                        m.time or time,
                        m.session or name,
                        title | m.metadata if title and m.metadata else m.metadata or title,
                    )

        return self.reading.ids.assign(messages(), "chat", keep_sessions=head[0] == "messages")

    def _distinct(self, given: str, session: str | None, is_nested: bool) -> str:
        """Many tools number the messages of each conversation from the start."""
        if session is None:
            return given
        is_local = is_nested and given.isdigit() and len(given) < 7
        if is_local or self._owners.setdefault(given, session) != session:
            return f"{session}/{given}"
        return given


def _inner_lists(item: Any) -> list[Iterable[Any]]:
    if not isinstance(item, dict):
        return [item] if is_list(item) else []
    values = [value for key, value in item.items() if key in HOLDERS]
    return [[v] if isinstance(v, dict) else v for v in values if isinstance(v, dict) or is_list(v)]


def _describe(item: Any) -> str:
    if isinstance(item, dict) and item:
        return "objects with the keys " + ", ".join(repr(key[:30]) for key in list(item)[:8])
    return "no objects with fields"
