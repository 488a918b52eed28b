"""The server keeps the notes in the background. A scripted model tests control flow only."""

import threading
import time

import pytest

from memr3 import Memory
from tests.support.chat_server import ChatServer, error
from tests.support.http_server import TOKEN, on_thread
from tests.support.notes import chatter, keeper


@pytest.mark.parametrize("upkeep", [True, False])
def test_a_write_is_followed_by_upkeep_for_that_user(upkeep):
    model = keeper()
    with Memory(embeddings=None) as memory, on_thread(memory, model=model, upkeep=upkeep) as server:
        memory.add(chatter(35), user="ben")
        with server.client_of("ana") as ana:
            ana.post("messages", json={"messages": ["I live in Leeds.", *chatter(35)]})
            deadline = time.monotonic() + 60
            while upkeep and not server.service.upkeep.usage.calls and time.monotonic() < deadline:
                time.sleep(0.01)
            first = ana.get("standing").json()["messages"][0]
            metrics = ana.get(f"{server.url}/metrics").text
    assert (first["metadata"]["noted"], len(model.calls)) == (upkeep, upkeep)
    assert f"memr3_upkeep_calls {int(upkeep)}" in metrics


def test_upkeep_has_the_limit_on_replies_that_questions_have():
    with Memory(embeddings=None) as memory, ChatServer(default={"lines": [], "drop": []}) as model:
        memory.add("I live in Leeds.", user="ana")
        with on_thread(memory, model="small", base_url=model.url, max_reply_tokens=77) as server:
            ana = server.client_of("ana")
            assert ana.post("notes", json={"dry_run": True}).json()["passes"] == 1
            assert ana.post("notes", json={}).json()["usage"]["calls"] == 1
    [request] = model.requests
    assert request.get("max_tokens", request.get("max_completion_tokens")) == 77


def test_no_retry_follows_a_client_that_has_left():
    left = threading.Event()
    replies = [lambda _: error(503) if left.wait(60) else None]
    with Memory(embeddings=None) as memory, ChatServer(replies, default=error(503)) as model:
        memory.add("I live in Leeds.")
        with on_thread(memory, model="small", base_url=model.url) as server:
            with server.client(TOKEN).stream("POST", "/ask", json={"question": "Leeds?"}):
                while not model.requests:
                    time.sleep(0.01)
            server.client().get("/healthz")  # by its reply, the server has seen the client leave
            left.set()
    assert len(model.requests) == 1
