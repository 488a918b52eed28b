import pytest

from memr3 import Memory


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def memory(location):
    """Words only, so that a search returns nothing but matches and their neighbours."""
    with Memory(location, embeddings=None) as opened:
        yield opened
