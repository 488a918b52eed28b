"""What the hook adds and stores, and that nothing makes it break the agent."""

import io
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from memr3 import Memory
from memr3.importers.formats.agent_tools import tool_record
from memr3.integrations.coding import events
from memr3.integrations.coding.hook import Hook
from memr3.notes.standing import turns
from tests.coding_agents import history
from tests.coding_agents.support import Desk

KEY = "ghp_" + "a1B2" * 9


def process(desk, *arguments, program=("-m", "memr3")):
    words = [sys.executable, *program, "hook", *arguments, "--db", desk.db]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(words, text=True, **pipes)


@pytest.fixture(scope="module")
def lived_in(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("history").resolve())
    for folder, sessions in (desk.shop, history.SHOP), (desk.blog, history.BLOG):
        for its_turns in sessions:
            session = desk.session(folder)
            for turn in its_turns:
                session.turn(*turn)
    return desk


@pytest.mark.parametrize(("project", "question", "answer"), history.QUESTIONS)
def test_six_questions_to_each_of_two_projects(lived_in, project, question, answer):
    session = lived_in.session(getattr(lived_in, project))
    added = session.start() + "\n" + session.prompt(question)
    with lived_in.open() as memory:
        memory.forget(session=f"claude-code-{session.id}", erase="later")
    session.log.unlink()
    assert answer in added
    others = {"shop": ["jest", "Eleventy", "feed.js"], "blog": ["vitest", "Postgres", "always use"]}
    assert not [word for word in [*others[project], "FILE BODY"] if word in added]
    lines = [line for line in added.splitlines() if line.startswith("- ")]
    assert len(lines) == len(set(lines)) and all(line[2:4] == "20" for line in lines)


def test_a_prompt_gets_what_bears_on_it_once_and_otherwise_nothing(desk):
    desk.session().turn("Why is the importer slow?", "The importer opens one connection a row.")
    session = desk.session()
    assert session.turn("Write a haiku about autumn.", "Leaves fall.") == ""
    assert "one connection a row" in session.turn("Why is the importer so slow?", "As before.")
    assert session.turn("Is the importer slow?", "Yes.") == ""
    assert session.prompt("Which haiku about autumn?") == ""
    assert "one connection" not in session.start("resume")
    assert "one connection a row" in session.start("compact")
    assert [text for _, text in desk.said() if "Memory from" in text] == []


def test_a_fork_gets_and_stores_nothing_of_its_parents_again(desk):
    desk.session().turn("Which port does staging use?", "Staging uses port 8443.")
    parent, fork = desk.session(), desk.session()
    assert "8443" in parent.turn("What is the port of staging?", "The staging port is as it was.")
    fork.log.write_text(parent.log.read_text().replace(parent.id, fork.id))
    fork.last = parent.last
    assert fork.start("fork") + fork.turn("Staging uses which port?", "That one.") == ""
    assert len(desk.said()) == 6


def test_a_pin_applies_everywhere(desk):
    with desk.open() as memory:
        memory.pin(memory.add({"text": "Answer in British English.", "speaker": "user"}).ids)
        memory.add({"text": "Always tell my sister first.", "speaker": "user"})
    for folder in desk.shop, desk.blog:
        added = (session := desk.session(folder)).start()
        assert ("British English" in added, "sister" in added) == (True, False)
        assert session.prompt("British English?") == ""


@pytest.mark.parametrize("filler", ["many words ", "缓存很慢。", '"\\\x01'])
def test_what_is_added_is_within_every_agents_limit(desk, filler):
    with desk.open() as memory:
        place = {"metadata": {"project": str(desk.shop)}, "session": "old"}
        speakers = ["user", "tool", "assistant"] * 8
        said = [
            {"text": f"Always use the cache {n}. {filler * 300}", "speaker": speaker} | place
            for n, speaker in enumerate(speakers)
        ]
        memory.pin(memory.add(said).ids[:9])
    for added in desk.session().start(), desk.session().prompt("Always use the cache 16?"):
        assert 1000 < len(added.encode()) < 10_000


def test_a_turn_is_stored_as_it_happens_with_its_tools_and_no_secret(desk):
    session = desk.session()
    session.prompt(f"Deploy with {KEY}")
    assert desk.said() == [("user", "Deploy with [SECRET_DETECTED]")]
    session.tool("Read", "FILE BODY", file_path=str(desk.shop / "a.py"))
    session.tool("Bash", "FILE BODY", command="cat > b.py <<'END'\nFILE BODY\nEND")
    session.tool("Bash", f"Exit code 2\nbuilding\nfatal: bad token {KEY}", True, command="make")
    session.reply("The token is refused.")
    assert desk.said()[1:] == [
        ("tool", "Read a.py: succeeded."),
        ("tool", "Ran `cat > b.py <<'END' …`: succeeded."),
        ("tool", "Ran `make`: failed with exit code 2.\nfatal: bad token [SECRET_DETECTED]"),
        ("assistant", "The token is refused."),
    ]
    assert {json.dumps(one.metadata) for one in desk.stored()} == {
        json.dumps({"project": str(desk.shop), "branch": "main"})
    }
    files = [file for file in desk.home.glob("memory.db*/**/*") if file.is_file()]
    assert not any(KEY.encode() in file.read_bytes() for file in [desk.db, *files])


