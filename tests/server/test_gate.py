"""Who gets in, and what the server tells of them."""

import asyncio
import socket
import sqlite3
import time
from contextlib import closing

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from memr3 import Memory
from memr3.operations import QUESTION_CHARACTERS
from memr3.samples import CONVERSATION
from memr3.server import api, gate, limits, pages
from memr3.server.app import is_loopback
from tests.support.chat_server import ChatServer, error
from tests.support.http_server import TOKEN, on_thread

PRIVATE = [
    *((method, route.path) for route in api.router.routes for method in route.methods),
    *(
        (method, route.path)
        for one in pages.ROUTERS
        for route in one.routes
        for method in route.methods
    ),
    ("POST", "/mcp"),
    ("GET", "/mcp"),
]


def of_ana(path):
    path = path.replace("{user}", "ana").replace("{id:path}", "m1").replace("{id}", "1")
    return path if path.startswith("/v1") else f"{path}?user=ana"


def test_every_route_refuses_no_key_and_another_users(server, ana):
    described = {(m.upper(), p) for p, one in server.app.openapi()["paths"].items() for m in one}
    walked = {(method, path.replace(":path", "")) for method, path in PRIVATE}
    assert described - walked == {("GET", "/healthz"), ("GET", "/metrics")}
    before, key = ana.get("export").content, server.keys.add("ana")
    nobody, ben = server.client(), server.client(server.keys.add("ben"))
    mistyped = server.client(key[:-1] + ("0" if key[-1] != "0" else "1"))
    for method, path in PRIVATE:
        for client, status in (nobody, 401), (mistyped, 401), (ben, 403):
            reply = client.request(method, of_ana(path), json={"text": "Changed"})
            assert reply.status_code == status, (method, path)
    assert ana.get("export").content == before
    assert nobody.get("/metrics").headers["WWW-Authenticate"] == "Bearer"
    assert nobody.get("/healthz").json() == {"status": "ok"}
    assert nobody.get("/openapi.json").json()["security"] == [{"key": []}]


def test_an_admin_key_covers_all_users_until_it_is_revoked(server, ana):
    admin = server.client(key := server.keys.add(None))
    assert admin.get("/v1/users/ana/messages/m1").status_code == 200
    server.keys.revoke(key)
    assert admin.get("/v1/users/ana/messages/m1").status_code == 401


def test_the_link_becomes_a_cookie_and_only_the_token_works_in_a_link(server):
    browser = server.client()
    assert browser.get("/", params={"token": server.keys.add(None)}).status_code == 401
    assert browser.get("/chats", params={"token": TOKEN}).status_code == 401
    reply = browser.get("/", params={"token": TOKEN})
    assert reply.headers["location"] == "/"
    assert "HttpOnly" in reply.headers["set-cookie"] and "=strict" in reply.headers["set-cookie"]
    assert "default-src 'none'" in browser.get("/chats").headers["content-security-policy"]
    browser.post("/sign-out")
    assert browser.get("/chats").status_code == 401


