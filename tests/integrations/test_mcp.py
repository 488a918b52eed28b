"""`memr3 mcp` as a subprocess, driven by the real client."""

import asyncio
import json
import random
import subprocess
import sys
from contextlib import contextmanager

import jsonschema_rs
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from memr3 import Memory
from memr3.cli import main
from memr3.testing import answer
from tests.support.chat_server import ChatServer

COMMAND = ["-m", "memr3", "mcp", "--no-embeddings"]


class Session:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def __call__(self, name, /, **arguments):
        result = self._portal.call(self._client.call_tool, name, arguments)
        assert not result.is_error, result.content
        schema = self.tools()[name].output_schema
        jsonschema_rs.validate(schema, result.structured_content, validate_formats=True)
        return result.structured_content

    def error(self, name, **arguments):
        result = self._portal.call(self._client.call_tool, name, arguments)
        assert result.is_error
        return result.content[0].text

    def at_once(self, name, each):
        async def calls():
            return await asyncio.gather(*(self._client.call_tool(name, given) for given in each))

        return self._portal.call(calls)


@contextmanager
def serving(*arguments):
    server = StdioServerParameters(command=sys.executable, args=[*COMMAND, *map(str, arguments)])
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):
        yield Session(portal, client)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    return tmp_path_factory.mktemp("mcp") / "not yet" / "memory.db"


@pytest.fixture(scope="module")
def call(db):
    with serving("--db", db, "--user", "ana") as session:
        yield session


def texts(recalled):
    return [message["text"] for message in recalled["messages"]]


def test_no_tool_takes_a_user(call):
    tools = call.tools()
    assert list(tools) == "remember recall ask standing get list correct forget".split()
    assert not any("user" in tool.input_schema["properties"] for tool in tools.values())
    assert all(tool.description for tool in tools.values())
    destructive = [name for name, tool in tools.items() if tool.annotations.destructive_hint]
    assert destructive == ["correct", "forget"]


def test_remember_recall_ask_and_forget(call, db):
    text = "Rita works at the aquarium in 北京."
    id_ = call("remember", text=text, speaker="Ana", time="2024-03-02T10:00")["id"]
    with Memory(db, embeddings=None) as memory:
        assert id_ in [message.id for message in memory.messages(user="ana")]
    best = call("recall", query="aquarium", session="", since="")["messages"][0]
    assert (best["id"], best["text"], best["speaker"]) == (id_, text, "Ana")
    assert text not in texts(call("recall", query="aquarium", since="2024-04-01"))
    found = call("ask", question="Where does Rita work?")
    assert "aquarium" in found["text"]
    assert found["evidence"][0]["snippet_id"] == id_
    assert call("forget", ids=[id_]) == {"forgotten": 1}
    assert "aquarium" not in call("ask", question="Where does Rita work?")["text"]


def test_with_a_project_it_reaches_no_other(tmp_path):
    with Memory(db := tmp_path / "memory.db", embeddings=None) as memory:
        memory.add({"text": "Use npm.", "metadata": {"project": "/blog"}})
    with serving("--db", db, "--project", tmp_path) as call:
        call("remember", text="Use pnpm, not npm.")
        assert texts(call("recall", query="npm")) == texts(call("list")) == ["Use pnpm, not npm."]


def test_standing(call):
    id_ = call("remember", text="I am allergic to sesame.")["id"]
    assert "I am allergic to sesame." in texts(call("standing"))
    call("forget", ids=[id_])
    assert "sesame" not in str(call("standing"))


def test_other_users_are_out_of_reach(call, db):
    with Memory(db, embeddings=None) as memory:
        memory.add([{"id": "b1", "text": "My code is 1234.", "session": "s"}], user="ben")
        assert "1234" not in str(call("recall", query="code", user="ben"))
        assert "1234" not in str(call("ask", question="What is my code?", user="ben"))
        assert call("forget", ids=["b1"]) == {"forgotten": 0}
        assert "no message" in call.error("get", id="b1")
        assert "no message" in call.error("correct", id="b1", text="Mine.")
        assert "1234" not in str(call("list"))
        assert call("forget", session="s") == {"forgotten": 0}
        assert len(memory.messages(user="ben")) == 1


def test_forget_needs_ids_or_a_session(call):
    call.at_once("remember", [{"text": f"Plum {n}.", "session": "fruit"} for n in range(8)])
    for nothing in {}, {"ids": []}, {"ids": [], "session": ""}, {"dry_run": True}, {"where": {}}:
        assert "give ids" in call.error("forget", **nothing)
    assert call("forget", session="fruit") == {"forgotten": 8}


