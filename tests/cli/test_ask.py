"""The commands demo, ask and search, and what all commands share."""

import json
import shlex
import subprocess
import sys

import pytest

from memr3 import Answer, Memory
from memr3.cli.app import main
from memr3.samples import CONVERSATION
from tests.support.chat_server import ChatServer, error


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMR3_DB", "t.db")
    monkeypatch.setenv("MEMR3_USER", "ana")
    with Memory("t.db", embeddings=None) as memory:
        memory.import_file(CONVERSATION, user="ana")

    def run(line):
        with pytest.raises(SystemExit) as end:
            main(shlex.split(line))
        return end.value.code, *capsys.readouterr()

    return run


def test_the_demo_hops_dates_and_abstains(run):
    status, out, _ = run("demo --json")
    hops, when, unknown = map(Answer.model_validate, json.loads(out))
    assert status == 0
    assert "Aquarium" in hops.text and len(hops.steps) > 2
    assert "19 May 2024" in when.text
    assert unknown.evidence == [] and unknown.gaps
    assert "invented" in run("demo")[1]


def test_ask_shows_rounds_on_stderr_and_the_answer_on_stdout(run):
    status, out, err = run('ask "When did Ben run the half marathon?"')
    assert status == 0
    assert 'Ben, 20 May 2024: "I ran the half marathon yesterday' in out
    assert '" (yesterday = 19 May 2024) [e1]' in out
    assert "[e1] m17" in out and "Round 1" not in out
    assert "Round 1: When did Ben" in err and "closed: When did Ben" in err


def test_ask_json_is_the_answer(run):
    answer = Answer.model_validate_json(run('ask "What is the door code?" --json')[1])
    assert answer.evidence[0].snippet_id == "m26"


def test_ask_with_a_model(run):
    with ChatServer() as server:
        status, out, _ = run(f'ask "What is the door code?" --model m --base-url {server.url}')
    assert status == 0 and "1 model call" in out and len(server.requests) == 1
    with ChatServer([error(401)]) as server:
        status, out, err = run(f'ask "Who?" --model m --base-url {server.url}')
    assert (status, out, err.count("\n")) == (1, "", 1) and "key" in err


def test_search(run):
    assert (
        run("search KL-204 -k 1")[1]
        == "m26, Ana, 7 July 2024\n  It is yours. The door code is KL-204.\n"
    )
    assert [hit["id"] for hit in json.loads(run("search Fig --session april -k 1 --json")[1])] == [
        "m13"
    ]
    assert run("search zebra") == (0, "", "Nothing matches.\n")


def test_stored_text_cannot_drive_the_terminal(run):
    with Memory("t.db", embeddings=None) as memory:
        memory.add({"text": "zebra \x1b]0;x\x07 [red]", "speaker": "\x1b[2J"}, user="ana")
    for line in "search zebra", "ask zebra":
        _, out, err = run(line)
        assert "[red]" in out and not set("\x1b\x07") & set(out + err)


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ('ask " "', "Ask in words"),
        ('search ""', "Give some words"),
        ("ask Who --db none.db", "memr3 import FILE --db none.db"),
        ("ask Who --user bob", "--user with one of: ana"),
        ("search Who --since soon", "2024-03-02"),
        ("ask Who --max-rounds 0", "1 or more"),
        ("ask Who --model gpt-4.1-mini", "OPENAI_API_KEY"),
        ("ask", "memr3 ask --help"),
        ("ask Who --nonsense", "memr3 ask --help"),
        ("aks", "memr3 --help"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_fix(run, tmp_path, line, fix):
    status, out, err = run(line)
    assert status != 0 and out == ""
    assert err.startswith("Error: ") and err.count("\n") == 1 and fix in err
    assert not (tmp_path / "none.db").exists()


@pytest.mark.parametrize(
    ("line", "unwanted"), [("--help", "numpy pydantic"), ("search cat", "langgraph langchain_core")]
)
def test_quick_commands_load_nothing_heavy(run, line, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "memr3", *line.split()]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {entry.rpartition("|")[2].strip() for entry in imports.splitlines()}
    assert "typer" in loaded and loaded.isdisjoint(unwanted.split())


def test_locomo_from_import_to_answer(run, data_dir, monkeypatch):
    monkeypatch.delenv("MEMR3_USER")
    file = shlex.quote(str(data_dir / "locomo/locomo10.json"))
    assert json.loads(run(f"import {file} --no-embeddings --json")[1])["added"] == 5882
    out = run('ask "When did Caroline go to the LGBTQ support group?" --user conv-26')[1]
    assert "[e1] D1:3, Caroline, 8 May 2023" in out and "(yesterday = 7 May 2023)" in out
