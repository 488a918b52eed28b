"""A second import, against what the store holds."""

import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from memr3 import Memory

pytestmark = pytest.mark.filterwarnings("ignore::memr3.MemR3Warning")
# Invented exports. The store beside the folder is memr3 0.1's import of it, with no embeddings.
EXPORTS = Path(__file__).parents[1] / "fixtures/imports-v2"


@pytest.fixture
def memory():
    with Memory(embeddings=None) as memory:
        yield memory


@pytest.fixture
def store(memory, tmp_path):
    def store(text, **options):
        (tmp_path / "chat.txt").write_text(text if isinstance(text, str) else json.dumps(text))
        report = memory.import_file(tmp_path / "chat.txt", **options)
        assert not report.conflicts
        return report.added

    return store


@pytest.fixture
def upgraded(tmp_path):
    with Memory(shutil.copy(f"{EXPORTS}.db", tmp_path), embeddings=None) as memory:
        yield memory


def chats(memory):
    texts = {}
    for message in memory.messages():
        texts.setdefault(message.session, []).append(message.text)
    return sorted(texts.values())


@pytest.mark.parametrize("zone", [None, "America/Los_Angeles"])
def test_an_upgraded_store_ends_as_a_new_one_would(upgraded, memory, zone):
    def said(store):
        return sorted((m.text, m.speaker, m.time.isoformat()) for m in store.messages())

    before = chats(upgraded)
    upgraded.import_file(EXPORTS, timezone=zone, dry_run=True)
    assert chats(upgraded) == before
    report = upgraded.import_file(EXPORTS, timezone=zone)
    memory.import_file(EXPORTS, timezone=zone)
    assert (said(upgraded), chats(upgraded), report.conflicts) == (said(memory), chats(memory), [])
    assert "ferry to Hydra" in upgraded.search("Hydra")[0].text
    again = upgraded.import_file(EXPORTS, timezone=zone)
    assert (again.added, again.retimed, again.warnings) == (0, 0, [])


def test_a_corrected_message_is_not_completed(upgraded):
    upgraded.correct("telegram-7/1", "The flat")
    assert upgraded.import_file(EXPORTS).conflicts == ["telegram-7/1"]
    assert upgraded.get("telegram-7/1").text == "The flat"


@pytest.mark.parametrize(
    ("change", "documents"), [(("08 12:00", "09 08:00"), 1), (("Thanks", "Ok"), 2)]
)
def test_a_document_goes_only_if_the_chat_has_all_of_it(upgraded, tmp_path, change, documents):
    (tmp_path / "new.txt").write_text((EXPORTS / "line_txt.txt").read_text().replace(*change))
    assert upgraded.import_file(tmp_path / "new.txt").added == 2
    assert sum(message.speaker is None for message in upgraded.messages()) == documents


TALK = ["Flat found", "ok", "Keys on Friday", "ok", "Bring boxes", "Will do"]


def whatsapp(texts, names=("Ana", "Bo"), hours=0, start=0):
    def line(n, text):
        time = datetime(2024, 3, 20, 23) + timedelta(hours=hours, minutes=15 * n)
        return f"{time:%d/%m/%y, %H:%M} - {names[n % len(names)]}: {text}\n"

    return "".join(line(n, text) for n, text in enumerate(texts) if n >= start)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize(
    ("old", "new", "hours"),
    [
        (("Ana", "Bo"), ("Ana", "Bo Berg"), 0),
        (("Ana", "Bo"), ("Ana", "Bo"), -8),
        (("Ana", "+1 555"), ("Ana Li", "Bo"), 5.5),
        (("Ana", "Bo", "Cy"), ("Ana", "Bo", "Cy"), 0),
        (("Ana", "Bo", "Cy"), ("Ana", "Bob", "Cy"), 13),
    ],
)
def test_a_whatsapp_chat_is_found_again(store, memory, old, new, hours, start):
    store(whatsapp(TALK[:5], old))
    assert [store(whatsapp(TALK, new, hours, start)) for _ in range(2)] == [1, 0]
    assert [sorted(chat) for chat in chats(memory)] == [sorted(TALK)]


def test_a_long_whatsapp_chat_is_found_across_summer_time_and_a_third_zone(store, memory):
    texts = [f"note {n}" if n % 3 else "ok" for n in range(900)]
    store(whatsapp(texts[:600]))
    moved = whatsapp(texts[:500], hours=5, start=300) + whatsapp(texts, hours=6, start=500)
    assert [store(text) for text in (moved, moved, whatsapp(texts, hours=-3))] == [300, 0, 0]
    assert [sorted(chat) for chat in chats(memory)] == [sorted(texts)]