@pytest.mark.parametrize("time", ["2024-03-02", "2024-03-02T10:00", "2024-03-02T10:00+05:30:15"])
def test_every_result_fits_its_schema_whatever_the_time(call, time):
    """`call` checks each result, formats included, as the TypeScript client does."""
    id_ = call("remember", text="The kiln is in Porto.", time=time, session="kiln")["id"]
    assert call("recall", query="kiln")["messages"][0]["time"].startswith("2024-03-02T")
    assert call("ask", question="Where is the kiln?")["evidence"][0]["time"]
    assert call("list", session="kiln")["messages"] == [call("get", id=id_)]
    call("correct", id=id_, text="The kiln is in Braga.")
    call("forget", ids=[id_])


def test_forget_erases_what_list_shows(tmp_path):
    pick = random.Random(0)
    choices = {
        "session": ["s", "t"],
        "speaker": ["Bo", "Cy"],
        "since": ["2025-06-01", "2025-06-01T12:00Z"],
        "until": ["2025-06-02", "2025-06-01T23:00+09:00"],
        "where": [{"n": 1}, {"n": {"$gte": 1}}],
        "ids": [[f"m{n}" for n in range(0, 24, 2)], ["m1", "m1#2", "m3"]],
    }
    said = [
        {"id": f"m{n}", "text": f"Note {n}", "n": n % 3}
        | {"session": pick.choice("st"), "speaker": pick.choice(["Bo", "Cy"])}
        | {"time": f"2025-06-0{1 + n % 3}T{pick.choice(['01:00+09:00', '23:00-07:00', '12:00'])}"}
        for n in range(24)
    ]
    db, counts = tmp_path / "m.db", set()
    with Memory(db, embeddings=None) as memory, serving("--db", db) as call:
        for _ in range(20):
            memory.forget(user="default", erase="later")
            memory.add(said)
            given = {name: pick.choice(choices[name]) for name in pick.sample([*choices], 2)}
            listed = {one["id"] for one in call("list", limit=100, **given)["messages"]}
            counted = {"forgotten": len(listed)}
            assert call("forget", **given, dry_run=True) == counted | {"dry_run": True}
            assert call("forget", **given) == counted
            assert {one["id"] for one in said} - {one.id for one in memory.messages()} == listed
            counts.add(len(listed))
    assert len(counts) > 4


def test_a_change_refuses_what_it_would_ignore(call):
    id_ = call("remember", text="Keep me.", session="kept", client="extra")["id"]
    for name in "user", "before", "k":
        assert name in call.error("forget", session="kept", **{name: "x"})
    for name, empty in ("ids", []), ("speaker", ""), ("until", ""), ("where", {}):
        assert f"{name} is empty" in call.error("forget", session="kept", **{name: empty})
    assert "dry_run" in call.error("correct", id=id_, text="Changed.", dry_run=True)
    assert call.tools()["forget"].input_schema["additionalProperties"] is False
    assert texts(call("list", session="kept")) == ["Keep me."]
    assert call("forget", session="kept", speaker=None) == {"forgotten": 1}


def test_correct_and_forget_name_the_replies_that_repeat_the_text(call):
    said = {"text": "The spare key is in shed 14.", "speaker": "user", "session": "shed"}
    id_ = call("remember", **said)["id"]
    reply = {"text": "Noted: the spare key is in shed 14.", "speaker": "assistant"}
    echo = call("remember", **said | reply)["id"]
    assert call("forget", ids=[id_], dry_run=True)["echoes"] == [echo]
    assert call("correct", id=id_, text="The spare key is in shed 41.")["echoes"] == [echo]
    assert call("forget", session="shed") == {"forgotten": 2}


def test_a_long_message_is_forgotten_by_the_id_that_recall_gives(call):
    id_ = call("remember", text="The tide came in. " * 400 + "Then a walrus sang.")["id"]
    best = call("recall", query="walrus")["messages"][0]
    assert (best["id"], "walrus" in best["text"], len(best["text"]) < 4000) == (id_, True, True)
    assert texts(call("list"))[-1].endswith("get returns all of it]")
    assert call("get", id=id_)["text"].endswith("walrus sang.")
    assert call("forget", ids=[id_]) == {"forgotten": 1}


