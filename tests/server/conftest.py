import pytest
from playwright.sync_api import expect

from memr3 import Memory
from memr3.samples import CONVERSATION
from tests.support.browser import chromium
from tests.support.http_server import TOKEN, on_thread

expect.set_options(timeout=30_000)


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


@pytest.fixture(scope="module")
def browser(running):
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def window(browser):
    page = browser.new_page(timezone_id="America/Los_Angeles")
    page.set_default_timeout(30_000)
    return page


@pytest.fixture
def tab(window, server):
    """Signed in, in Los Angeles. A script error, or a request to another site, fails the test."""
    faults = []

    def note_request(request):
        faults.extend([request.url] * (not request.url.startswith("http://127.0.0.1:")))

    def note_error(error):
        faults.append(error)

    window.on("request", note_request)
    window.on("pageerror", note_error)
    window.set_viewport_size({"width": 1000, "height": 600})
    window.goto(f"{server.url}/?token={TOKEN}")
    yield window
    window.evaluate("sessionStorage.clear()")
    window.remove_listener("request", note_request)
    window.remove_listener("pageerror", note_error)
    assert faults == []
