import pytest

from tests.real_model.server import llama_server


@pytest.fixture(scope="session")
def real_server():
    """The base URL of a real small model; its name is `tests.real_model.server.NAME`."""
    with llama_server() as url:
        yield url