def test_metadata_filters_every_tool_and_pages_end(call):
    ids = [call("remember", text=f"Step {n} is done.", metadata={"n": n})["id"] for n in range(5)]
    where = {"n": {"$gte": 2}}
    assert len(texts(call("recall", query="step", where=where))) == 3
    assert "Step 1" in call("ask", question="Which step is done?", where={"n": 1})["text"]
    first = call("list", limit=2, where=where)
    last = call("list", limit=2, where=where, after=first["next"])
    assert [one["id"] for one in first["messages"] + last["messages"]] == ids[2:]
    assert last["next"] is None
    assert call("correct", id=ids[0], text="Step 0 failed.")["metadata"] == {"n": 0}
    assert call("get", id=ids[0])["text"] == "Step 0 failed."
    assert call("forget", where={"n": {"$gte": 0}}) == {"forgotten": 5}


def test_the_threshold_leaves_out_weak_hits(call):
    for text in "My dentist is Duarte.", "The gym is near a dentist.":
        call("remember", text=text, session="teeth")
    hits = call("recall", query="Who is my dentist?")["messages"][:2]
    weak, best = sorted(hits, key=lambda hit: hit["relevance"])
    between = (best["relevance"] + weak["relevance"]) / 2
    assert texts(call("recall", query="Who is my dentist?", threshold=between)) == [best["text"]]
    call("forget", session="teeth")


def test_a_note_remembered_three_times_is_one_hit(call):
    note = {"text": "The boiler code is 77.", "session": "boiler"}
    old = [call("remember", **note, time=f"2024-03-0{day}")["id"] for day in (1, 2)]
    said = [call("remember", **note | {"text": t}) for t in (note["text"], "the boiler code is 77")]
    assert [one["is_new"] for one in said] == [True, False] and said[0]["id"] == said[1]["id"]
    call("remember", text="The boiler is in the attic.", session="boiler")
    best, other = call("recall", query="boiler code", k=2)["messages"]
    assert (best["id"], best["repeats"]) == (said[0]["id"], sorted(old))
    assert "attic" in other["text"]
    assert call("remember", **note)["is_new"]  # it may undo what was said in between
    call("forget", session="boiler")


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("remember", {"text": " "}, "empty"),
        ("remember", {"text": "Hello", "time": "soon"}, "ISO"),
        ("recall", {"query": ""}, "empty"),
        ("recall", {"query": "x", "k": 0}, "greater than or equal to 1"),
        ("recall", {"query": "x", "where": {"n": {"$near": 1}}}, "$gte"),
        ("recall", {"query": "x", "threshold": 2}, "less than or equal to 1"),
        ("get", {"id": "nothing"}, "no message"),
        ("ask", {"question": ""}, "empty"),
        ("ask", {"question": "When?", "since": "2025-01-01", "until": "2024-01-01"}, "Swap"),
    ],
)
def test_the_model_is_told_its_mistake(call, name, arguments, told):
    assert told in call.error(name, **arguments)


def test_ask_uses_the_named_model(tmp_path):
    with (
        ChatServer([answer("In Porto [n1]")]) as model,
        serving("--db", tmp_path / "m.db", "--model", "m", "--base-url", model.url) as call,
    ):
        call("remember", text="I moved to Porto.")
        found = call("ask", question="Where did I move?")
    assert (found["text"], found["gaps"], found["stop_reason"]) == ("In Porto [e1]", [], "complete")


def test_stdout_carries_only_the_protocol_and_it_ends_with_its_input(tmp_path):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    arguments = [sys.executable, *COMMAND, "--db", tmp_path / "m.db"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(arguments, text=True, **pipes) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline()) if "id" in message else None

        assert send(id=1, method="initialize", params=hello)["result"]["serverInfo"]["name"]
        send(method="notifications/initialized")
        asked = {"name": "ask", "arguments": {"question": "Who?"}}
        assert "Not found" in str(send(id=2, method="tools/call", params=asked)["result"])
        assert server.communicate() == ("", "")
    assert server.returncode == 0


def test_without_the_extra_it_names_it(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "mcp.server.mcpserver", None)
    with pytest.raises(SystemExit, match="1"):
        main(["mcp", "--db", str(tmp_path / "m.db")])
    assert "memr3[mcp]" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_it_serves_a_store_of_either_engine(location):
    with serving("--db", location, "--user", "ana") as call:
        id_ = call("remember", text="Rita works at the zoo.")["id"]
        call("correct", id=id_, text="Rita works at the aquarium.")
        assert texts(call("recall", query="Rita")) == ["Rita works at the aquarium."]
        assert "aquarium" in call("ask", question="Where does Rita work?")["text"]
        assert call("forget", ids=[id_]) == {"forgotten": 1}
        assert texts(call("recall", query="Rita")) == []
