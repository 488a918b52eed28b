"""Which of an agent's messages go into memory."""

from collections.abc import Collection, Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from memr3.integrations.tool import is_answer
from memr3.memory.ingest.tool_calls import own_words
from memr3.memory.store import Memory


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
    stored = memory.messages(user=user, session=session)
    said = {(s.metadata.get("role", s.speaker), own_words(s.text, s.metadata)) for s in stored}
    calls = {call.get("id") for s in stored for call in s.metadata.get("tool_calls", ())}
    results = {s.metadata.get("tool_call_id") for s in stored}

    def is_stored(message: BaseMessage) -> bool:
        if isinstance(message, ToolMessage):
            return message.tool_call_id in results
        if isinstance(message, AIMessage) and message.tool_calls:
            return any(call["id"] in calls for call in message.tool_calls)
        return ("assistant" if message.type == "ai" else "user", _words(message)) in said

    return [str(message.id) for message in messages[: replies[-1] + 1] if is_stored(message)]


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
