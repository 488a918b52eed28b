import random
import sqlite3
from contextlib import closing, contextmanager

import pytest

from memr3 import Memory
from memr3.core.errors import InputError, StoreError
from memr3.memory import edits
from memr3.memory.storage.sqlite import engine, erasure
from memr3.text import words
from tests.support.stores import LONG, HashEmbeddings, chat, ids, sql, traces

# FTS5 stores a term without the prefix that it shares with the one before, so tests seek its end.
SECRET = {
    "id": "idqzxj",
    "text": "My code is 0kwyjibo, 鱻麤.",
    "speaker": "Vrenqa",
    "session": "clinicqj",
    "metadata": {"note": "metaqzv"},
}
TRACES = ["idqzxj", "wyjibo", "鱻", "vrenqa", "clinicqj", "metaqzv"]


@pytest.fixture
def in_steps(monkeypatch):
    """Erase as in a large file."""
    monkeypatch.setattr(erasure, "_SMALL_FILE", 0)
    monkeypatch.setattr(erasure, "_PAGES_AT_ONCE", 5)
    monkeypatch.setattr(erasure, "_PAUSE", 0)


@pytest.fixture(params=["at once", "in steps"])
def either_way(request):
    if request.param == "in steps":
        request.getfixturevalue("in_steps")


@pytest.mark.parametrize(
    ("target", "gone"),
    [
        ({"ids": ["m1", "m1", "m2", "absent"]}, [1, 2]),
        ({"ids": "m12"}, [12]),
        ({"ids": {"m3"}}, [3]),
        ({"ids": []}, []),
        ({"ids": ["m1\0", "m%", "m1#1", "m1#" + "9" * 5000]}, []),
        ({"session": "s1"}, range(10, 20)),
        ({"since": "2024-01-02T03:00"}, [27, 28, 29]),
        ({"until": "2024-01-01"}, range(24)),
        ({"session": "s0", "since": "2024-01-01T08:00", "ids": ["m1", "m9", "m11"]}, [9]),
        ({"user": "default"}, range(30)),
        ({"user": "default", "ids": []}, []),
        ({"user": "nobody"}, []),
    ],
)
def test_forget_removes_its_target_and_nothing_else(memory, target, gone):
    memory.add(chat(30))
    memory.add(chat(30), user="ben")
    memory.search("weather")
    bens = memory.search("m3w weather", user="ben")
    assert memory.forget(**target) == len(gone)
    left = [f"m{n}" for n in range(30) if n not in gone]
    assert ids(memory.messages()) == left
    assert set(ids(memory.search("weather", k=99))) == set(left)
    assert memory.search("m3w weather", user="ben") == bens


@pytest.mark.parametrize(
    "target", [{}, {"ids": [None]}, {"user": ""}, {"since": ""}, {"ids": b"m1"}]
)
def test_forget_needs_a_clear_target(memory, target):
    memory.add(chat(3))
    with pytest.raises(InputError):
        memory.forget(**target)
    assert len(memory.messages()) == 3


def test_a_dry_run_only_counts(memory):
    memory.add(chat(15))
    assert memory.forget(session="s1", dry_run=True) == 5
    assert len(memory.messages()) == 15


def test_a_passage_stands_for_its_message_unless_a_message_has_that_id(memory):
    memory.add([{"id": "a", "text": LONG}, {"id": "a#1", "text": "short"}])
    assert (memory.forget(ids="a#1"), ids(memory.messages())) == (1, ["a"])
    assert (memory.forget(ids=["a#2", "a#3"]), memory.messages()) == (1, [])


