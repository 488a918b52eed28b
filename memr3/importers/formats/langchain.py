"""LangChain messages in their three saved shapes. No object is revived from the file."""

from memr3.importers import reasons
from memr3.importers.records import FileContext, JsonObject, as_dict, as_text, label
from memr3.importers.turns import turn
from memr3.messages import Message

KEYS = {"type", "lc"}
_TYPES = ("human", "ai", "chat", "system", "tool", "function", "remove")


def _type_and_fields(record: JsonObject) -> tuple[str, JsonObject]:
    path = record.get("id")
    if "lc" in record and isinstance(path, list) and path:
        name, fields = path[-1], as_dict(record.get("kwargs"))
    else:
        name, fields = record.get("type"), as_dict(record.get("data")) or record
    return as_text(name).lower().removesuffix("chunk").removesuffix("message"), fields


def matches(record: JsonObject) -> bool:
    kind, fields = _type_and_fields(record)
    return kind in _TYPES and ("content" in fields or "tool_calls" in fields)


def message(record: JsonObject, context: FileContext) -> Message | None:
    kind, fields = _type_and_fields(record)
    if kind == "remove":
        context.skip(reasons.NOTICE)
        return None
    role = (label(fields, "role") or kind) if kind == "chat" else kind
    # `name` is often a graph node or a run here, so it does not stand for the speaker.
    found = turn(role, fields.get("content"), {**record, **fields, "name": None}, context)
    name = label(fields, "name")
    return found._replace(metadata={"name": name}) if found and name else found
