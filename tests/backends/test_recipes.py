"""The recipes in backends/ run as they are. In this process, so that libraries load once."""

import json
import runpy
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "backends"
NAMES = sorted(path.stem.removeprefix("with_") for path in FOLDER.glob("with_*.py"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(FOLDER / script), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", [n for n in NAMES if n not in ("milvus", "postgres", "zep")])
def test_recipe(run, name, tmp_path):
    assert "sister Rita" in run(f"with_{name}.py")
    assert not list(tmp_path.iterdir())


@pytest.mark.engines
@pytest.mark.parametrize("name", ["milvus", "postgres"])
def test_engine_recipe(run, name, postgres_url, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", postgres_url)
    assert "sister Rita" in run(f"with_{name}.py")


def test_zep_recipe(run, zep_server, monkeypatch):
    from zep_cloud import Edge

    zep_server.add("ana", Edge(uuid_="1", fact="Ana has a sister Rita"))
    monkeypatch.setenv("ZEP_API_KEY", "key")
    monkeypatch.setenv("ZEP_BASE_URL", zep_server.url)
    assert run("with_zep.py", "ana", "Who is Ana's sister?").count("sister Rita") == 2


@pytest.mark.engines
def test_the_comparison_prints_a_row_for_each_backend(run, postgres_url, monkeypatch, tmp_path):
    turns = ["My sister Rita drove up.", "I ran a race.", "Rita works at the aquarium."]
    session = [{"speaker": "Ana", "dia_id": f"D1:{n}", "text": t} for n, t in enumerate(turns, 1)]
    conversation = {"session_1_date_time": "1:56 pm on 8 May, 2023", "session_1": session}
    qa = {"question": "Who is Ana's sister?", "answer": "Rita", "evidence": ["D1:1"], "category": 4}
    data = tmp_path / "invented.json"
    data.write_text(json.dumps([{"sample_id": "c", "conversation": conversation, "qa": [qa]}]))
    monkeypatch.setenv("DATABASE_URL", postgres_url)
    monkeypatch.setenv("MEMR3_CACHE_DIR", str(tmp_path))
    rows = run("compare.py", data, "--all").splitlines()[2:]
    assert len(rows) == 12
    assert all(row.split(" | ")[2] == "100.0" for row in rows)
