"""The `MemR3` class: a thin front for the controller."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack, cast
from uuid import UUID

from langchain_core.runnables import RunnableLambda

from memr3.backends.masking import MaskedBackend
from memr3.backends.pool import Pool
from memr3.controller.graph import build_graph
from memr3.controller.question import read_filters, read_question
from memr3.controller.settings import Hints, Settings
from memr3.core.arguments import whole_number
from memr3.core.errors import InputError
from memr3.core.times import When
from memr3.core.types import Answer, Step
from memr3.core.where import Where
from memr3.notes.consolidation import chat_client
from memr3.reasoners.lexical.reasoner import LexicalReasoner
from memr3.reasoners.protocol import Reasoner
from memr3.runs import Arguments, Graph, Runner

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.language_models import BaseChatModel
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.tools import BaseTool

    from memr3.chat.client import ChatClient
    from memr3.integrations.caller import Scope
    from memr3.memory.store import Memory
    from memr3.notes.answer_cache import AnswerCache


class AskOptions(TypedDict, total=False):
    user: str | None
    session: str | int | UUID | None
    speaker: str | None
    where: Where | None
    me: str | None
    since: When | None
    until: When | None
    now: When | None
    history: Sequence[Any] | None


class MemR3:
    """Searches a backend in rounds until the question's gaps close or a budget ends.

    Args:
        backend: A `Memory`, a function `(query, k)`, or another retriever.
        model: A model name or a LangChain chat model. With none, answers are quotes.
        k: Snippets per round. By default, about 1,280 tokens of them.
        pool: How many hits to fetch from another backend, for memr3 to rank. 0 keeps its order.
        embeddings: What ranks that pool by meaning, as for a `Memory`. None ranks by words.
        max_rounds: The most searches in a run.
        max_reflections: The most reflections in a row.
        token_budget: The most snippet tokens in a run.
        answer_model: Words the final answer in place of `model`, always in a call of its own.
        base_url: An OpenAI-compatible server, for models given by name.
        api_key: That server's key. By default `MEMR3_API_KEY`, else the provider's own variable.
        max_reply_tokens: The most tokens in one reply of a model given by name.
        hints: A function from the question to extra words for the first search.
        cache: Keep answers in the `Memory`, and give them again until the user's memory changes.
        timeout: Seconds for one call to the model or the backend.
        time_budget: Seconds for a run. When they end, the run answers with what it has.
        mask, refine, reflect: Switch off a part of the loop, for ablations.
    """

    def __init__(
        self,
        backend: Any,
        model: "str | BaseChatModel | None" = None,
        *,
        k: int | None = None,
        pool: int = 150,
        embeddings: Any = "auto",
        max_rounds: int = 5,
        max_reflections: int = 1,
        token_budget: int | None = None,
        answer_model: "str | BaseChatModel | None" = None,
        base_url: str | None = None,
        api_key: str | None = None,
        max_reply_tokens: int | None = None,
        hints: Hints | None = None,
        cache: bool = False,
        timeout: float | None = None,
        time_budget: float | None = None,
        mask: bool = True,
        refine: bool = True,
        reflect: bool = True,
    ) -> None:
        self._settings = Settings(
            k=k,
            max_rounds=max_rounds,
            max_reflections=max_reflections if reflect else 0,
            token_budget=token_budget,
            timeout=timeout,
            time_budget=time_budget,
            hints=hints,
            mask=mask,
            refine=refine,
            use_draft=answer_model is None,
            is_reading_free=model is None,
        )
        self._source = backend
        self._backend = MaskedBackend(backend)
        whole_number(pool, "pool", 0)
        size = pool if self._backend.pool is None else min(pool, self._backend.pool)
        self._pool = Pool(size, embeddings) if size else None
        connection = {
            "base_url": base_url,
            "api_key": api_key,
            "timeout": timeout,
            "max_reply_tokens": max_reply_tokens,
        }
        self._reasoner = _build_reasoner(model, answer_model, **connection)
        self._model = answer_model if model is None else model
        self._client: Callable[[Any], Any] = lambda given: chat_client(given, **connection)
        self._cache: AnswerCache | None = None
        if cache:
            if not hasattr(backend, "answer_cache"):
                raise InputError(
                    "cache=True needs a Memory as the backend: no other tells when it has changed. "
                    "Leave cache out."
                )
            self._cache = backend.answer_cache((model, answer_model, base_url), hints)

    @classmethod
    def paper(
        cls, backend: Any, model: "str | BaseChatModel | None" = None, **options: Any
    ) -> Self:
        """The paper's settings and call pattern, for comparisons.

        Five snippets a round, the question in front of every query, a reflection uses up a round,
        and the answer is always a call of its own. `options` are those of `MemR3`.
        """
        controller = cls(backend, model, **{"k": 5, "pool": 0, **options})
        controller._settings = replace(controller._settings, paper=True, use_draft=False)
        return controller

    @property
    def settings(self) -> Settings:
        """The budgets and switches that were fixed when it was made."""
        return self._settings

    def ask(self, question: str, **options: Unpack[AskOptions]) -> Answer:
        """Answer from memory.

        `user`, `session`, `speaker`, `where`, `since` and `until` limit the search. `me` is the
        speaker whom "I" means, `now` the time of asking, and `history` the recent chat, for
        follow-ups. Times are datetimes or ISO strings.
        """
        return self._runner.answer(_input(question, options))

    async def aask(self, question: str, **options: Unpack[AskOptions]) -> Answer:
        """`ask`, for async code."""
        return await self._runner.aanswer(_input(question, options))

    def gather(self, question: str, **options: Unpack[AskOptions]) -> Answer:
        """`ask` without the model's final wording: `text` is the evidence, quoted."""
        return self._runner.answer(_input(question, options) | {"gather": True})

    def stream(self, question: str, **options: Unpack[AskOptions]) -> Iterator[Step]:
        """Yield each step as it happens. The last one has the result in `step.answer`."""
        yield from self._runner.steps(_input(question, options))

    async def astream(self, question: str, **options: Unpack[AskOptions]) -> AsyncIterator[Step]:
        """`stream`, for async code."""
        async for step in self._runner.asteps(_input(question, options)):
            yield step

    def batch(
        self,
        questions: Iterable[str | Mapping[str, Any]],
        *,
        concurrency: int = 4,
        **options: Unpack[AskOptions],
    ) -> list[Answer]:
        """Answers in the order asked. A dict holds "question" and that question's own options."""
        if isinstance(questions, str | Mapping) or not isinstance(questions, Iterable):
            raise InputError("batch takes a list of questions. For one question, use ask.")
        whole_number(concurrency, "concurrency")
        each = [
            {**options, **(q if isinstance(q, Mapping) else {"question": q})} for q in questions
        ]
        inputs = [_input(given.pop("question", None), given) for given in each]
        for given in inputs:  # a bad question is refused before any call is paid for
            read_question(given)
        return RunnableLambda(self._runner.answer).batch(inputs, {"max_concurrency": concurrency})

    @cached_property
    def graph(self) -> Graph:
        """In: `question` and the options of `ask`. Out: `answer`, an `Answer` as JSON.

        The user may also be in the config or context. For a graph with a checkpointer of
        its own: `graph.builder.compile(checkpointer=saver)`.
        """
        return self.as_graph()

    def as_graph(self, *, user: str | None = None) -> Graph:
        """`graph`. With `user`, it serves only that user, and refuses an input with another."""
        from memr3.integrations.caller import ForTheCaller

        builder = build_graph(self._backend, self._reasoner, self._settings, self._pool)
        first = builder.nodes["retrieve"]
        first.runnable = ForTheCaller(first.runnable, self._scope(user))
        return builder.compile()

    def as_tool(
        self,
        *,
        name: str = "search_memory",
        description: str | None = None,
        user: str | None = None,
        speaker: str | None = None,
        where: Where | None = None,
        require_user: bool = False,
    ) -> "BaseTool":
        """A tool that takes a question and returns text, with the `Answer` as its artifact.

        It searches the memory of `user`, or else of the user in the caller's config or context.
        A call that names none is refused if the backend has named users, and with `require_user`
        even if it has none. `speaker` and `where` limit every search.
        """
        from memr3.integrations.tools import memory_tool

        scope = self._scope(user, require_user, speaker, where)
        return memory_tool(self._agent_graph, name, description, scope)

    def as_retriever(
        self,
        *,
        k: int | None = None,
        user: str | None = None,
        speaker: str | None = None,
        where: Where | None = None,
        require_user: bool = False,
    ) -> "BaseRetriever":
        """A retriever of the run's snippets, at most `k`, those that gave evidence first."""
        from memr3.integrations.tools import memory_retriever

        scope = self._scope(user, require_user, speaker, where)
        return memory_retriever(self._agent_graph, k, scope)

    def as_middleware(
        self,
        *,
        user: str | None = None,
        max_tokens: int = 1500,
        remember: "bool | Memory" = True,
        upkeep: "bool | str | BaseChatModel" = True,
        speaker: str | None = None,
        where: Where | None = None,
        require_user: bool = False,
        on_error: Literal["raise", "skip"] = "raise",
        name: str | None = None,
    ) -> "AgentMiddleware[Any, Any]":
        """Middleware for `create_agent`: it recalls up to `max_tokens` before the model speaks.

        It adds the chat to the backend, which must be a `Memory`, or to the one in `remember`.
        A call must name its user, unless `user` does: a program for one person says "default".
        `speaker` and `where` limit what it recalls. With `on_error="skip"`, a failure of memory is
        logged and the chat goes on. `name` tells it from an equal middleware in one agent.

        `upkeep` is who keeps the notes of standing memory, in about one call for each 1,000 tokens
        that the user writes: by default this object's model, or else the agent's own. Give any
        chat model, or False for no such calls. The middleware's `usage` has what they cost.
        """
        from memr3.integrations.middleware import MemoryMiddleware

        memory = self._source if remember is True else None if remember is False else remember
        scope = self._scope(user, require_user, speaker, where)
        keeper: Any = upkeep if memory is not None else False
        if keeper is True:
            keeper = self.upkeep_client() or True
        elif isinstance(keeper, str):
            keeper = self._client(keeper)
        return MemoryMiddleware(
            self._agent_graph, self._source, memory, scope, max_tokens, on_error, name, keeper
        )

    def upkeep_client(self) -> "ChatClient | None":
        """Return a client of this object's model, for keeping notes. None if it has no model."""
        return None if self._model is None else cast("ChatClient", self._client(self._model))

    def _repr_html_(self) -> str:
        from memr3.viz.pages import graph_html

        return graph_html(self)

    @cached_property
    def _runner(self) -> Runner:
        """Its graph does not write to the checkpointer of a graph that it runs in."""
        builder = build_graph(self._backend, self._reasoner, self._settings, self._pool)
        return Runner(builder.compile(checkpointer=False), self._settings, self._cache)

    @cached_property
    def _agent_graph(self) -> Graph:
        """A graph with no checkpointer, which never finds the request that it is serving."""
        from memr3.integrations.serving import AgentBackend

        backend = AgentBackend(self._source)
        return build_graph(backend, self._reasoner, self._settings, self._pool).compile(
            checkpointer=False
        )

    def _scope(
        self, user: Any, require_user: bool = False, speaker: Any = None, where: Any = None
    ) -> "Scope":
        from memr3.integrations.caller import Scope

        return Scope(self._backend, user, require_user, read_filters(speaker, where))


def _build_reasoner(model: Any, answer_model: Any, **connection: Any) -> Reasoner:
    """Return the reasoner for these models. With no `model`, the lexical one reads."""
    if model is None and answer_model is None:
        if connection["base_url"]:
            raise InputError("base_url is set but model is not. Name the model that it serves.")
        return LexicalReasoner()
    from memr3.chat.client import ChatClient
    from memr3.reasoners.model import ModelReasoner

    def client(given: Any) -> ChatClient:
        return given if isinstance(given, ChatClient) else ChatClient(given, **connection)

    if model is None:
        return LexicalReasoner(wording=ModelReasoner(client(answer_model)))
    return ModelReasoner(client(model), None if answer_model is None else client(answer_model))


def _input(question: Any, options: Mapping[str, Any]) -> Arguments:
    known = AskOptions.__optional_keys__
    if unknown := options.keys() - known:
        raise InputError(
            f"a question has no option {min(unknown)!r}. Its options are "
            f"{', '.join(sorted(known))}; settings such as k go to MemR3(...)."
        )
    return {"question": question, **options}
