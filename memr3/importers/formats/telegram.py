"""Telegram Desktop's JSON export, of one chat or of the account."""

from collections.abc import Iterable, Iterator

from memr3.importers.dates import from_epoch
from memr3.importers.records import (
    MEDIA,
    NOTICE,
    FileContext,
    JsonObject,
    as_dict,
    as_list,
    as_text,
    label,
    titled,
)
from memr3.messages import Message


def matches(record: JsonObject) -> bool:
    return "date_unixtime" in record or (
        "date" in record
        and ("from" in record or "actor" in record or "action" in record)
        and (record.get("type") in ("message", "service") or "from_id" in record)
    )


def conversation(
    records: Iterable[JsonObject], chat: JsonObject, context: FileContext
) -> Iterator[Message]:
    chat_id, title = label(chat, "id"), titled(chat.get("name"))
    session = f"telegram-{chat_id}" if chat_id else label(chat, "name")
    messages = filter(None, (_message(r, session, bool(chat_id), title, context) for r in records))
    return context.ids.assign(messages, "telegram", keep_sessions=bool(chat_id))


def _message(
    record: JsonObject,
    session: str | None,
    has_id: bool,
    title: JsonObject | None,
    context: FileContext,
) -> Message | None:
    if record.get("type") == "service":
        context.skip(NOTICE)
        return None
    text = _text(record.get("text")).strip() or _poll(as_dict(record.get("poll")))
    if not text:
        context.skip(MEDIA)
        return None
    number = label(record, "id") if has_id else None  # numbers start again in each chat
    origin = label(record, "forwarded_from")
    return Message(
        text,
        f"{session}/{number}" if number else None,
        label(record, "from", "from_id", "actor"),
        from_epoch(record.get("date_unixtime")) or context.times.read(record.get("date")),
        session,
        {**(title or {}), "forwarded_from": origin} if origin else title,
    )


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    return "".join(as_text(p.get("text") if isinstance(p, dict) else p) for p in as_list(value))


def _poll(poll: JsonObject) -> str:
    answers = (_text(as_dict(answer).get("text")) for answer in as_list(poll.get("answers")))
    return "\n".join([_text(poll.get("question")), *answers]).strip()
