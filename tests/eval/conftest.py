import pytest

from tests.support.eval_data import write_chat


@pytest.fixture(autouse=True)
def cache_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMR3_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "eval"


@pytest.fixture
def chat(tmp_path):
    return write_chat(tmp_path / "chat.jsonl")
