import pytest

from memr3 import Memory


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def location(path):
    """Where a store of any engine can be made. `path` is for tests of SQLite's file."""
    return path


@pytest.fixture
def memory(path):
    """Words only, so that a search returns nothing but matches and their neighbours."""
    with Memory(path, embeddings=None) as opened:
        yield opened