def test_words_said_again_are_kept_and_an_import_adds_nothing(desk, location):
    desk.db, session = location, desk.session()
    for _ in range(3):
        session.turn("go on", ("make", None), "Done.")
    with desk.open() as memory:
        assert [one.speaker for one in memory.messages()] == ["user", "tool", "assistant"] * 3
        assert (memory.import_file(session.log).added, len(memory.messages())) == (0, 9)


def test_a_log_that_lags_or_is_cut_short_loses_and_doubles_nothing(desk):
    session = desk.session()
    session.prompt("Build it.")
    whole = session.log.read_text()
    session.log.write_text(whole + '{"type": "assis')
    session.send("Stop", last_assistant_message="Built.")
    assert desk.said() == [("user", "Build it."), ("assistant", "Built.")]
    session.log.write_text(whole)
    session.tool("Bash", command="make")
    session.write("assistant", "Built.")
    desk.session().start()
    assert sorted(text for _, text in desk.said()) == [
        "Build it.",
        "Built.",
        "Ran `make`: succeeded.",
    ]
    assert desk.failures == ""


def test_what_was_forgotten_or_corrected_does_not_come_back_from_the_log(desk):
    session = desk.session()
    session.prompt("My salary is 70k.")
    with desk.open() as memory:
        memory.forget(ids=[memory.messages()[0].id])
        session.reply("Noted: 70k.")
        memory.correct(memory.messages()[0].id, "Noted.")
        session.turn("Next.", "OK.")
        memory.import_file(session.log)
    assert [text for _, text in desk.said()] == ["Noted.", "Next.", "OK."]