@pytest.mark.parametrize(
    ("one", "other", "hours"),
    [
        (["Party!", "Yes"], ["Party!", "Yes"], 0),
        (
            ["Party at mine", "a", "Friday at nine", "b", "Bring food"],
            ["Party at mine", "c", "Friday at nine", "d", "Bring food"],
            0,
        ),
        (["ok", "thanks", "a", "b", "c", "sure"], ["ok", "thanks", "d", "e", "f", "sure"], 2),
        (TALK, TALK, 24),
    ],
)
def test_another_whatsapp_chat_loses_nothing(store, memory, one, other, hours):
    store(whatsapp(one))
    store(whatsapp(other, ("Ana", "Cy"), hours))
    assert chats(memory) == sorted([one, other])


def untimed(texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


@pytest.mark.parametrize("opening", [["hi", "Hello!"], ["Plan a trip", "Where to?"]])
def test_untimed_chats_that_open_alike_are_each_whole_and_can_grow(store, memory, opening):
    talks = [[*opening, *rest] for rest in (["Porto", "Ok"], ["Oslo", "Ok"], ["Oslo", "Cold"])]
    assert [store(untimed(talk)) for talk in talks * 2] == [4, 4, 4, 0, 0, 0]
    grown = [talk + list("abcdefg") for talk in talks]
    assert [store(untimed(talk)) for talk in grown * 2] == [7, 7, 7, 0, 0, 0]
    assert chats(memory) == sorted(grown)


def test_the_files_of_one_folder_are_matched_with_each_other(memory, tmp_path):
    talks = [["Plan a trip", "Where to?", place] for place in ("Oslo", "Porto")]
    for number, talk in enumerate(talks):
        (tmp_path / f"{number}.json").write_text(json.dumps(untimed(talk)))
        (tmp_path / f"{number}.txt").write_text(whatsapp(TALK, hours=number))
    assert [memory.import_file(tmp_path).added for _ in range(2)] == [12, 0]
    assert chats(memory) == sorted([*talks, TALK])


def test_slack_after_a_whatsapp_chat_keeps_its_own_session(memory, tmp_path, zipped):
    day = [{"type": "message", "user": "U1", "ts": "1700000001.0", "text": "Standup"}]
    (tmp_path / "a.txt").write_text(whatsapp(TALK))
    (tmp_path / "b.zip").write_bytes(zipped({"general/2023-11-14.json": day}))
    memory.import_file(tmp_path)
    assert chats(memory) == [TALK, ["Standup"]]


@pytest.mark.parametrize("repeated", ["ok", "Good night, and sleep well"])
def test_a_new_message_is_not_taken_for_one_from_before_the_export(store, memory, repeated):
    texts = [repeated, "Flat found", "Keys on Friday", "Bring boxes", repeated]
    store(whatsapp(texts[:4]))
    assert store(whatsapp(texts, start=1)) == 1
    assert chats(memory) == [texts]


SAID = "20 Jan 2024, 11:23 - Ana: I moved.\n20 Jan 2024, 11:25 - Cy: How is it?\n"
NOTICE = "20 Jan 2024, 11:20 - Messages and calls are end-to-end encrypted.\n"


@pytest.mark.parametrize(
    ("text", "stays"),
    [
        (NOTICE + SAID + "20 Jan 2024, 11:26 - Ana added Bo", False),
        ("My note: the gate code is 7741\n" + SAID, True),
        (SAID + "21 Jan 2024, 09:00 - Ran five miles", True),
    ],
)
def test_a_document_stays_if_the_import_skips_lines_of_it(memory, tmp_path, text, stays):
    memory.add(text, session="document-1")
    (tmp_path / "chat.txt").write_text(text)
    [warning] = memory.import_file(tmp_path / "chat.txt").warnings
    assert chats(memory).count([text]) == stays == ("document-1" in warning)
    assert ["I moved.", "How is it?"] in chats(memory)


def test_a_line_that_was_split_at_its_second_colon_is_not_stored_again(memory, tmp_path):
    said = [("Ana", "hi"), ("Bo", "yo"), ("Bo:Note", "this"), ("Ana", "ok")]
    for n, (speaker, text) in enumerate(said):
        message = {"speaker": speaker, "text": text, "time": f"2024-01-20T11:2{n}"}
        memory.add([message], session="whatsapp-Ana-Bo")
    lines = (f"20/01/24, 11:2{n} - {speaker}: {text}\n" for n, (speaker, text) in enumerate(said))
    (tmp_path / "chat.txt").write_text("".join(lines))
    report = memory.import_file(tmp_path / "chat.txt")
    assert (report.added, report.duplicates, len(report.conflicts)) == (0, 3, 1)
