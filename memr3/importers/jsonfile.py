"""Finds the conversations in a JSON or JSONL file, and hands each to its format."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

from memr3.importers import limits, locomo, longmemeval, openai
from memr3.importers.dates import Clock
from memr3.importers.decoding import TextFile
from memr3.importers.jsonstream import WRAPPERS, records, too_deep
from memr3.importers.options import ImportLog, ImportOptions, NoChatError
from memr3.importers.reading import UNKNOWN, Reading, Record, first, is_list, label, titled
from memr3.importers.turns import SESSION_KEYS, TIME_KEYS
from memr3.messages import Message

_START = re.compile(r'[\s\[]*(\{\s*("|\}|$)|\]\s*$|$)')
_DATE_FIELD = re.compile(rf'"(?:{"|".join(TIME_KEYS)})"\s*:\s*"([^"]{{6,80}})"')
_TURN_LISTS = ("messages", "conversation", "history", "chat_history", "contents", "turns")
_TURN_LISTS += ("dialogue", "dialog", "chat", *WRAPPERS)  # type: ignore[assignment]

# Formats whose record is a whole conversation, then those whose record is one message.
_CONVERSATIONS = {"locomo": locomo, "longmemeval": longmemeval}
_MESSAGES = {"openai": openai}


def matches(head: str) -> bool:
    return _START.match(head) is not None


def read(file: TextFile, options: ImportOptions, log: ImportLog) -> Iterator[Message]:
    def scan() -> Iterator[str]:
        return (date for chunk in file.chunks() for date in _DATE_FIELD.findall(chunk))

    walk = _Walk(Reading(file.name, log, Clock(file.name, options, log, scan)))
    yield from walk.items(records(file, progress=True), {}, 0)
    if walk.strangers and not walk.recognised:
        raise NoChatError(
            f"{file.name} is JSON of no known chat format: it has {walk.stranger}. "
            'Convert it to a list of {"speaker", "text", "time"} objects.'
        )
    walk.reading.skip(UNKNOWN, walk.strangers)


def _kind(item: Any) -> str:
    if isinstance(item, dict):
        for name, module in _FORMATS:
            if module.matches(item):
                return name
    return ""


_FORMATS = [*_CONVERSATIONS.items(), *_MESSAGES.items()]


class _Walk:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.recognised = False
        self.strangers = 0
        self.stranger = ""  # a description of the first

    def items(self, items: Iterable[Any], parent: Record, depth: int) -> Iterator[Message]:
        """Read a list. The single messages in it form one conversation."""
        if depth > limits.MAX_NESTING:
            raise too_deep(self.reading.name)
        for single, group in groupby(self._known(items), lambda pair: pair[0] in _MESSAGES):
            if single:
                yield from self._conversation(group, parent)
                continue
            for kind, item in group:
                if kind:
                    yield from _CONVERSATIONS[kind].read(item, self.reading)
                elif isinstance(item, dict):
                    for inner in _inner_lists(item):
                        yield from self.items(inner, item, depth + 1)
                else:
                    yield from self.items(item, {}, depth + 1)

    def _known(self, items: Iterable[Any]) -> Iterator[tuple[str, Any]]:
        """Each item with its format, or with "" when it only holds others."""
        for item in items:
            if kind := _kind(item):
                self.recognised = True
                self.reading.log.found(kind)
            elif not (_inner_lists(item) if isinstance(item, dict) else is_list(item)):
                self.strangers += 1
                self.stranger = self.stranger or _describe(item)
                continue
            yield kind, item

    def _conversation(self, group: Iterator[tuple[str, Any]], parent: Record) -> Iterator[Message]:
        head = next(group)
        name = label(parent, *SESSION_KEYS, "id", "uuid")
        started = self.reading.clock.read(first(parent, *TIME_KEYS))
        title = titled(parent.get("title"))

        def messages() -> Iterator[Message]:
            for kind, item in chain([head], group):
                if m := _MESSAGES[kind].message(item, self.reading):
                    if name or started or title:
                        m = m._replace(
                            session=m.session or name,
                            time=m.time or started,
                            metadata=m.metadata or title,
                        )
                    yield m

        return self.reading.ids.assign(messages(), "chat", keep_sessions=head[0] == "messages")


def _inner_lists(record: Record) -> list[Iterable[Any]]:
    values = (record[key] for key in _TURN_LISTS if key in record)
    return [[v] if isinstance(v, dict) else v for v in values if isinstance(v, dict) or is_list(v)]


def _describe(item: Any) -> str:
    if isinstance(item, dict) and item:
        return "objects with the keys " + ", ".join(repr(key[:30]) for key in list(item)[:8])
    return "no objects with fields"
