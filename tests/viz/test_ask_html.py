import json

import pytest

import memr3.api
from memr3 import Memory, MemR3
from memr3.cli import main
from memr3.samples import CONVERSATION
from memr3.testing import ScriptedModel, retrieve
from tests.viz import runs


@pytest.fixture
def ask(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with Memory("chat.db", embeddings=None) as memory:
        memory.import_file(CONVERSATION)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(["ask", runs.TWO_HOPS, "--db", "chat.db", *arguments])
        return stopped.value.code, *capsys.readouterr()

    return run


def test_the_page_is_written_and_stdout_is_only_the_answer(ask, tmp_path):
    status, out, err = ask("--html", "trace.html", "--json")
    page = (tmp_path / "trace.html").read_text("utf-8")
    assert status == 0
    assert page.startswith("<!doctype html>")
    assert f"<mark><b>{json.loads(out)['evidence'][0]['quote']}" in page
    assert "The trace is in trace.html" in err


@pytest.mark.parametrize(
    ("target", "message"),
    [(".", "is a folder"), ("no/t.html", "no folder"), ("chat.db", "overwrite the store")],
)
def test_a_bad_target_is_refused_before_the_run(ask, target, message):
    status, out, err = ask("--html", target)
    assert (status, out) == (1, "")
    assert message in err
    assert "Round" not in err


def test_a_run_that_fails_still_leaves_its_page(ask, tmp_path, monkeypatch):
    model = ScriptedModel([retrieve("Rita"), RuntimeError("gone")])
    monkeypatch.setattr(memr3.api, "MemR3", lambda memory, *_, **__: MemR3(memory, model, k=2))
    status, _, err = ask("--html", "trace.html")
    assert status == 1
    assert "gone" in err
    assert ">failed<" in (tmp_path / "trace.html").read_text("utf-8")
