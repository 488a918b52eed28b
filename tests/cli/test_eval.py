import json
import subprocess
import sys
import threading

import pytest

from memr3.cli import main
from tests.support.chat_server import ChatServer, Reply
from tests.support.eval_data import answer_and_judge, write_chat


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMR3_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    write_chat(tmp_path / "chat.jsonl")
    return tmp_path


@pytest.fixture
def memr3_eval(capsys):
    def run(arguments):
        with pytest.raises(SystemExit) as exit_:
            main(["eval", *arguments.split()])
        return exit_.value.code, *capsys.readouterr()

    return run


def test_a_run_prints_its_tables_and_saves_its_reports(memr3_eval, folder):
    status, out, err = memr3_eval("chat.jsonl --no-embeddings --token-budget 100")
    [saved] = (folder / "runs").iterdir()
    assert status == 0 and "one search, equal tokens" in out and f"{saved.name}/report.html" in err
    names = {"run.json", "records.jsonl", "summary.json", "latency.json", "results.md"}
    assert {path.name for path in saved.iterdir()} == {*names, "report.html"}
    summary = json.loads((saved / "summary.json").read_text())
    assert [(e["method"], e["questions"]) for e in summary] == [("memr3", 12), ("bm25", 12)]
    status, _, err = memr3_eval(f"chat.jsonl --no-embeddings --out runs/{saved.name}")
    assert status == 1 and "token_budget was [100]" in err


def test_a_judged_run_survives_a_kill(memr3_eval, folder, monkeypatch):
    stuck = threading.Event()

    def hang(request):
        stuck.set()
        return Reply(delay=120)

    with ChatServer([*[answer_and_judge] * 40, *[hang] * 2], default=answer_and_judge) as server:
        command = f"chat.jsonl --no-embeddings --model m --base-url {server.url} --json"
        arguments = f"-m memr3 eval {command} --concurrency 2 --out killed".split()
        with subprocess.Popen([sys.executable, *arguments]) as process:
            try:
                while not stuck.wait(0.1):
                    assert process.poll() is None
            finally:
                process.kill()
        kept = (folder / "killed/records.jsonl").read_text()
        assert kept.count("\n") >= 10 and not (folder / "killed/summary.json").exists()
        server.replies.clear()
        # Saving a source file while the tests run would rightly have the resume refused.
        code = json.loads((folder / "killed/run.json").read_text())["settings"]["memr3_code"]
        monkeypatch.setattr("memr3.eval.plan._code_digest", lambda: code)
        status, resumed, err = memr3_eval(f"{command} --out killed")
        assert status == 0 and "Warning" not in err, err
        _, whole, _ = memr3_eval(f"{command} --out whole --replies other")
    records = (folder / "killed/records.jsonl").read_text()
    assert records.startswith(kept) and records.count("\n") == 3 * 15
    assert resumed == whole == (folder / "killed/summary.json").read_text()
    assert [(e["judged_lenient"], e["judged_strict"]) for e in json.loads(whole)] == [(100, 25)] * 2


def test_a_dry_run_writes_nothing(memr3_eval, folder):
    with ChatServer() as server:
        model = f"--model m --base-url {server.url} --price 1 2"
        status, out, _ = memr3_eval(f"chat.jsonl --method bm25 {model} --dry-run")
    assert status == 0 and not server.requests and not (folder / "runs").exists()
    assert out.split("total")[1].split()[:2] == ["15", "39"]


def test_a_method_that_always_fails_is_an_error(memr3_eval, folder, monkeypatch):
    (folder / "broken_backend.py").write_text("def make(ms):\n    return lambda q, k: 1 / 0\n")
    monkeypatch.setattr(sys, "path", list(sys.path))
    status, out, err = memr3_eval("chat.jsonl --method memr3 --backend broken_backend:make")
    assert status == 1 and "failed" in out and "15 trials failed" in err and "ZeroDivision" in err


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("locomotive", "no data set"),
        ("musique", "--data"),
        ("missing.toml", "cannot read missing.toml"),
        ("chat.jsonl --split dev", "'all', 'tune' or 'test'"),
        ("chat.jsonl -k 0", "k is 0"),
    ],
)
def test_a_mistake_is_one_line(memr3_eval, arguments, problem):
    status, out, err = memr3_eval(arguments)
    assert (status, out, err.count("\n")) == (1, "", 1) and problem in err
