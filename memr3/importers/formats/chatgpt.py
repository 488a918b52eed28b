"""ChatGPT's data export."""

import re
from collections.abc import Iterator
from typing import Any

from memr3.importers.branches import visible_path
from memr3.importers.ids import digest
from memr3.importers.records import (
    BRANCH,
    EMPTY,
    MEDIA,
    REASONING,
    TOOL,
    FileContext,
    JsonObject,
    as_dict,
    as_list,
    as_text,
    label,
    titled,
)
from memr3.importers.turns import unspoken
from memr3.messages import Message
from memr3.times import instant

_MARKER = re.compile("\ue200([^\ue200\ue201]*)\ue201|【[^【】†]{1,40}†[^【】]*】|[\ue200-\ue206]")
_SHOWN = re.compile('\\w*entity\ue202\\[\\s*"[^"]*",\\s*"([^"]*)"|(?:url|video)\ue202([^\ue202]*)')
_HIDDEN = "hidden"
_CONTENT_TYPES = {
    "thoughts": REASONING,
    "reasoning_recap": REASONING,
    "user_editable_context": _HIDDEN,
    "model_editable_context": _HIDDEN,
}


def matches(record: JsonObject) -> bool:
    nodes = record.get("mapping")
    return isinstance(nodes, dict) and (
        "current_node" in record or any("message" in as_dict(node) for node in nodes.values())
    )


def read(conversation: JsonObject, context: FileContext) -> Iterator[Message]:
    nodes = {key: as_dict(node) for key, node in conversation["mapping"].items()}
    messages = {key: m for key, node in nodes.items() if (m := as_dict(node.get("message")))}

    def time_of(key: str) -> float:
        time = context.times.read(messages.get(key, {}).get("create_time"))
        return instant(time) if time else 0

    path = visible_path(_parents(nodes), label(conversation, "current_node"), time_of)
    shown = [(key, messages[key]) for key in path if key in messages]
    context.skip(BRANCH, len(messages) - len(shown))
    title = titled(conversation.get("title"))
    session = label(conversation, "conversation_id", "id")
    for key, message in shown:
        role = as_text(as_dict(message.get("author")).get("role"))
        parts = list(as_list(as_dict(message.get("content")).get("parts")))
        if reason := _why_unseen(message, role):
            context.skip(reason)
        elif not (text := _text(parts, role)):
            context.skip(MEDIA if any(isinstance(part, dict) for part in parts) else EMPTY)
        else:
            time = context.times.read(message.get("create_time"))
            session = session or context.ids.unique(f"chatgpt-{digest(key, str(time), text)}")
            yield Message(text, f"{session}/{key}", role or None, time, session, title)


def _parents(nodes: dict[str, JsonObject]) -> dict[str, str | None]:
    parents = {key: label(node, "parent") for key, node in nodes.items()}
    if not any(parents.values()):
        for key, node in nodes.items():
            parents |= {c: key for c in map(as_text, as_list(node.get("children"))) if c in nodes}
    return parents


def _why_unseen(message: JsonObject, role: str) -> str | None:
    if reason := unspoken(role):
        return reason
    if as_dict(message.get("metadata")).get("is_visually_hidden_from_conversation"):
        return _HIDDEN
    if message.get("recipient") not in (None, "", "all"):
        return TOOL
    if message.get("channel") == "analysis":
        return REASONING
    kind = as_text(as_dict(message.get("content")).get("content_type"))
    return None if kind in ("", "text", "multimodal_text") else _CONTENT_TYPES.get(kind, TOOL)


def _text(parts: list[Any], role: str) -> str:
    text = "\n".join(filter(None, map(_part_text, parts)))
    if role != "user" and not text.isascii():
        text = _MARKER.sub(_shown_words, text)
    return text.strip()


def _part_text(part: Any) -> str:
    if isinstance(part, dict) and part.get("content_type") == "audio_transcription":
        part = part.get("text")
    return as_text(part)


def _shown_words(marker: re.Match[str]) -> str:
    """Most markers cite a source. Some stand for a name that is part of the sentence."""
    shown = _SHOWN.match(marker[1] or "")
    return (shown[1] or shown[2] or "") if shown else ""