def test_what_a_locked_store_missed_is_taken_from_the_log(desk, monkeypatch):
    monkeypatch.setattr(events, "_WAIT", 0.01)
    desk.session().turn("Always use pnpm.", "OK.")
    with closing(sqlite3.connect(desk.db, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        session = desk.session()
        assert "Always use pnpm." in session.start()
        session.turn("Use port 8443.", ("make", None), "Port set.")
    assert len(desk.said()) == 2 and "still using the store" in desk.failures
    assert "Port set." in desk.session().start()
    assert len(desk.said()) == 5


def test_a_deleted_user_does_not_come_back_from_the_logs(desk):
    running, left = desk.session(), desk.session()
    running.turn("My salary is 70k.", "Noted.")
    left.prompt("My address is 4 Elm Road.")
    with desk.open() as memory:
        memory.forget(user="default")
    assert desk.session().start() == ""
    running.turn("Next.", "OK.")
    assert (desk.said(), desk.failures) == ([("user", "Next."), ("assistant", "OK.")], "")


def test_a_log_that_always_stops_the_hook_is_given_up(desk):
    desk.session().turn("Always use pnpm.", "OK.")
    desk.session().prompt("A huge paste.")
    stopped = (
        "import os; from memr3.integrations.coding.events import Event; "
        "Event._store_log = lambda *_: os._exit(0); import memr3.__main__"
    )
    event = json.dumps(desk.session().event("SessionStart"))
    said = [process(desk, "claude", program=("-c", stopped)).communicate(event) for _ in range(3)]
    assert ["pnpm" in out for out, _ in said] == [False, False, True]
    assert "memr3 import" in desk.failures


def test_a_log_from_a_worktree_that_is_gone_keeps_its_project(desk):
    (tree := desk.home / "tree").mkdir()
    (tree / ".git").write_text(f"gitdir: {desk.shop}/.git")
    (desk.shop / ".git/commondir").write_text(".")
    (session := desk.session(tree)).prompt("Add refunds.")
    session.write("assistant", "The webhook is still to do.")
    shutil.rmtree(tree)
    assert "The webhook is still to do." in desk.session().start()


def test_commands_behind_one_runner_are_all_given(desk):
    commands = "uv run ruff", "uv run pytest -q", "cd web && yarn dev", "cd web && yarn vitest"
    desk.session().turn("Check it.", *((one, None) for one in commands), "Fine.")
    desk.session().turn("Hello.", "Hello.")
    opening = desk.session().start()
    assert [one for one in commands if one not in opening] == []


def test_a_file_that_is_printed_or_written_is_not_stored(desk):
    session = desk.session()
    session.tool("Bash", "Exit code 1\nerror: FILE BODY", command="cat ci.log")
    session.tool("Bash", command="cat > a <<\\EOF\nFILE BODY\nEOF\nmake")
    session.send("Stop")
    assert [text for _, text in desk.said()] == [
        "Ran `cat ci.log`: succeeded.",
        "Ran `cat > a <<\\EOF … make`: succeeded.",
    ]
    read = tool_record("read_file", {"path": "a"}, "Exit code 1\nFILE BODY", False, "")
    assert read == "read_file a: succeeded."


def test_a_log_past_the_limit_is_left_to_import(desk, monkeypatch):
    monkeypatch.setattr(events, "_LARGEST_LOG", 10)
    (session := desk.session()).turn("Build it.", ("make", None), "Built.")
    assert (len(desk.said()), "memr3 import" in desk.failures) == (2, True)
    with desk.open() as memory:
        assert memory.import_file(session.log).added == 1


@pytest.mark.parametrize(
    ("arguments", "event", "cause"),
    [
        (["claude"], b"", "JSONDecodeError"),
        (["claude"], b"\xff[", "JSONDecodeError"),
        (["claude"], b"[]", "no hook_event_name"),
        (["codex"], b'{"hook_event_name": "Stop", "session_id": 5}', "no session_id"),
        (["cursor"], b"{}", "invalid choice"),
        (["claude", "--user"], b"{}", "expected one argument"),
    ],
)
def test_bad_input_is_logged(desk, arguments, event, cause):
    (hook := Hook(["--db", str(desk.db), *arguments])).run(io.BytesIO(event))
    assert (hook.output, cause in desk.failures) == ({}, True)


def test_an_event_that_it_does_not_know_or_a_subagents_stores_nothing(desk):
    session = desk.session()
    session.send("SubagentStop", last_assistant_message="A subagent's report.")
    session.send("UserPromptSubmit", prompt="A subagent's task.", agent_id="a1")
    assert desk.said() == []


def test_the_process_exits_0_on_a_bad_flag_a_bad_store_and_an_event_that_never_ends(desk):
    desk.db.write_text("no store")
    hurried = (
        "from memr3.integrations.coding import hook; hook.SECONDS = 0.1; import memr3.__main__"
    )
    event = json.dumps(desk.session().event("UserPromptSubmit", prompt="Hello"))
    with process(desk, "claude", program=("-c", hurried)) as waiting:
        assert (waiting.wait(), waiting.stdout.read()) == (0, "{}\n")
    for one in process(desk, "claude", "--bogus"), process(desk, "gemini"):
        assert (one.communicate(event.replace("UserPromptSubmit", "BeforeAgent"))[0]) == "{}\n"
        assert one.returncode == 0
    assert all(cause in desk.failures for cause in ("stopped after", "--bogus", "memory.db"))
    assert desk.db.read_text() == "no store"


def test_sessions_run_at_once_and_load_no_model(desk):
    sessions = [desk.session() for _ in range(4)]
    running = [
        process(desk, "claude", program=("-X", "importtime", "-m", "memr3")) for _ in sessions
    ]
    for n, (session, one) in enumerate(zip(sessions, running, strict=True)):
        session.write("user", f"Task {n} of the build.")
        one.stdin.write(
            json.dumps(session.event("UserPromptSubmit", prompt=f"Task {n} of the build."))
        )
        one.stdin.close()
    for one in running:
        with one:
            loaded = {line.split()[-1] for line in one.stderr}
        assert one.returncode == 0
        assert not loaded & {"onnxruntime", "langgraph", "langchain_core", "typer", "httpx"}
    desk.session().start()  # which takes up what a slow machine left
    with Memory(desk.db, embeddings=None) as memory:
        assert len(memory.messages()) == 4


def test_a_long_project_is_scored_once_and_again_after_a_change(desk, monkeypatch):
    scored, score = [], turns.lasting
    monkeypatch.setattr(turns, "lasting", lambda texts: scored.extend(texts) or score(texts))
    said = ["Always use pnpm, never npm.", *(f"rename file {n}" for n in range(1000))]
    with desk.open() as memory:
        place = {"speaker": "user", "session": "s", "metadata": {"project": str(desk.shop)}}
        ids = memory.add({"text": text} | place for text in said).ids
        assert all("Always use pnpm" in desk.session().start() for _ in range(2))
        assert len(scored) == 1001 + 800
        assert "pnpm" not in desk.session(desk.blog).start()
        left_out = next(n for n, text in enumerate(said) if text not in scored[1001:])
        memory.correct(ids[left_out], "Always indent with tabs, never spaces.")
    assert "indent with tabs" in desk.session().start()
