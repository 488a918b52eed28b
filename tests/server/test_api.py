"""The routes under /v1, through a real server."""

import io
import json
import re
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from PIL import Image

from memr3.operations import QUESTION_CHARACTERS
from memr3.samples import CONVERSATION
from memr3.server import limits

pytestmark = pytest.mark.parametrize(
    "running", ["sqlite", pytest.param("postgres", marks=pytest.mark.engines)], indirect=True
)

EVENTS = {"Accept": "text/event-stream"}
SISTER = {"question": "Where does Ana's sister work?"}


def events(response):
    assert response.headers["content-type"].startswith("text/event-stream")
    parts = [one.split("\n") for one in response.text.strip().split("\n\n") if one[0] != ":"]
    return [(name.removeprefix("event: "), json.loads(data[6:])) for name, data in parts]


def ids(response):
    return [message["id"] for message in response.json()["messages"]]


def test_a_message_is_added_found_corrected_and_forgotten(server, ana):
    said = {"role": "user", "content": "My locker code is 4417.", "metadata": {"n": 3}}
    [id_] = ana.post("messages", json={"messages": [said], "session": "gym"}).json()["ids"]
    assert ids(ana.post("search", json={"query": "locker", "where": {"n": {"$gte": 3}}})) == [id_]
    stored = ana.get(f"messages/{id_}").json()
    assert (stored["speaker"], stored["session"]) == ("user", "gym")
    changed = ana.patch(f"messages/{id_}", json={"text": "My locker code is 9001."})
    assert changed.json() == stored | {"text": "My locker code is 9001."}
    assert ids(ana.post("search", json={"query": '"4417"'})) == []
    assert ana.delete(f"messages/{id_}").json() == {"forgotten": 1}
    for method in "GET", "PATCH", "DELETE":
        assert ana.request(method, f"messages/{id_}", json={"text": "x"}).status_code == 404


def test_pages_cover_what_passes_the_filters_once(server, ana):
    filters, seen, page = {"speaker": "Ana", "since": "2024-04-01"}, [], {"next": None}
    while not seen or page["next"]:
        after = {"after": page["next"]} if seen else {}
        page = ana.get("messages", params=filters | after | {"limit": 5}).json()
        seen += [message["id"] for message in page["messages"]]
    assert len(seen) > 5
    assert seen == [message.id for message in server.memory.messages(user="ana", **filters)]
    ana.post("messages", json={"messages": [{"id": "tagged", "text": "x", "project": "p"}]})
    assert ids(ana.get("messages", params={"where": '{"project": "p"}'})) == ["tagged"]


@pytest.mark.parametrize("name", ["a/b", "100%2F", "李 明?#", "x/messages/y", "a\nb"])
def test_any_name_can_be_a_user_or_an_id(server, name):
    with server.client_of(name) as client:
        client.post("messages", json={"messages": [{"id": name, "text": "Hello"}]})
        assert client.get(f"messages/{quote(name, safe='')}").json()["id"] == name
    assert server.memory.users() == [name]


def test_a_retry_stores_nothing_twice(server):
    body, once = {"messages": ["Yes.", "Yes."]}, {"Idempotency-Key": "first"}
    with server.client_of("ana") as ana, ThreadPoolExecutor(4) as pool:
        tries = [
            *pool.map(lambda _: ana.post("messages", json=body, headers=once).json(), range(4))
        ]
        assert sorted(reply["added"] for reply in tries) == [0, 0, 0, 2]
        assert all(reply["ids"] == tries[0]["ids"] for reply in tries)
        assert (
            ana.post("messages", json=body, headers={"Idempotency-Key": "2"}).json()["added"] == 2
        )


def test_other_text_under_a_known_id_stores_none_of_the_batch(ana):
    said = [{"id": "m1", "text": "Other words"}, {"id": "new", "text": "New"}]
    reply = ana.post("messages", json={"messages": said})
    assert (reply.status_code, reply.json()["conflicts"]) == (409, ["m1"])
    assert ana.get("messages/new").status_code == 404


