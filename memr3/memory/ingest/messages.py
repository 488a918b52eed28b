"""What `add` is given, as checked messages with ids."""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from memr3.core.arguments import label
from memr3.core.errors import InputError
from memr3.core.messages import DEEPEST_METADATA, ROLES, Message, depth_of
from memr3.core.times import parse_time
from memr3.core.types import Snippet
from memr3.memory import own_output
from memr3.memory.ingest.tool_calls import in_words
from memr3.text.credentials import masked

_FIELDS = frozenset(["id", "text", "content", "speaker", "role", "time", "session", "metadata"])
_ROLES = ROLES | {"developer": "system"}
_RESULT_FIELDS = ("tool_call_id", "name", "status")


class Batch(NamedTuple):
    messages: list[Message]
    skipped: Counter[str]  # by reason
    system_ids: set[str]  # of those given with the system role, and not just a speaker of that name


def read_batch(given: Any, session: str | None, own: Container[int] = ()) -> Batch:
    """A message with no time is live: it is stamped now, and with no id it is always new.

    What memr3 itself returned is skipped; `own` has the places of any that does not show it.
    """
    messages, skipped, system_ids = batch = Batch([], Counter(), set())
    now = datetime.now().astimezone()
    equals: Counter[bytes] = Counter()
    tools: dict[str, str] = {}  # each call's tool, for results that do not name it
    for number, item in enumerate(as_list(given), 1):
        try:
            text, id_, speaker, time, in_session, metadata, _ = _read(item, session, tools)
            content = f"{in_session!r}\n{speaker!r}\n{time}\n{text}".encode()
            f"{id_}{in_session}{speaker}".encode()
        except UnicodeEncodeError:
            raise InputError(
                f"message {number} holds half a surrogate pair, which is not text. "
                'Mend it with text.encode(errors="replace").decode(). Nothing was added.'
            ) from None
        except InputError as error:
            raise InputError(f"message {number}: {error} Nothing was added.") from None
        if not text.strip():
            skipped["empty"] += 1
            continue
        is_own = own_output.is_marked(item) or own_output.has_our_heading(speaker, text)
        if is_own or number - 1 in own:
            skipped["from memory"] += 1
            continue
        if id_ is None and time is None:
            id_ = uuid.uuid4().hex
        elif id_ is None:
            digest = hashlib.blake2b(content, digest_size=10).digest()
            equals[digest] += 1
            id_ = digest.hex() if equals[digest] == 1 else f"{digest.hex()}-{equals[digest]}"
        role = item.get("role") if isinstance(item, Mapping) else getattr(item, "type", None)
        if getattr(item, "role", role) in ("system", "developer"):
            system_ids.add(id_)
        messages.append(Message(text, id_, speaker, time or now, in_session, metadata))
    return batch


def role_of(message: Message | Snippet) -> str:
    """Return "user", "assistant", "tool" or "system", or else the speaker's name."""
    role = str((message.metadata or {}).get("role") or message.speaker or "user").lower()
    return _ROLES.get(role, role)


def texts_of(items: Iterable[Any]) -> Iterator[str]:
    """Return the text that each message would be stored with. It is empty for a bad one."""
    tools: dict[str, str] = {}
    for item in items:
        try:
            yield _read(item, None, tools).text
        except (InputError, UnicodeEncodeError):  # `read_batch` reports it, with its number
            yield ""


def as_list(given: Any) -> list[Any]:
    """Return the messages that `add` was given, one or several."""
    if isinstance(given, str | Mapping | Snippet) or hasattr(given, "content"):
        return [given]
    if not isinstance(given, Iterable):
        raise InputError(f'add got {given!r:.60}. Give a list, as in [{{"text": "Hello"}}].')
    return list(given)


def _read(item: Any, session: str | None, tools: dict[str, str]) -> Message:
    fields = item if isinstance(item, dict) else _as_fields(item)
    if has_more := not _FIELDS.issuperset(fields):
        fields = in_words(fields, tools)
    text = fields.get("text", fields.get("content"))
    if isinstance(text, list):  # content parts
        parts = [*filter(None, (p.get("text") if isinstance(p, dict) else p for p in text))]
        text = "\n".join(parts) if all(isinstance(part, str) for part in parts) else parts
    if text is None and "content" in fields:  # beside a tool call
        text = ""
    if not isinstance(text, str):
        raise InputError(f'it needs "text", a string, but it is {item!r:.80}.')
    if "tool" in (fields.get("speaker"), fields.get("role")):
        text = masked(text)
    metadata = fields.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise InputError(f"metadata is {metadata!r:.60}. Give a dict.")
    if has_more:  # other keys are kept, not lost
        metadata = {key: fields[key] for key in fields if key not in _FIELDS} | metadata
    return Message(
        text,
        _name(fields.get("id"), "id"),
        _name(fields.get("speaker") or fields.get("role"), "speaker"),
        parse_time(fields.get("time")),
        _name(fields.get("session"), "session") or _name(session, "session"),
        _checked_json(metadata) if metadata else None,
    )


def _as_fields(item: Any) -> Mapping[str, Any]:
    if isinstance(item, Mapping):
        return item
    if isinstance(item, str):
        return {"text": item}
    if isinstance(item, Snippet):
        return item.model_dump(exclude={"score", "match"})
    if hasattr(item, "page_content"):  # a LangChain document
        return {"text": item.page_content, "id": item.id, "metadata": item.metadata}
    if hasattr(item, "content") and hasattr(item, "additional_kwargs"):
        return _langchain_fields(item)
    if hasattr(item, "model_dump"):  # as OpenAI's client returns them
        fields: dict[str, Any] = item.model_dump(mode="json", exclude_none=True)
        return {"content": None, **fields} if "role" in fields else fields
    raise InputError(
        f'it is {item!r:.60}. Give a dict with "text", a string or a LangChain message.'
    )


def _langchain_fields(message: Any) -> dict[str, Any]:
    kind = message.type.removesuffix("MessageChunk").lower()
    role = getattr(message, "role", None) or ROLES.get(kind, kind)
    fields = {"content": message.content, "id": message.id, "role": role}
    if kind in ("tool", "function"):
        return fields | {key: getattr(message, key, None) for key in _RESULT_FIELDS}
    if message.name:
        fields |= {"speaker": message.name, "metadata": {"role": role}}
    calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
    return fields | {"tool_calls": calls} if calls else fields


def _name(value: Any, field: str) -> str | None:
    if value is None or isinstance(value, str):
        return value or None
    return label(value, field)


def _checked_json(metadata: dict[str, Any]) -> dict[str, Any]:
    try:
        text = json.dumps(metadata, allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"its metadata is not JSON ({error}). Use plain values.") from None
    text.encode()
    if len(text) > 2 * DEEPEST_METADATA and depth_of(metadata) > DEEPEST_METADATA:
        raise InputError(f"its metadata is nested more than {DEEPEST_METADATA} deep. Flatten it.")
    return metadata
