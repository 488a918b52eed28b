"""Getters for JSON fields, any of which may hold a value of the wrong type."""

from collections.abc import Iterable, Iterator
from typing import Any

JsonObject = dict[str, Any]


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
    """Return the first of these fields that holds a name or a number."""
    for key in keys:
        if (value := record.get(key)) is None:
            continue
        if type(value) is str and (name := value.strip()):
            return name
        if type(value) is float and value.is_integer():  # as pandas writes ids
            value = int(value)
        if type(value) is int:
            return str(value)
    return None


def first(record: JsonObject, *keys: str) -> Any:
    """Return the first of these fields that is not null."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None
