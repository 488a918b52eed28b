"""`.graph` among other graphs, and with a checkpointer."""

import asyncio
import json
import operator
import time
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Command, interrupt

from memr3 import Answer, MemR3, MemR3Error
from memr3.testing import ScriptedModel, answer, retrieve
from tests.support.loop import QUESTION, Shelf, actions, endless, failing_once, run

THREAD = {"configurable": {"thread_id": "t"}}


class Parent(TypedDict, total=False):
    question: str
    user: str
    answer: dict
    run: str
    history: Annotated[list, operator.add]
    steps: Annotated[list, operator.add]
    evidence: Annotated[list, operator.add]
    messages: Annotated[list, add_messages]


@pytest.fixture
def saver(tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as opened:
        yield opened


def around(node, checkpointer=None):
    graph = StateGraph(Parent).add_node("memory", node).add_edge(START, "memory")
    return graph.compile(checkpointer)


def result(output):
    return Answer.model_validate(output["answer"])


def thirty_rounds():
    return MemR3(endless(), ScriptedModel([retrieve("more")]), k=1, max_rounds=30)


def failing_in_round_two(shelf, **options):
    script = [retrieve("Rita"), RuntimeError("down"), answer("The aquarium [e2]")]
    return MemR3(shelf, ScriptedModel(script), k=1, **options)


def test_a_batch_has_no_recursion_limit():
    graph, questions = thirty_rounds().graph, [{"question": "One?"}, {"question": "Two?"}]
    for outputs in graph.batch(questions), asyncio.run(graph.abatch(questions)):
        found = [(result(o).question, len(result(o).snippets)) for o in outputs]
        assert found == [("One?", 30), ("Two?", 30)]


def test_a_tool_of_your_own_has_no_recursion_limit(mode):
    graph = thirty_rounds().graph

    @tool
    def recall(question: str) -> int:
        """Search memory."""
        return len(result(graph.invoke({"question": question})).snippets)

    assert run(mode, recall, QUESTION) == 30


def test_a_subgraph_is_not_bound_by_its_parents_limit(mode):
    parent = around(thirty_rounds().graph)
    output = run(mode, parent, {"question": QUESTION}, {"recursion_limit": 5})
    assert len(result(output).snippets) == 30


def test_a_subgraph_changes_only_the_answer(mode):
    shelf = Shelf()
    given = {
        "question": QUESTION,
        "user": "ana",
        "run": "the parent's own",
        "history": [("user", "Hello")],
        "steps": ["earlier"],
        "evidence": ["kept"],
        "messages": [HumanMessage("Hello", id="1")],
    }
    output = run(mode, around(MemR3(shelf, ScriptedModel([answer("There")])).graph), given)
    assert output.pop("answer")["text"] == "There"
    assert output == given
    assert shelf.requests[0].user == "ana"


@pytest.mark.parametrize("nested", [False, True])
def test_each_question_on_a_thread_starts_clean(saver, nested):
    graph = MemR3(Shelf(), ScriptedModel([answer("There")]), k=2).graph
    graph = around(graph, saver) if nested else graph.builder.compile(checkpointer=saver)
    for question in "One?", "Two?":
        found = result(graph.invoke({"question": question}, THREAD))
        assert (found.question, found.usage.calls) == (question, 1)
        assert [snippet.id for snippet in found.snippets] == ["m1", "m2"]
        assert [item.id for item in found.evidence] == ["e1"]
    assert result(graph.get_state(THREAD).values) == found


def test_no_filter_or_answer_carries_over_on_a_thread(saver):
    shelf = Shelf()
    graph = MemR3(shelf, max_rounds=1).graph.builder.compile(checkpointer=saver)
    scope = {"user": "ana", "session": "s", "since": "2024-01-01", "now": "2024-06-01"}
    graph.invoke({"question": "One?", **scope}, THREAD)
    states = list(graph.stream({"question": "Two?"}, THREAD, stream_mode="values"))
    later = shelf.requests[-1]
    assert (later.user, later.session, later.since, later.now) == (None, None, None, None)
    assert "One?" not in json.dumps(states)


def test_a_thread_runs_async():
    graph = thirty_rounds().graph.builder.compile(checkpointer=InMemorySaver())
    assert len(result(run("async", graph, {"question": QUESTION}, THREAD)).snippets) == 30


@pytest.mark.parametrize("nested", [False, True])
def test_a_failed_run_resumes_where_it_stopped(saver, nested, monkeypatch):
    shelf = Shelf()
    graph = failing_in_round_two(shelf, time_budget=600).graph
    graph = around(graph, saver) if nested else graph.builder.compile(checkpointer=saver)
    with pytest.raises(MemR3Error, match="down"):
        graph.invoke({"question": QUESTION, "user": "ana"}, THREAD)
    tomorrow = time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    found = result(graph.invoke(None, THREAD))
    assert (found.text, found.stop_reason) == ("The aquarium [e2]", "complete")
    assert actions(found) == ["retrieve", "retrieve", "answer"]
    assert shelf.queries == [QUESTION, "Rita", "Rita"]
    assert {request.user for request in shelf.requests} == {"ana"}


def test_a_failure_in_the_first_round_resumes_too(saver):
    shelf, model = Shelf(), ScriptedModel([failing_once(answer("There"), RuntimeError("down"))])
    graph = MemR3(shelf, model).graph.builder.compile(checkpointer=saver)
    with pytest.raises(MemR3Error, match="down"):
        graph.invoke({"question": QUESTION, "user": "ana"}, THREAD)
    assert result(graph.invoke(None, THREAD)).text == "There"
    assert [request.user for request in shelf.requests] == ["ana", "ana"]


@pytest.mark.parametrize("given", [{}, {"user": "ben"}, {"query": "A mistyped key?"}])
def test_new_input_never_continues_a_failed_run(saver, given):
    shelf = Shelf()
    graph = failing_in_round_two(shelf).graph.builder.compile(checkpointer=saver)
    with pytest.raises(MemR3Error, match="down"):
        graph.invoke({"question": QUESTION, "user": "ana"}, THREAD)
    with pytest.raises(MemR3Error, match="the question is empty"):
        graph.invoke(given, THREAD)
    found = result(graph.invoke({"question": "Who is Rita?"}, THREAD))
    assert [snippet.id for snippet in found.snippets] == ["m1"]
    assert shelf.requests[-1].user is None


def test_a_run_can_pause_before_its_answer(saver):
    builder = MemR3(Shelf(), ScriptedModel([answer("There")])).graph.builder
    graph = builder.compile(checkpointer=saver, interrupt_before=["answer"])
    for question in "One?", "Two?":
        assert not graph.invoke({"question": question}, THREAD)
        assert result(graph.invoke(None, THREAD)).question == question


def test_ask_works_in_a_node_that_was_resumed(saver):
    controller = MemR3(Shelf(), ScriptedModel([answer("There")]))

    def node(state):
        return {"steps": [controller.ask("One?").question, controller.ask(interrupt("?")).question]}

    parent = around(node, saver)
    parent.invoke({"steps": []}, THREAD)
    assert parent.invoke(Command(resume="Two?"), THREAD)["steps"] == ["One?", "Two?"]


def test_the_stream_has_each_node_and_no_model_tokens():
    model = ScriptedModel([retrieve("Rita"), answer("There")])
    parent = around(MemR3(Shelf(), model, k=1).graph)
    given = {"question": QUESTION, "history": [HumanMessage("Hello")]}
    parts = list(parent.stream(given, stream_mode=["updates", "messages"], subgraphs=True))
    assert {kind for _, kind, _ in parts} == {"updates"}
    nodes = [next(iter(update)) for _, _, update in parts]
    assert nodes == ["retrieve", "router", "retrieve", "router", "answer", "memory"]


def test_the_schemas_name_what_goes_in_and_out():
    graph = MemR3(Shelf()).graph
    inputs = {
        "speaker",
        "where",
        "me",
        "question",
        "user",
        "session",
        "since",
        "until",
        "now",
        "history",
        "gather",
    }
    assert set(graph.get_input_jsonschema()["properties"]) == inputs
    assert set(graph.get_output_jsonschema()["properties"]) == {"answer"}
