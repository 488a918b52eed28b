"""The drawing is tied to the compiled graph, and the list of rules to the Router."""

from itertools import product
from xml.etree import ElementTree

import pytest

from memr3 import MemR3, viz
from memr3.controller.router import enabled_rules, route
from memr3.controller.settings import Settings
from memr3.controller.state import START
from tests.viz import runs


def drawn(subject, kind, *, solid=False):
    """Each node or edge of the picture, with its label."""
    return {
        group.get(kind): " ".join("".join(group.itertext()).split())
        for group in ElementTree.fromstring(viz.svg(subject)).iter()
        if group.get(kind) and not (solid and group.get("opacity") != "1")
    }


def test_the_picture_is_the_compiled_graph():
    controller = MemR3(runs.pages())
    real = controller.graph.get_graph()
    assert {*drawn(controller, "data-node"), "__start__", "__end__"} == set(real.nodes)
    assert drawn(controller, "data-edge", solid=True) == {
        f"{edge.source} {edge.target}": edge.data or "" for edge in real.edges
    }
    assert all(edge.data for edge in real.edges if edge.source == "router")


@pytest.mark.parametrize("reflections", [0, 1, 3])
def test_the_rules_shown_are_all_that_the_router_has(reflections):
    settings = Settings(
        max_reflections=reflections, token_budget=100, time_budget=9, is_reading_free=True
    )
    values = {
        "open_gaps": range(3),
        "rounds": range(1, 6),
        "empty_searches": range(4),
        "reflections": range(reflections + 1),
        "spent": [None, "token", "time"],
        "proposal": ["retrieve", "reflect", "answer"],
        "may_miss": [False, settings.reads_on],
    }
    assert values.keys() == START.keys()
    cases = (dict(zip(values, case, strict=True)) for case in product(*values.values()))
    assert set(enabled_rules(settings)) == {route(case, settings) for case in cases}


def test_the_rules_are_shown_in_the_routers_order():
    html = MemR3(runs.pages())._repr_html_().replace("&#39;", "'")
    places = [html.index(rule.reason) for rule in enabled_rules(Settings())]
    assert places == sorted(places)
    assert "token budget" not in html


def test_settings_show_and_a_node_that_cannot_run_is_faded():
    controller = MemR3(runs.pages(), k=7, max_rounds=2, reflect=False, token_budget=1500)
    summary = "at most 2 rounds · 7 snippets a round · no reflection · 1,500 tokens of memory"
    assert summary in viz.page(controller)
    assert set(drawn(controller, "data-node", solid=True)) == {"retrieve", "router", "answer"}


def test_a_runs_path_is_solid_and_counted():
    assert drawn(runs.rich(), "data-edge", solid=True) == {
        "__start__ retrieve": "",
        "retrieve router": "",
        "router retrieve": "once",
        "router reflect": "once",
        "reflect router": "",
        "router answer": "no open gap",
        "answer __end__": "",
    }
    assert set(drawn(runs.partial(), "data-node", solid=True)) == {"retrieve", "router"}


def test_mermaid():
    lines = viz.mermaid(MemR3(runs.pages())).splitlines()
    assert lines[:4] == [
        "flowchart LR",
        "    START([Start]) --> Retrieve",
        "    Retrieve --> Router",
        '    Router -.->|"a gap is open"| Retrieve',
    ]
    path = viz.mermaid(runs.partial())
    assert 'Router ==>|"once"| Retrieve' in path
    assert "Router -.-> Answer" in path


def test_the_compiled_graph_displays_without_a_web_service():
    graph = MemR3(lambda query, k: []).graph.with_config(tags=["a copy"])
    [(kind, text)] = graph._repr_mimebundle_().items()
    assert kind == "text/plain" and "retrieve --> router" in text