def test_an_answer_comes_whole_or_as_events(ana):
    whole = ana.post("ask", json=SISTER | {"k": 3}).json()
    assert "Harbour Aquarium" in whole["text"]
    for item in whole["evidence"]:
        assert item["quote"] in ana.get(f"messages/{item['snippet_id']}").json()["text"]
    *steps, last = events(ana.post("ask", json=SISTER | {"k": 3}, headers=EVENTS))
    assert last == ("answer", whole)
    assert {name for name, _ in steps} == {"step"} and steps[0][1]["action"] == "retrieve"
    once = events(ana.post("ask", json=SISTER | {"k": 1, "max_rounds": 1, "stream": True}))
    assert [step["action"] for _, step in once[:-1]].count("retrieve") == 1
    assert ana.post("ask", json=SISTER | {"since": "soon"}, headers=EVENTS).status_code == 422


def test_history_may_hold_odd_parts(ana):
    reply = ana.post("ask", json=SISTER | {"history": [{"content": [{"text": 1}]}]})
    assert "Rita" in reply.json()["text"]


def test_standing(ana):
    said = {"role": "user", "content": "From now on, always answer in French."}
    ana.post("messages", json={"messages": [said]})
    assert any("French" in one["text"] for one in ana.get("standing").json()["messages"])


def test_a_corrected_fact_keeps_its_time_and_does_not_revive_an_older_one(server, ana):
    for city, time in ("Lisbon", "2020-01-01"), ("Prto", "2024-03-01"):
        server.memory.facts.set("Ana", "lives in", city, time, "ana")
    about = {"subject": "Ana", "relation": "lives in"}
    for old, new in ("Prto", "porto"), ("porto", "Porto"):
        ana.patch("facts", params=about | {"value": old}, json={"value": new})
        [fact] = ana.get("facts").json()["facts"]
        assert (fact["value"], fact["since"][:10]) == (new, "2024-03-01")
    assert ana.patch("facts", params=about | {"value": "X"}, json={"value": "Y"}).status_code == 404
    assert ana.delete("facts", params=about | {"value": "Porto"}).json() == {"forgotten": 1}


def test_an_export_imports_into_the_keys_user_alone(server, ana, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    server.memory.add("Cy's secret", user="cy")
    export = ana.get("export").content
    assert b"secret" not in export and b"api_key" not in export
    with server.client_of("ben") as ben:
        assert ben.post("import?dry_run=true", content=export).json()["added"] == 32
        *progress, (name, report) = events(ben.post("import", content=export, headers=EVENTS))
        assert progress[-1] == ("progress", {"done": len(export), "total": len(export)})
        assert (name, report["added"], report["users"]) == ("report", 32, ["ben"])
        assert ben.get("messages").json() == ana.get("messages").json()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "store",
    [lambda m: m.add("Hi", user="cy"), lambda m: m.facts.set("Cy", "is", "tall", user="cy")],
)
def test_a_backup_of_several_users_does_not_become_one(server, ana, admin, tmp_path, store):
    store(server.memory)
    server.memory.export(backup := tmp_path / "all.jsonl")
    for url in "/v1/users/ben/import", "/import?user=ben":
        assert "holds several users" in admin.post(url, content=backup.read_bytes()).text
    assert server.memory.users() == ["ana", "cy"]


def test_a_zip_is_imported(ana):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("chat.csv", "speaker,text\nAna,Hello\nBen,Hi\n")
    assert ana.post("import?name=chats.zip", content=packed.getvalue()).json()["added"] == 2


def test_an_import_counts_what_was_taken_back_and_can_restore_it(ana):
    ana.delete("messages/m1")
    ana.patch("messages/m2", json={"text": "Other words."})
    report = ana.post("import", content=(chat := CONVERSATION.read_bytes())).json()
    assert (report["added"], report["forgotten"], report["corrections_kept"]) == (0, 1, 1)
    assert ana.post("import?restore=true", content=chat).json()["restored"] == 1
    assert ana.get("messages/m1").status_code == 200


def test_a_bad_upload_is_named_as_the_client_named_it(ana):
    reply = ana.post("import?name=chats.zip", content=b"PK\x03\x04 cut off")
    assert reply.status_code == 422 and reply.json()["detail"].startswith("chats.zip is truncated")
    assert ana.post("import", files={"file": b"Hello"}).status_code == 415
    for name in "../chat.txt", "/chat.txt", "..", "", "a\\b":
        assert ana.post("import", params={"name": name}, content=b"Hello").status_code == 422


