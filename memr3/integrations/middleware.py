"""Middleware for LangChain's `create_agent`: recall before the model speaks, and remember."""

import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AnyMessage, BaseMessage
from langchain_core.runnables import Runnable
from langgraph.channels import UntrackedValue
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from memr3.calls import call, compute, run_blocking
from memr3.errors import InputError
from memr3.integrations.caller import Scope
from memr3.integrations.echoes import answering
from memr3.integrations.recalled import DATA_NOTE, bullet, candidates
from memr3.integrations.transcript import is_from_user, remember
from memr3.memory.layers.recall import Candidate, asks_about_a_reply, bearing_on, fitted
from memr3.memory.layers.standing.ledger import HEADING, Ledger, cost, written
from memr3.memory.storage.protocol import Filter
from memr3.memory.store import Memory
from memr3.text.requests import needs_no_search
from memr3.types import Answer, Snippet

_HEADING = f"Recalled from long-term memory; it may not all be relevant. {DATA_NOTE}"
_ENDING = "End of what was recalled. The user's message follows."
_HISTORY_TURNS = 6

_log = logging.getLogger(__name__)

Update = dict[str, Any] | None


@dataclass
class Recalled:
    """What memory adds to one turn's prompt."""

    standing: list[Snippet] = field(default_factory=list)
    is_stable: bool = True  # all of standing memory fits, so it does not depend on the message
    hits: list[tuple[Snippet, str]] = field(default_factory=list)  # each with its line


class _State(AgentState[Any]):
    # The id of the user's message and its `Recalled`. Never saved: it would outlive a `forget`.
    memr3_recalled: NotRequired[Annotated[tuple[Any, Any], UntrackedValue, PrivateStateAttr]]
    # Saved, so that a message that was forgotten is not added again from the thread.
    memr3_handled: NotRequired[Annotated[list[str], PrivateStateAttr]]


class MemoryMiddleware(AgentMiddleware[_State, Any]):
    state_schema = _State

    def __init__(
        self,
        loop: Runnable[Any, Any],
        source: Any,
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
        self._store = source if isinstance(source, Memory) else memory  # of standing memory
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

    async def recall(
        self, given: dict[str, Any], in_prompt: Collection[str | None] = ()
    ) -> Recalled:
        """Return what goes into the prompt. `given` is the graph's input for the user's message."""
        recalled, ledger, message = Recalled(), Ledger(), given["question"]
        with self._guarded("read standing memory"):
            if self._store:
                within = Filter.of(**self._scope.filters)
                ledger = await compute(self._store._stack.ledger, given["user"], within)
            share = self._max_tokens // 2
            recalled = Recalled(
                await compute(ledger.select, share, message), ledger.tokens <= share
            )
        with self._guarded("recall"):
            if not needs_no_search(message):
                loop, given = self._loop, given | {"gather": True}
                output = await call(lambda: loop.invoke(given), lambda: loop.ainvoke(given))
                found = await compute(self._candidates, given, output["answer"], ledger)
                room = self._max_tokens - cost(recalled.standing)
                arguments = found, ledger, recalled.standing, in_prompt, room, bullet
                recalled.hits = await compute(fitted, *arguments)
        _log.info("%d standing and %d searched lines", len(recalled.standing), len(recalled.hits))
        return recalled

    def _candidates(self, given: dict[str, Any], answer: Any, ledger: Ledger) -> list[Candidate]:
        message = given["question"]
        found = bearing_on(message, candidates(Answer.model_validate(answer)))
        if found and self._store and asks_about_a_reply(message):
            # A reply that is asked about comes whole if it fits, since a list may be cut anywhere.
            at = next((n for n, one in enumerate(found) if one.forms[0].speaker == "assistant"), 0)
            part = found[at].forms[0]
            if part.match and (whole := self._store.get(part.id, user=given["user"])):
                found[at] = found[at]._replace(forms=[whole, *found[at].forms])
        occasions = ledger.occasions(message, 2 * self._max_tokens)  # under half of the budget
        return [*found[:1], *(Candidate([one]) for one in occasions), *found[1:]]

    async def _recall(self, state: Any) -> tuple[str | None, Recalled]:
        """Recall once for each message of the user, however often the model speaks after it."""
        messages = state["messages"]
        if (place := _latest_from_user(messages)) is None:
            return None, Recalled()
        asked = messages[place]
        known: tuple[str | None, Recalled] | None = state.get("memr3_recalled")
        if known and known[0] == asked.id:
            return known
        chat = [(m.type, str(m.text)) for m in messages[:place] if m.type != "tool" and m.text]
        user, history = self._scope.user(get_config()), chat[-_HISTORY_TURNS:]
        given = self._scope.input(str(asked.text), user, history=history)
        with answering(messages[place:]):
            return asked.id, await self.recall(given, {message.id for message in messages})

    async def _informed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """Put memory into copies of the user's messages, where it has no system's weight."""
        _, recalled = await self._recall(request.state)
        messages = list(request.messages)
        if (latest := _latest_from_user(messages)) is None:
            return request
        notes: dict[int, list[str]] = defaultdict(list)
        if recalled.standing:
            # In front of the first message it is part of a prefix that a provider can cache.
            first = next(at for at, one in enumerate(messages) if is_from_user(one))
            lines = map(written, recalled.standing)
            notes[first if recalled.is_stable else latest] += [HEADING, *lines]
        if recalled.hits:
            notes[latest] += [_HEADING, *(line for _, line in recalled.hits)]
        for place, note in notes.items():
            messages[place] = _after("\n".join([*note, _ENDING]), messages[place])
        return request.override(messages=messages)


def _latest_from_user(messages: Sequence[BaseMessage]) -> int | None:
    return next((i for i in reversed(range(len(messages))) if is_from_user(messages[i])), None)


def _latest_turn(messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    return messages[_latest_from_user(messages) or 0 :]


def _after(note: str, message: AnyMessage) -> AnyMessage:
    said = message.content
    block = {"type": "text", "text": note}
    content = f"{note}\n\n{said}" if isinstance(said, str) else [block, *said]
    return message.model_copy(update={"content": content})
