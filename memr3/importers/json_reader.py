"""Finds the conversations in a JSON or JSONL file, and hands each to its format."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import groupby, islice
from typing import Any

from memr3.core.errors import InputError
from memr3.core.messages import Message
from memr3.importers import limits, reasons
from memr3.importers.context import FileContext, JsonFormat
from memr3.importers.dates import TIME_KEYS
from memr3.importers.formats import agent_logs, benchmarks, chatbots, slack
from memr3.importers.formats.messengers import DISCORD, MESSENGER, TELEGRAM
from memr3.importers.formats.turn_lists import EXPORT, PLAIN, TURNS, TurnFormat, conversation
from memr3.importers.json_values import HOLDERS, objects, values
from memr3.importers.options import NoChatError
from memr3.importers.records import JsonObject, as_dict, is_list
from memr3.importers.text_file import TextFile

_Format = JsonFormat | TurnFormat

_START = re.compile(r'[\s\[]*(\{\s*("|\}|$)|\]\s*($|,)|$)')
_DATE_FIELD = re.compile(rf'"(?:{"|".join(TIME_KEYS)})"\s*:\s*"([^"]{{6,80}})"', re.I)
# In the order in which they are tried. A record that fits two would get other ids in another order.
_FORMATS: list[_Format] = [EXPORT, *chatbots.FORMATS, *benchmarks.FORMATS, *TURNS, TELEGRAM]
_FORMATS += [slack.FORMAT, PLAIN, MESSENGER, DISCORD, chatbots.GEMINI]


def matches(head: str) -> bool:
    return _START.match(head) is not None


def read(file: TextFile) -> Iterator[Message]:
    context = FileContext(file, partial(_written_dates, file))
    walk = _JsonWalk(context)
    try:
        if agent := _logging_agent(file):
            file.log.found(agent)
            yield from agent_logs.read(agent, objects(file), context)
        else:
            yield from walk.items(values(file, progress=True), {}, 0)
    except RecursionError:  # in a message's blocks
        raise limits.too_deep(file.name) from None
    except InputError as error:
        if walk.unknown_count and not walk.recognised:  # it was no chat before it broke
            raise NoChatError(str(error)) from None
        raise
    if walk.unknown_count and not walk.recognised:
        keys = ", ".join(repr(key[:30]) for key in islice(walk.first_unknown, 8))
        found = f"objects with the keys {keys}" if keys else "no objects with fields"
        raise NoChatError(
            f"{file.name} is JSON of no known chat format: it has {found}. "
            'Convert it to a list of {"speaker", "text", "time"} objects.'
        )
    context.skip(reasons.UNKNOWN, walk.unknown_count)


def read_log(file: TextFile) -> Iterator[Message]:
    """Like `read`, but a file that is not a coding agent's log has no messages."""
    return read(file) if _logging_agent(file) else iter(())


def _written_dates(file: TextFile) -> Iterator[str]:
    tail = ""  # a field may span two chunks
    for chunk in file.chunks():
        *parts, tail = _DATE_FIELD.split(tail[-200:] + chunk)
        yield from (date.replace("\\/", "/") for date in parts[1::2])


def _logging_agent(file: TextFile) -> str | None:
    """Return the coding agent whose log this is, if any. A log opens with bookkeeping."""
    if agent_logs.SIGN.search(file.head):
        with suppress(InputError):
            return next(filter(None, map(agent_logs.agent_of, islice(objects(file), 100))), None)
    return None


def _format_of(item: Any) -> _Format | None:
    for one in _candidates(tuple(item)) if isinstance(item, dict) else ():
        if one.matches(item):
            return one
    return None


@lru_cache(maxsize=64)
def _candidates(keys: tuple[str, ...]) -> list[_Format]:
    return [one for one in _FORMATS if not one.keys.isdisjoint(keys)]


class _JsonWalk:
    def __init__(self, context: FileContext) -> None:
        self.context = context
        self.recognised = False
        self.unknown_count = 0
        self.first_unknown: JsonObject = {}

    def items(self, items: Iterable[Any], holder: JsonObject, depth: int) -> Iterator[Message]:
        if depth > limits.MAX_NESTING:
            raise limits.too_deep(self.context.file.name)
        # One conversation may mix the formats of turns.
        runs = groupby(self._known(items), lambda pair: type(pair[0]) is TurnFormat or pair[0])
        for kind, run in runs:
            if isinstance(kind, JsonFormat):
                yield from kind.read((item for _, item in run), holder, self.context)
            elif kind:
                yield from conversation(run, holder, self.context)
            else:
                for _, item in run:
                    for inner in _inner_lists(item):
                        yield from self.items(inner, as_dict(item), depth + 1)

    def _known(self, items: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        """Yield each item with its format, or with None when it only holds others."""
        for item in items:
            found, original = _format_of(item), item
            if not found and isinstance(item, dict) and not "".join(item).islower():
                item = {key.lower(): value for key, value in item.items()} | item  # as .NET writes
                found = _format_of(item)
            if found:
                self.recognised = True
                self.context.log.found(found.name)
            elif not _inner_lists(item):
                chatbots.refuse_manifest(item, self.context.file.name)
                self.unknown_count += 1
                self.first_unknown = self.first_unknown or as_dict(original)
                continue
            yield found, item


def _inner_lists(item: Any) -> list[Iterable[Any]]:
    if not isinstance(item, dict):
        return [item] if is_list(item) else []
    held = [value for key, value in item.items() if key in HOLDERS]
    return [[v] if isinstance(v, dict) else v for v in held if isinstance(v, dict) or is_list(v)]
