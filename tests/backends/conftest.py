import os
import tempfile

import pytest

from tests.backends import servers
from tests.backends.stores import EMBEDDINGS

# mem0 writes to this folder as it is imported.
_MEM0_DIR = tempfile.TemporaryDirectory(prefix="memr3-mem0-")
os.environ["MEM0_DIR"] = _MEM0_DIR.name


@pytest.fixture(scope="session")
def embeddings():
    return EMBEDDINGS


@pytest.fixture(scope="session")
def postgres_url():
    with servers.postgres() as url:
        yield url


@pytest.fixture
def zep_server():
    with servers.ZepServer() as server:
        yield server