@pytest.mark.parametrize("target", [{"ids": "idqzxj"}, {"session": "clinicqj"}])
def test_forgotten_text_leaves_the_bytes_while_others_have_the_store_open(path, target, either_way):
    with (
        Memory(path, embeddings=HashEmbeddings()) as memory,
        Memory(path, embeddings=None) as other,
    ):
        memory.add([*chat(300), SECRET])
        for n in range(20):  # so that pages split and FTS5 merges segments
            memory.add(chat(20, f"t{n}x"))
        memory.index()
        assert "idqzxj" in ids(other.search("0kwyjibo"))
        assert traces(path, *TRACES) == TRACES
        memory.forget(**target)
        assert traces(path, *TRACES) == []
        assert "0kwyjibo" not in words._stems
        assert other.search("0kwyjibo") == []
    assert sql(path, "SELECT count(*) FROM vectors") == [(700,)]


def test_no_trace_is_left_at_any_point_of_a_random_history(memory, path, either_way):
    rng, held = random.Random(7), []
    for _ in range(12):
        new = ["".join(rng.choices("bcdfghjkmpqvwxz", k=12)) for _ in range(rng.randint(1, 80))]
        memory.add([{"id": word, "text": f"{word} " * rng.choice([1, 9, 400])} for word in new])
        held += new
        gone = rng.sample(held, rng.randint(1, len(held)))
        held = [word for word in held if word not in gone]
        assert memory.forget(ids=gone) == len(gone)
        assert traces(path, *(word[4:] for word in gone)) == []
    assert ids(memory.messages()) == held


def test_others_write_between_the_steps_of_an_erasure(path, in_steps, monkeypatch):
    rng, step, added = random.Random(3), erasure._step, []

    def step_after_adds(*arguments):
        for _ in range(rng.choice([0, 1, 3])):
            added.extend(other.add(f"Guest {len(added)}.", user="bo").ids)
        return step(*arguments)

    words = ["".join(rng.choices("bcdfghjkmpqvwxz", k=12)) for _ in range(3000)]
    with Memory(path, embeddings=None) as memory, Memory(path, embeddings=None) as other:
        memory.add({"id": word, "text": f"{word} " * rng.randint(1, 9)} for word in words)
        monkeypatch.setattr(erasure, "_step", step_after_adds)
        for gone in words[:1200:3], words[1:1200:3]:
            memory.forget(ids=gone)
            assert traces(path, *(word[4:] for word in gone)) == []
        assert len(memory.messages()) == 2200 and ids(other.search(words[2], k=1)) == [words[2]]
        assert len(added) > 20 and ids(memory.messages(user="bo")) == added
        assert sql(path, "PRAGMA integrity_check") == [("ok",)]
        sql(path, "INSERT INTO words (words) VALUES ('integrity-check')")
        assert sql(path, "PRAGMA freelist_count") != [(0,)]
        memory.purge()
        assert sql(path, "PRAGMA freelist_count") == [(0,)]


@pytest.mark.parametrize(
    "change",
    [
        lambda memory: memory.add("New.", user="bo"),
        lambda memory: memory.add("New.", user="cy"),
        lambda memory: memory.forget(ids="m1", user="bo", erase="later"),
        lambda memory: memory.forget(user="bo", erase="later"),
        lambda memory: memory._access.write(lambda tx: edits.correct(tx, "bo", "m1", "Other.")),
    ],
)
def test_an_erasure_keeps_what_changed_while_it_copied(memory, path, in_steps, monkeypatch, change):
    def held():
        return sql(path, "SELECT * FROM messages")

    @contextmanager
    def then_change(*arguments):
        with real(*arguments):
            yield
            change(memory)
            expected.append(held())

    real, expected = engine.SqliteStorage.others_writing, []
    monkeypatch.setattr(engine.SqliteStorage, "others_writing", then_change)
    memory.add([*chat(300), SECRET])
    memory.add(chat(3), user="bo")
    memory.forget(ids="idqzxj")
    assert [held()] == expected and traces(path, *TRACES) == []


def test_pages_that_an_earlier_release_freed_are_erased_too(path, in_steps):
    with Memory(path, embeddings=None) as memory:
        memory.add([*chat(1000), SECRET])
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            """PRAGMA secure_delete = OFF; DELETE FROM settings WHERE name = 'zeroed';
               INSERT INTO vectors VALUES (0, replace(hex(zeroblob(9000)), '00', 'wyjibo'));
               DELETE FROM vectors"""
        )
    with Memory(path, embeddings=None) as memory:
        memory.forget(ids="idqzxj")
        assert traces(path, *TRACES) == []


