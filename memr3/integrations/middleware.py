"""Middleware for LangChain's `create_agent`: recall before the model speaks, and remember."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langgraph.channels import UntrackedValue
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from memr3.calls import call, run_blocking
from memr3.errors import InputError
from memr3.integrations.caller import Scope
from memr3.integrations.echoes import answering
from memr3.integrations.recalled import DATA_NOTE, best_first, line
from memr3.integrations.transcript import is_from_user, remember
from memr3.llm.tokens import count_tokens
from memr3.memory.store import Memory
from memr3.times import instant
from memr3.types import Answer, Snippet

_HEADING = f"Recalled from long-term memory; it may not all be relevant. {DATA_NOTE}"
_ENDING = "End of what was recalled. The user's message follows."
_HISTORY_TURNS = 6

_log = logging.getLogger(__name__)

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
        scope: Scope,
        max_tokens: int,
        on_error: str,
    ) -> None:
        if not (memory is None or isinstance(memory, Memory)):
            raise InputError(
                f"the middleware remembers into a Memory, not a {type(memory).__name__}. "
                "Pass remember=Memory(...), or remember=False to only recall."
            )
        if type(max_tokens) is not int or max_tokens < 1:
            raise InputError(f"max_tokens is {max_tokens!r}. Give a whole number, 1 or more.")
        if on_error not in ("raise", "skip"):
            raise InputError(f'on_error is {on_error!r:.40}. Give "raise" or "skip".')
        self._loop, self._memory, self._scope = loop, memory, scope
        self._max_tokens, self._skips_errors = max_tokens, on_error == "skip"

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

    def wrap_tool_call(self, request: Any, handler: Callable[..., Any]) -> Any:
        with answering(_latest_turn(request.state["messages"])):
            return handler(request)

    async def awrap_tool_call(self, request: Any, handler: Callable[..., Awaitable[Any]]) -> Any:
        with answering(_latest_turn(request.state["messages"])):
            return await handler(request)

    def after_agent(self, state: _State, runtime: Any) -> Update:
        return run_blocking(self.aafter_agent(state, runtime))

    async def aafter_agent(self, state: _State, runtime: Any) -> Update:
        if (memory := self._memory) is None:
            return None
        config, messages = get_config(), state["messages"]
        user, handled = self._scope.user(config), state.get("memr3_handled")
        thread = config["configurable"].get("thread_id")
        session = None if thread is None else str(thread)
        with self._guarded("remember"):  # what was skipped is tried again at the next step
            await call(lambda: remember(memory, messages, handled, user, session))
            return {"memr3_handled": [message.id for message in messages]}
        return None

    @contextmanager
    def _guarded(self, work: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._skips_errors or isinstance(error, GraphBubbleUp):
                raise
            # An error's own words may quote a stored text, so they are for debugging only.
            kind = type(error).__name__
            _log.warning("could not %s (%s); the chat goes on. DEBUG logs the cause.", work, kind)
            _log.debug("the cause:", exc_info=True)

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
        user, history = self._scope.user(get_config()), chat[-_HISTORY_TURNS:]
        given = self._scope.input(str(asked.text), user, history=history, gather=True)
        with self._guarded("recall"), answering(messages[place:]):
            loop = self._loop
            output = await call(lambda: loop.invoke(given), lambda: loop.ainvoke(given))
            return asked.id, Answer.model_validate(output["answer"])
        return asked.id, None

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


def _latest_turn(messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    return messages[_latest_from_user(messages) or 0 :]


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
