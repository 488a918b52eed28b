"""Which of an agent's messages go into memory."""

from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from memr3.integrations.tool import is_answer
from memr3.memory.arguments import user_name
from memr3.memory.ingest.tool_calls import own_words, stored_calls
from memr3.memory.snippets import as_snippet, in_spoken_order
from memr3.memory.storage.protocol import Filter, Snapshot, User
from memr3.memory.store import Memory
from memr3.types import Snippet


def is_from_user(message: BaseMessage) -> bool:
    """Other middleware writes in the user's role too, such as summaries, and marks them."""
    return isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs


def remember(
    memory: Memory,
    messages: Sequence[BaseMessage],
    handled: Collection[str] | None,
    user: str | None,
    session: str | None,
) -> None:
    """`handled` holds the ids dealt with on this thread, or is None at the first sight of it."""
    if handled is None:
        handled = _sent_again(memory, messages, user, session)
    known = set(handled)
    if new := _worth_keeping([message for message in messages if message.id not in known]):
        memory.add(new, user=user, session=session)


def _sent_again(
    memory: Memory, messages: Sequence[BaseMessage], user: str | None, session: str | None
) -> list[str]:
    """A caller with no checkpointer sends the earlier turns each time, often under new ids."""
    replies = [place for place, message in enumerate(messages) if isinstance(message, AIMessage)]
    if not replies:
        return []
    earlier = _worth_keeping(messages[: replies[-1] + 1])
    missing = {_key(message) for message in earlier if _key(message)[1]}

    def strike_off(snapshot: Snapshot, owner: User) -> None:
        """Newest first, since a long memory is then rarely read to its start."""
        for stored in in_spoken_order(snapshot, owner, Filter.of(session), backwards=True):
            missing.difference_update(_stored_keys(as_snippet(stored)))
            if not missing:
                return

    memory._access.read_user(user_name(user), strike_off)
    return [str(message.id) for message in earlier if _key(message) not in missing]


def _key(message: BaseMessage) -> tuple[Any, Any]:
    if isinstance(message, ToolMessage):
        return "result", message.tool_call_id
    if calls := _calls(message):
        return "call", calls[0]["id"]
    return "assistant" if message.type == "ai" else "user", _words(message)


def _stored_keys(message: Snippet) -> list[tuple[Any, Any]]:
    fields = message.metadata
    return [
        (str(fields.get("role", message.speaker)), own_words(message.text, fields)),
        ("result", str(fields.get("tool_call_id"))),
        *(("call", call["id"]) for call in stored_calls(fields)),
    ]


def _calls(message: BaseMessage) -> list[Any]:
    return message.tool_calls if isinstance(message, AIMessage) else []


def _words(message: BaseMessage) -> str:
    """As `add` joins them."""
    blocks = (block.get("text") for block in message.content_blocks)
    return "\n".join(text for text in blocks if isinstance(text, str) and text)


def _worth_keeping(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Searches of memory are left out: their results would be copies that `forget` misses."""
    own = {m.tool_call_id for m in messages if isinstance(m, ToolMessage) and is_answer(m.artifact)}
    kept: list[BaseMessage] = []
    for message in messages:
        if isinstance(message, AIMessage):
            calls = [call for call in message.tool_calls if call["id"] not in own]
            kept.append(message.model_copy(update={"tool_calls": calls}))
        elif is_from_user(message) or (
            isinstance(message, ToolMessage) and message.tool_call_id not in own
        ):
            kept.append(message)
    return kept