def test_an_unclear_upload_says_which_option_answers_it(ana):
    chat = b"1/2/24, 10:00 - Ana: Hello\n1/2/24, 10:01 - Ben: Hi\n"
    table = b"Wer.,Zeitpunkt X,text\nAna,2024-03-02,Hello\n"
    for name, file, option, answer in (
        ("chat.txt", chat, "day_first", {"day_first": True, "timezone": "+09:00"}),
        ("t.csv", table, "columns", {"columns": '{"time": "Zeitpunkt X", "speaker": null}'}),
    ):
        refused = ana.post("import", params={"name": name}, content=file).json()
        assert refused["needs"]["option"] == option
        assert f"again with {option}" in refused["detail"] and "--" not in refused["detail"]
        assert ana.post("import", params={"name": name} | answer, content=file).json()["added"]
    assert "Zeitpunkt X" in refused["needs"]["choices"] and "time" in refused["needs"]["fields"]
    first = ana.get("messages").json()["messages"][0]
    assert (first["text"], first["time"]) == ("Hello", "2024-02-01T10:00:00+09:00")
    assert "--" not in ana.post("import", content=bytes(range(256))).json()["detail"]


def test_an_id_like_a_passages_never_erases_the_long_message(server, ana):
    said = [{"id": "long", "text": "A line of it. " * 300}, {"id": "long#2", "text": "Short."}]
    ana.post("messages", json={"messages": said})
    statuses = [ana.delete(f"messages/long%23{part}").status_code for part in (2, 2, 1)]
    assert statuses == [200, 404, 404]
    assert ana.post("forget", json={"ids": ["long#2"]}).json() == {"forgotten": 0}
    assert server.memory.get("long", user="ana").text == said[0]["text"]


def test_forget_takes_filters_and_names_the_replies_that_repeat_the_text(ana):
    said = [
        {"id": "q", "role": "user", "content": "The spare key is in shed 14."},
        {"id": "a", "role": "assistant", "content": "Noted: the spare key is in shed 14."},
    ]
    ana.post("messages", json={"messages": said, "session": "s"})
    counted = ana.post("forget", json={"session": "s", "speaker": "user", "dry_run": True})
    assert counted.json() == {"forgotten": 1, "echoes": ["a"], "dry_run": True}
    changed = ana.patch("messages/q", json={"text": "The spare key is in shed 41."})
    assert changed.json()["echoes"] == ["a"]
    assert ana.post("forget", json={"session": "s", "speaker": "user"}).json()["forgotten"] == 1
    assert ids(ana.get("messages?session=s")) == ["a"]


def test_a_change_refuses_what_it_would_ignore(server, ana):
    server.memory.facts.set("Ana", "likes", "tea", user="ana")
    before, fact = ana.get("export").content, "facts?subject=Ana&relation=likes&value=tea"
    for method, url, body in (
        ("POST", "messages?dry_run=true", {"messages": ["New"]}),
        ("PATCH", "messages/m1?dry_run=true", {"text": "New"}),
        ("PATCH", "messages/m1", {"text": "New", "dry_run": True}),
        ("DELETE", "messages/m1?dry_run=true", None),
        ("DELETE", "messages/m1", {"dry_run": True}),
        ("PATCH", f"{fact}&dry_run=true", {"value": "coffee"}),
        ("DELETE", fact, {"dry_run": True}),
        ("DELETE", "facts?subject=Ana&relation=likes&value=", None),
        ("DELETE", f"{fact}&subject=Ana", None),
        ("POST", "forget", {}),
        ("POST", "forget?speaker=Ben", {"since": "2020-01-01"}),
        ("POST", "forget", {"since": "2020-01-01", "sesion": "s"}),
        ("POST", "forget", {"since": "2020-01-01", "ids": []}),
        ("POST", "forget", {"since": "2020-01-01", "speaker": ""}),
        ("POST", "forget", {"since": "2020-01-01", "where": {}}),
    ):
        assert ana.request(method, url, json=body).status_code == 422, (method, url, body)
    assert ana.get("export").content == before


