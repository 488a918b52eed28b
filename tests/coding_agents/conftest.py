import pytest

from memr3.cli.app import main
from tests.coding_agents.support import Desk


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "XDG_DATA_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME":
        monkeypatch.delenv(name, raising=False)
    return Desk(tmp_path.resolve())


@pytest.fixture
def run(desk, capsys):
    """Run a command on the desk's store. Gives the exit status, stdout and stderr."""

    def run(*words):
        with pytest.raises(SystemExit) as end:
            main([*map(str, words), "--db", str(desk.db), "--no-embeddings"])
        return end.value.code, *capsys.readouterr()

    return run
