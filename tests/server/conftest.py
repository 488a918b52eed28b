import pytest

from memr3 import Memory
from memr3.samples import CONVERSATION
from tests.support.http_server import TOKEN, on_thread


@pytest.fixture(scope="module")
def running(request, tmp_path_factory):
    """On SQLite, unless a test parametrizes it with "postgres"."""
    location = tmp_path_factory.mktemp("served") / "memory.db"
    if getattr(request, "param", None) == "postgres":
        location = request.getfixturevalue("postgres_server").new_url()
    with Memory(location, embeddings=None) as memory, on_thread(memory) as served:
        yield served


@pytest.fixture
def server(running):
    """A server on an empty store."""
    yield running
    for user in running.memory.users():
        running.memory.forget(user=user, erase="later")


@pytest.fixture
def ana(server):
    """A client with Ana's key, under her routes. Her memory holds the sample chat."""
    server.memory.import_file(CONVERSATION, user="ana")
    with server.client_of("ana") as client:
        yield client


@pytest.fixture
def admin(server):
    with server.client(TOKEN) as client:
        yield client