def test_no_term_outlasts_a_merge_into_a_middle_level(memory, path, in_steps):
    """FTS5 makes one when a new segment is as large as the old ones."""
    rng = random.Random(1)
    words = ["".join(rng.choices("bcdfghjkmpqvwxz", k=40)) for _ in range(2500)]
    memory.add([{"id": word, "text": word} for word in words[:500]])
    for word in words[:3]:
        memory.forget(ids=word)
    memory.add([{"id": word, "text": word} for word in words[500:2500]])
    memory.forget(ids=words[500:2500:3])
    assert traces(path, *(word[9:] for word in words[500:2500:3])) == []


def test_a_forgotten_users_name_goes_too_and_can_start_again(memory, path, either_way):
    memory.add(SECRET, user="zyxqura")
    memory.search("code", user="zyxqura")
    memory.forget(user="zyxqura")
    assert memory.users() == traces(path, "zyxqura", *TRACES) == []
    memory.add({"id": "new", "text": "code"}, user="zyxqura")
    assert ids(memory.search("code", user="zyxqura")) == ["new"]


def test_deleting_a_user_rewrites_the_whole_file(memory, path, in_steps):
    memory.add([f"Note {n}, {'and more ' * 20}" for n in range(600)])
    memory.add([f"Mine {n}, {'and more ' * 20}" for n in range(100)], user="bo")
    memory.forget(user="bo")
    assert sql(path, "PRAGMA freelist_count") == [(0,)]
    assert sql(path, "SELECT value FROM settings WHERE name = 'zeroed'") == [("whole",)]


def test_a_reader_that_will_not_let_go_is_reported_and_the_erasure_ends_later(
    memory, path, monkeypatch
):
    monkeypatch.setattr(engine, "_WAIT_FOR_READERS", 0.1)
    memory.add([SECRET, "stays"])
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM messages").fetchall()
        with pytest.raises(StoreError, match="still in the file's bytes"):
            memory.forget(ids="idqzxj")
        assert len(memory.messages()) == 1
        reader.rollback()
        assert memory.forget(ids="idqzxj") == 0
        assert traces(path, *TRACES) == []


def test_correct_keeps_id_and_place_and_erases_the_old_text(path):
    with (
        Memory(path, embeddings=HashEmbeddings()) as memory,
        Memory(path, embeddings=None) as other,
    ):
        memory.add(
            [{"id": id_, "text": f"{id_} 0kwyjibo"[: 1 + 9 * (id_ == "b")]} for id_ in "abc"]
        )
        memory.index()
        before = memory.messages()
        assert "b" in ids(other.search("0kwyjibo"))
        memory.correct("b", LONG)
        before[1].text = LONG
        assert memory.messages() == before
        assert other.search("0kwyjibo") == traces(path, "wyjibo") == []
        assert other.search("shelf")[0].metadata["message_id"] == "b"
        assert memory.index() > 1
        assert "".join(snippet.text for snippet, _ in memory.vectors()) == f"a{LONG}c"


@pytest.mark.parametrize(
    ("id_", "text", "user", "hint"),
    [
        ("b", "x", None, "no message"),
        ("a", "x", "ben", "no message"),
        ("a#2", "x", None, 'as "a"'),
        ("a", " ", None, "forget"),
        ("a", "\ud800", None, "new text"),
    ],
)
def test_a_bad_correction_changes_nothing(memory, id_, text, user, hint):
    memory.add({"id": "a", "text": LONG})
    with pytest.raises(InputError, match=hint):
        memory.correct(id_, text, user=user)
    assert memory.messages()[0].text == LONG


def test_ids_may_come_from_an_iterator(memory):
    memory.add(chat(5))
    assert memory.forget(ids=iter(["m3"])) == 1
