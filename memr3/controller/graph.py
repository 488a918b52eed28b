"""The nodes, wired into a LangGraph graph that ends by its own budgets."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from memr3.backends.masking import MaskedBackend
from memr3.backends.pool import Pool
from memr3.controller.nodes import AnswerNode, ReflectNode, RetrieveNode, RouterNode
from memr3.controller.settings import Settings
from memr3.controller.state import Input, Output, State
from memr3.core.calls import run_blocking
from memr3.prompts.tokens import count_tokens
from memr3.reasoners.model_prompt import instructions
from memr3.reasoners.protocol import Reasoner

_ROUTES = {
    "retrieve": "a gap is open",
    "reflect": "empty search, or proposed",
    "answer": "no gap, no budget, or nothing new",
}


def build_graph(
    backend: MaskedBackend, reasoner: Reasoner, settings: Settings, pool: Pool | None = None
) -> "LoopBuilder":
    parts = backend, reasoner, settings, pool
    graph = LoopBuilder(State, input_schema=Input, output_schema=Output)
    graph.add_node("retrieve", SyncOrAsync(RetrieveNode(*parts)))
    graph.add_node("router", SyncOrAsync(RouterNode(*parts)), destinations=_ROUTES)
    graph.add_node("reflect", SyncOrAsync(ReflectNode(*parts)))
    graph.add_node("answer", SyncOrAsync(AnswerNode(*parts)))
    graph.add_edge(START, "retrieve")
    graph.add_edge("retrieve", "router")
    graph.add_edge("reflect", "router")
    graph.add_edge("answer", END)
    graph.most_steps = settings.most_graph_steps
    return graph


class SyncOrAsync(Runnable[State, Any]):
    """A node for `invoke` and `ainvoke`, without the second trace span of a `RunnableLambda`."""

    def __init__(self, node: Callable[[State], Coroutine[Any, Any, Any]]) -> None:
        self._node = node

    def invoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Any:
        return run_blocking(self._node(input))

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Any:
        if not _preload_files.cache_info().currsize:
            await asyncio.to_thread(_preload_files)
        return await self._node(input)


@cache
def _preload_files() -> None:
    """Read the vocabulary and the prompts, which `langgraph dev` forbids on its event loop."""
    count_tokens("")
    instructions("read")
    instructions("answer")


class LoopBuilder(StateGraph[State, None, Input, Output]):
    """Users reach it as `.graph.builder`, to compile the loop with a checkpointer."""

    most_steps: int

    def compile(
        self, *args: Any, name: str | None = "memr3", **options: Any
    ) -> CompiledStateGraph[State, None, Input, Output]:
        graph = super().compile(*args, name=name, **options)
        graph.__class__ = _CompiledLoop  # `compile` has no hook for a subclass
        return graph


class _CompiledLoop(CompiledStateGraph[State, None, Input, Output]):
    """A graph that ends by its own budgets, and so ignores its caller's recursion limit."""

    builder: LoopBuilder

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().stream(input, self._with_limit(config), **options)

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().astream(input, self._with_limit(config), **options)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """Show Mermaid text. LangGraph's own display sends the graph to a web service."""
        return {"text/plain": self.get_graph().draw_mermaid()}

    def _with_limit(self, config: RunnableConfig | None) -> RunnableConfig:
        return {**(config or {}), "recursion_limit": self.builder.most_steps}
