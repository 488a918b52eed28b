"""Objects with `speaker` and `text`, as Memory.add takes them."""

from memr3.importers import reasons
from memr3.importers.records import FileContext, JsonObject, first, label
from memr3.importers.turns import SESSION_KEYS, TIME_KEYS, text_of
from memr3.messages import Message

KEYS = {"text", "content", "message", "utterance"}
_SPEAKER = ("speaker", "sender", "author", "from")
_TEXT = ("text", "content", "message", "utterance")
_FIELDS = {"text", "id", "speaker", "time", "session", "metadata"}


def matches(record: JsonObject) -> bool:
    if "text" in record and ("speaker" in record or record.keys() <= _FIELDS):
        return True
    return isinstance(first(record, *_SPEAKER), str) and isinstance(first(record, *_TEXT), str)


def message(record: JsonObject, context: FileContext) -> Message | None:
    text = text_of(first(record, *_TEXT))
    if not text.strip():
        context.skip(reasons.EMPTY)
        return None
    return Message(
        text,
        label(record, "id"),
        label(record, *_SPEAKER),
        context.times.read(first(record, *TIME_KEYS), exact=True),
        label(record, *SESSION_KEYS),
        context.metadata(record.get("metadata")),
    )
