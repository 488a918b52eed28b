"""The nodes, wired into a LangGraph graph."""

from langgraph.graph import END, START

from memr3.backends.masking import MaskedBackend
from memr3.controller.langgraph_fixes import LoopBuilder, SyncOrAsync
from memr3.controller.nodes import AnswerNode, ReflectNode, RetrieveNode, RouterNode
from memr3.controller.settings import Settings
from memr3.controller.state import Input, Output, State
from memr3.reasoners.protocol import Reasoner

_ROUTES = {
    "retrieve": "a gap is open",
    "reflect": "empty search, or proposed",
    "answer": "no gap, no budget, or nothing new",
}


def build_graph(backend: MaskedBackend, reasoner: Reasoner, settings: Settings) -> LoopBuilder:
    parts = backend, reasoner, settings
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
