"""ShareGPT: turns with `from` and `value`."""

from memr3.importers.reading import Reading, Record
from memr3.importers.turns import turn
from memr3.messages import Message


def matches(record: Record) -> bool:
    return "value" in record and isinstance(record.get("from"), str)


def message(record: Record, reading: Reading) -> Message | None:
    return turn(record["from"], record["value"], record, reading)
