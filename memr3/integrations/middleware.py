"""Middleware for LangChain's `create_agent`: recall before the model speaks, and remember."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langgraph.channels import UntrackedValue
from langgraph.config import get_config

from memr3.calls import call, run_blocking
from memr3.errors import InputError
from memr3.integrations.caller import asked_now, calling_user, user_name
from memr3.integrations.recalled import DATA_NOTE, best_first, line
from memr3.integrations.transcript import is_from_user, remember
from memr3.llm.tokens import count_tokens
from memr3.memory.store import Memory
from memr3.times import instant
from memr3.types import Answer, Snippet

_HEADING = f"Recalled from long-term memory; it may not all be relevant. {DATA_NOTE}"
_ENDING = "End of what was recalled. The user's message follows."
_HISTORY_TURNS = 6

Update = dict[str, Any] | None


class _State(AgentState[Any]):
    # The id of the user's message and the run for it. Never saved: it would outlive a `forget`.
    memr3_recalled: NotRequired[Annotated[tuple[Any, Any], UntrackedValue, PrivateStateAttr]]
    # Saved, so that a message that was forgotten is not added again from the thread.
    memr3_handled: NotRequired[Annotated[list[str], PrivateStateAttr]]


class MemoryMiddleware(AgentMiddleware[_State, Any]):
    state_schema = _State

    def __init__(
        self,
        loop: Runnable[Any, Any],
        memory: Any,
        user: str | None,
        max_tokens: int,
        filters: Mapping[str, Any],
    ) -> None:
        if not (memory is None or isinstance(memory, Memory)):
            raise InputError(
                f"the middleware remembers into a Memory, not a {type(memory).__name__}. "
                "Pass remember=Memory(...), or remember=False to only recall."
            )
        if type(max_tokens) is not int or max_tokens < 1:
            raise InputError(f"max_tokens is {max_tokens!r}. Give a whole number, 1 or more.")
        self._loop = loop
        self._memory = memory
        self._fixed_user = user_name(user)
        self._max_tokens = max_tokens
        self._filters = filters

    def before_model(self, state: _State, runtime: Any) -> Update:
        return run_blocking(self.abefore_model(state, runtime))

    async def abefore_model(self, state: _State, runtime: Any) -> Update:
        recalled = await self._recall(state)  # first, or the question would find itself
        return {"memr3_recalled": recalled, **(await self.aafter_agent(state, runtime) or {})}

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return handler(run_blocking(self._informed(request)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[..., Awaitable[Any]]
    ) -> Any:
        return await handler(await self._informed(request))

    def after_agent(self, state: _State, runtime: Any) -> Update:
        return run_blocking(self.aafter_agent(state, runtime))

    async def aafter_agent(self, state: _State, runtime: Any) -> Update:
        if (memory := self._memory) is None:
            return None
        config, messages = get_config(), state["messages"]
        user = calling_user(self._fixed_user, config)
        thread = config["configurable"].get("thread_id")
        session = None if thread is None else str(thread)
        await call(lambda: remember(memory, messages, state.get("memr3_handled"), user, session))
        return {"memr3_handled": [message.id for message in messages]}

    async def _recall(self, state: Any) -> tuple[str | None, Answer | None]:
        """One run for each message of the user, however often the model speaks after it."""
        messages = state["messages"]
        if (place := _latest_from_user(messages)) is None or not messages[place].text.strip():
            return None, None
        asked = messages[place]
        known: tuple[str | None, Answer | None] | None = state.get("memr3_recalled")
        if known and known[0] == asked.id:
            return known
        chat = [(m.type, str(m.text)) for m in messages[:place] if m.type != "tool" and m.text]
        user = calling_user(self._fixed_user, get_config())
        given = asked_now(str(asked.text), user, history=chat[-_HISTORY_TURNS:], gather=True)
        given |= self._filters
        output = await call(lambda: self._loop.invoke(given), lambda: self._loop.ainvoke(given))
        return asked.id, Answer.model_validate(output["answer"])

    async def _informed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """What was recalled goes into a copy of the user's message: it has no system's weight."""
        _, answer = await self._recall(request.state)
        messages = list(request.messages)
        if answer is None or (place := _latest_from_user(messages)) is None:
            return request
        if not (lines := _lines(answer, {message.id for message in messages}, self._max_tokens)):
            return request
        note, said = "\n".join([_HEADING, *lines, _ENDING]), messages[place].content
        content = f"{note}\n\n{said}" if isinstance(said, str) else [_block(note), *said]
        messages[place] = messages[place].model_copy(update={"content": content})
        return request.override(messages=messages)


def _latest_from_user(messages: Sequence[BaseMessage]) -> int | None:
    return next((i for i in reversed(range(len(messages))) if is_from_user(messages[i])), None)


def _block(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _lines(answer: Answer, in_prompt: set[str | None], budget: int) -> list[str]:
    """The best snippets that fit, oldest first. For one that is too long, its quotes stand in."""
    chosen: list[tuple[Snippet, str]] = []
    for snippet in best_first(answer):
        if snippet.metadata.get("message_id", snippet.id) in in_prompt:
            continue
        quotes = (e.quote for e in answer.evidence if e.snippet_id == snippet.id and e.quote)
        for text in filter(None, (snippet.text, " … ".join(quotes))):
            written = f"- {line(snippet, text)}"
            if (cost := count_tokens(written) + 1) <= budget:
                chosen.append((snippet, written))
                budget -= cost
                break
    chosen.sort(key=lambda pair: instant(pair[0].time) if pair[0].time else 0.0)
    return [written for _, written in chosen]