def test_only_a_plain_delete_erases_a_user(server, ana):
    server.memory.add("Hello", user="ben")
    url = f"{server.url}/v1/users/ana"
    assert ana.delete(url, params={"session": "march"}).status_code == 422
    assert ana.request("DELETE", url, json={"ids": ["m1"]}).status_code == 422
    for path in "/", "/messages/":
        assert ana.delete(url + path, follow_redirects=True).status_code == 404
    assert ana.delete(url).json() == {"forgotten": 32}
    assert ana.get("messages").status_code == 401  # her key went with her
    assert server.memory.users() == ["ben"]


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        ("ask", SISTER | {"base_url": "http://127.0.0.1"}, "base_url"),
        ("ask", SISTER | {"model": "other"}, "model"),
        ("ask", {"question": "a" * (QUESTION_CHARACTERS + 1)}, "10000"),
        ("ask", SISTER | {"max_rounds": limits.ROUNDS + 1}, "max_rounds"),
        ("ask", SISTER | {"where": json.loads('{"a":' * 400 + "1" + "}" * 400)}, "nested"),
        ("ask", {"question": " "}, "empty"),
        ("search", {"query": "x", "k": limits.HITS + 1}, "200"),
        ("search", {"query": "x", "sesion": "march"}, "sesion"),
        ("search", {"query": "x", "where": {"$or": []}}, "$or"),
        ("search", {"query": "\ud800"}, "query"),
        ("messages", {"messages": ["x"] * (limits.NEW_MESSAGES + 1)}, "10000"),
        ("messages", {"messages": ["Fine", {"txt": "typo"}]}, "message 2"),
        ("messages", {"messages": ["\ud800"]}, "surrogate"),
        ("messages", {"messages": [{"content": [1, {"text": 2}]}]}, "message 1"),
        ("messages", {"messages": [{"text": "x", "n": float("nan")}]}, "not JSON"),
    ],
)
def test_bad_input_is_named(server, admin, route, body, named):
    headers = {"Content-Type": "application/json"}
    reply = admin.post(f"/v1/users/ana/{route}", content=json.dumps(body), headers=headers)
    assert reply.status_code == 422 and named in reply.json()["detail"]
    assert server.memory.users() == []


def test_an_import_is_previewed_listed_and_undone(ana):
    table = b"Date,Time,Sender,Body\n13/2/2024,10:00,Cy,Plums\n14/2/2024,11:00,Di,Figs\n"
    seen = ana.post("import?name=t.csv&dry_run=true", content=table).json()["preview"]
    assert [row["text"] for row in seen["rows"]] == ["Plums", "Figs"]
    assert seen["columns"] == {"text": "Body", "speaker": "Sender", "time": "Date + Time"}
    assert (seen["day_first"], seen["last"], seen["chats"]) == (True, "2024-02-14T11:00:00", 1)
    id_ = ana.post("import?name=t.csv", content=table).json()["import_id"]
    last = ana.get("imports").json()["imports"][-1]
    assert (last["id"], last["file"], last["messages"]) == (id_, "t.csv", 2)
    assert ana.delete(f"imports/{id_}").json() == {"forgotten": 2}
    assert ana.delete(f"imports/{id_}").status_code == 404
    assert len(ids(ana.get("messages"))) == 32


@pytest.mark.filterwarnings("ignore:a.csv is not UTF-8")
def test_the_page_and_the_api_name_no_flag_and_a_picture_no_encoding(server, ana):
    Image.new("RGB", (64, 64), "teal").save(picture := io.BytesIO(), "PNG")
    two_users = b'{"user": "a", "text": "Hi"}\n{"user": "b", "text": "Ho"}\n'
    latin = "speaker,text\nAna,Até amanhã coração; não é fácil\n".encode("cp1252")
    files = {"a.png": picture.getvalue(), "a.jsonl": two_users, "a.csv": latin}
    files["a.db"] = b"SQLite format 3\0" + bytes(99)
    for url in "/v1/users/ana/import?", "/import?user=ana&":
        for name, file in files.items():
            told = ana.post(f"{server.url}{url}name={name}&dry_run=true", content=file).text
            assert name in told and not re.search(r"--\w|memr3 (import|copy)", told), told
            assert ("ncoding" in told) == (name == "a.csv")


def test_names_are_kept_and_notes_need_a_model(ana):
    assert ana.put("names", json={"names": ["Ben"]}).json() == ana.get("names").json()
    lines = ana.get("standing").json()["messages"]
    assert {line["speaker"] for line in lines} == {"Ben"}
    ana.patch(f"messages/{lines[0]['id']}", json={"dismissed": True})
    assert lines[0]["id"] not in ids(ana.get("standing"))
    assert "no model" in ana.post("notes", json={}).json()["detail"]
