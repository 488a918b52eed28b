"""What the controller and the command cost before any real work."""

import json
import subprocess
import sys
from typing import TypedDict

from langgraph.graph import START, StateGraph
from timing import row, side_by_side

from memr3 import MemR3, Snippet
from memr3.testing import ScriptedModel

HITS = [Snippet(id=f"m{n}", text=f"Ana moved to Porto, note {n}.", speaker="Ana") for n in range(5)]
REPLY = {
    "evidence": [{"id": "n1", "source": "s1", "quote": "Ana moved to Porto", "claim": "Porto"}],
    "gaps": [{"id": "g1", "closed_by": ["n1"]}],
    "action": "answer",
    "draft": "Porto [n1]",
}


class Count(TypedDict):
    steps: int


def controller():
    graph, last = StateGraph(Count), START
    for name in "retrieve", "router", "answer":
        graph.add_node(name, lambda state: {"steps": state["steps"] + 1}).add_edge(last, name)
        last = name
    empty = graph.compile()
    instant = MemR3(lambda query, k: HITS, ScriptedModel(json.dumps(REPLY)), pool=0)
    answer = instant.ask("Where does Ana live?")
    assert (answer.stop_reason, answer.usage.calls) == ("complete", 1)
    ours, theirs = side_by_side(
        ["Where does Ana live?"] * 1000, instant.ask, lambda _: empty.invoke({"steps": 0})
    )
    row("One run, instant model and backend", ours, "an empty graph of 3 steps", theirs)


def help_page():
    def python(*arguments):
        return lambda _: subprocess.run(
            [sys.executable, *arguments], check=True, capture_output=True
        )

    ours, theirs = side_by_side(
        range(13), python("-m", "memr3", "--help"), python("-c", "import langgraph.graph")
    )
    row("`memr3 --help`", ours, "`import langgraph.graph`", theirs)
