"""The context that each format's reader is given, and getters for JSON fields of unknown type."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from memr3.importers import limits, reasons
from memr3.importers.dates import TimeParser
from memr3.importers.ids import IdMaker
from memr3.importers.options import ImportLog

JsonObject = dict[str, Any]


@dataclass
class FileContext:
    """The state of reading one file."""

    name: str
    source_path: str  # within its folder or archive
    log: ImportLog
    times: TimeParser
    ids: IdMaker = field(default_factory=IdMaker)

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.log.skipped[reason] += count

    def objects(self, items: Any) -> Iterator[JsonObject]:
        """The objects in a list. Anything else in it is counted as skipped."""
        for item in as_list(items):
            if isinstance(item, dict):
                yield item
            else:
                self.skip(reasons.UNKNOWN)

    def metadata(self, value: Any) -> JsonObject | None:
        """Return `value` if it is a JSON object with fields. Raise if it is too deep to store."""
        if not (value and isinstance(value, dict)):
            return None
        level: list[Any] = [value]
        for _ in range(limits.MAX_NESTING):
            members = (item.values() if isinstance(item, dict) else item for item in level)
            level = [m for m in chain.from_iterable(members) if isinstance(m, dict | list)]
            if not level:
                return value
        raise limits.too_deep(self.name)


def as_dict(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}


def is_list(value: Any) -> bool:
    return isinstance(value, list | Iterator)


def as_list(value: Any) -> Iterable[Any]:
    return value if is_list(value) else ()


def dicts(value: Any) -> list[JsonObject]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def label(record: JsonObject, *keys: str) -> str | None:
    """The first of these fields that holds a name or a number."""
    for key in keys:
        value = record.get(key)
        if type(value) is float and value.is_integer():  # as pandas writes ids
            value = int(value)
        if type(value) in (str, int) and (name := str(value).strip()):
            return name
    return None


def first(record: JsonObject, *keys: str) -> Any:
    for key in keys:
        if key in record and (value := record[key]) is not None:
            return value
    return None
