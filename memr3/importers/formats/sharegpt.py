"""ShareGPT: turns with `from` and `value`."""

from memr3.importers.records import FileContext, JsonObject
from memr3.importers.turns import turn
from memr3.messages import Message

KEYS = {"value"}


def matches(record: JsonObject) -> bool:
    return "value" in record and isinstance(record.get("from"), str)


def message(record: JsonObject, context: FileContext) -> Message | None:
    return turn(record["from"], record["value"], record, context)