def test_only_a_loopback_server_has_a_link():
    with socket.socket() as probe:
        assert not is_loopback(probe)  # an unbound socket's address is 0.0.0.0
        probe.bind(("127.0.0.1", 0))
        assert is_loopback(probe)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9", "Origin": "http://[::1]:9"}, 200),
        ({"Host": "elsewhere.test"}, 403),
        ({"Host": "localhost.elsewhere.test"}, 403),
        ({"Origin": "https://elsewhere.test"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_refused(admin, headers, status):
    for path in "/healthz", "/v1/users/ana/messages":
        assert admin.get(path, headers=headers).status_code == status


def test_an_allowed_host_and_the_rate_of_each_key(monkeypatch):
    with Memory(embeddings=None) as memory, on_thread(memory, hosts=["Memory.test"], rate=3) as one:
        ana, ben = one.client_of("ana"), one.client_of("ben")
        named = {"Host": "memory.test", "Origin": "https://memory.test"}
        replies = [ana.get("messages", headers=named) for _ in range(4)]
        assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
        assert ben.get("messages").status_code == 200
        later = time.monotonic() + int(replies[-1].headers["Retry-After"])
        monkeypatch.setattr(gate, "monotonic", lambda: later)
        assert ana.get("messages").status_code == 200


def test_a_large_body_is_refused_declared_or_not(server, ana, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 1000)
    body = b'{"messages": ["%s"]}' % (b"word " * 400)
    for content in body, iter([body]):
        reply = ana.post("messages", content=content, headers={"Content-Type": "application/json"})
        assert reply.status_code == 413
    assert ana.post("import?name=a.txt", content=b"word " * 400).json()["added"] == 1


def test_metrics_count_routes_and_hold_no_name_or_text(server, admin):
    admin.post("/v1/users/zebediah/search", json={"query": "quince"})
    admin.get("/v1/users/zebediah/messages/quince")
    admin.get("/zebediah")
    text = admin.get("/metrics").text
    assert 'memr3_requests_total{route="search",status="200"}' in text
    assert 'memr3_requests_total{route="get_message",status="404"}' in text
    assert "zebediah" not in text and "quince" not in text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_mcp_client_reaches_its_keys_user_alone(server, mode):
    async def chat(key, name, query=""):
        headers = {"Authorization": f"Bearer {key}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=120) as http,
            Client(
                streamable_http_client(f"{server.url}/mcp{query}", http_client=http), mode=mode
            ) as c,
        ):
            await c.call_tool("remember", {"text": f"My cat is called {name}."})
            too_long = await c.call_tool("ask", {"question": "cat " * QUESTION_CHARACTERS})
            assert too_long.is_error and "10,000" in too_long.content[0].text
            found = await c.call_tool("recall", {"query": "cat"})
            return [hit["text"] for hit in found.structured_content["messages"]]

    async def at_once():
        ana, ben = server.keys.add("ana"), server.keys.add("ben")
        return await asyncio.gather(
            chat(ana, "Fig"), chat(ben, "Tom"), chat(TOKEN, "Rex", "?user=cy")
        )

    assert asyncio.run(at_once()) == [[f"My cat is called {n}."] for n in ("Fig", "Tom", "Rex")]
    assert server.memory.users() == ["ana", "ben", "cy"]


def tool_call(name, **arguments):
    params = {"name": name, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def test_an_admin_names_the_user(server):
    admin, link = server.client(server.keys.add(None)), server.client(TOKEN)
    remember = tool_call("remember", text="My PIN is 4417.")
    for query in "", "?user_id=ana", "?user=", "?user=ana&user=ben":
        assert admin.post(f"/mcp{query}", json=remember).status_code == 422
    assert "?user=ana" in admin.post("/mcp", json=remember).json()["detail"]
    assert link.post("/mcp?user_id=ana", json=remember).status_code == 422
    assert server.memory.users() == []
    assert link.post("/mcp", json=remember).status_code == 200  # one person's own server
    server.memory.add("Hello", user="ana")
    for client in admin, link:
        assert client.post("/mcp", json=remember).status_code == 422
        assert client.post("/ask", json={"question": "What is my PIN?"}).status_code == 422
        assert client.post("/import?name=a.txt", content=b"Hello").status_code == 422
    assert len(server.memory.messages()) == 1


def test_a_server_started_for_a_user_serves_that_user_to_an_admin():
    with Memory(embeddings=None) as memory, on_thread(memory, user="ana") as server:
        server.client(server.keys.add(None)).post("/mcp", json=tool_call("remember", text="Hi"))
        assert memory.users() == ["ana"]


def test_reads_go_on_while_a_crowd_of_writers_waits(tmp_path):
    async def crowd(server, key, other):
        options = {"headers": {"Authorization": f"Bearer {key}"}, "trust_env": False}
        options |= {"timeout": 120, "limits": httpx2.Limits(max_connections=None)}
        async with httpx2.AsyncClient(base_url=server.url, **options) as http:
            writes = [
                asyncio.create_task(http.post(url, **body))
                for n in range(110)
                for url, body in (
                    ("/v1/users/ana/messages", {"json": {"messages": [f"A {n}"]}}),
                    ("/v1/users/ana/import?name=a.txt", {"content": f"B {n}"}),
                    ("/mcp", {"json": tool_call("remember", text=f"C {n}")}),
                )
            ]
            while server.service.writers.statistics().tasks_waiting < 70:
                await asyncio.sleep(0.05)
            reads = [
                await http.get("/healthz"),
                await http.post("/v1/users/ana/search", json={"query": "fig"}),
                await http.post("/v1/users/ana/ask", json={"question": "Fig?", "stream": True}),
                await http.post("/mcp", json=tool_call("recall", query="fig")),
            ]
            assert not any(write.done() for write in writes)
            other.rollback()
            return reads, await asyncio.gather(*writes)

    with Memory(tmp_path / "m.db", embeddings=None) as memory, on_thread(memory) as server:
        memory.add("Fig is a cat.", user="ana")
        key = server.keys.add("ana")
        with closing(sqlite3.connect(tmp_path / "m.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            reads, writes = asyncio.run(crowd(server, key, other))
        assert {reply.status_code for reply in reads + writes} == {200}
        assert all("Fig is a cat." in reply.text for reply in reads[1:])
        assert len(memory.messages(user="ana")) == 331


def test_a_failing_model_is_explained_to_an_admin_only():
    refusal = error(401, "Wrong key sk-server-secret.")
    with Memory(embeddings=None) as memory, ChatServer(default=refusal) as model:
        memory.import_file(CONVERSATION, user="ana")
        with on_thread(memory, model="small", base_url=model.url) as server:
            plain = server.client_of("ana").post("ask", json={"question": "Who is Fig?"})
            assert plain.status_code == 502 and "log" in plain.text and "127.0" not in plain.text
            told = server.client(TOKEN).post("/v1/users/ana/ask", json={"question": "Who is Fig?"})
            assert told.status_code == 502 and "small" in told.json()["detail"]
            tool = {"name": "ask", "arguments": {"question": "Who is Fig?"}}
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}
            for key, is_told in (server.keys.add("ana"), False), (TOKEN, True):
                result = server.client(key).post("/mcp?user=ana", json=call).json()["result"]
                assert result["isError"] and ("small" in str(result)) == is_told
