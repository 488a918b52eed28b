import shutil
import sqlite3
from contextlib import closing

import pytest

from memr3 import Memory
from memr3.core.errors import StoreError
from memr3.memory.storage.sqlite import repair
from memr3.ranking import passages
from tests.support.stores import LONG, HashEmbeddings, chat, ids, sql


@pytest.fixture
def filled(path):
    with Memory(path, embeddings=HashEmbeddings()) as memory:
        memory.add([*chat(50), {"id": "long", "text": LONG}])
        memory.add(chat(5), user="ben")
        memory.index()
    return path


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """A large store is not checked in full on opening, so its damage may show only in use."""
    if request.param == "large":
        monkeypatch.setattr(repair, "_SMALL_STORE_BYTES", 0)


def state(path):
    with Memory(path, embeddings=HashEmbeddings()) as memory:
        memory.index()
        hits = memory.search("m7w shelf"), memory.search("m2w", user="ben")
        return hits, memory.messages(), list(memory.vectors())


def smash(path, table):
    """Overwrite the first page of a table."""
    [(page,)] = sql(path, f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    [(size,)] = sql(path, "PRAGMA page_size")
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xa5" * size)


@pytest.mark.parametrize(
    "damage",
    [
        "DROP TABLE words",
        "DROP TABLE postings",
        "DROP TABLE passages",
        "DROP TABLE vectors",
        "DROP TABLE words_data",
        "DROP TABLE words_config",
        "DROP INDEX messages_by_session",
        "DELETE FROM words",
        "DELETE FROM words_data",
        "DELETE FROM words_content",
        "DELETE FROM words_config",
        "DELETE FROM passages",
        "DELETE FROM vectors",
        "UPDATE words_data SET block = zeroblob(length(block))",
        "UPDATE words_data SET block = x'ffffffffff' WHERE id > 10",
        *["words_data", "words_idx", "passages", "vectors", "messages_by_session"],
    ],
)
def test_a_damaged_or_missing_index_is_rebuilt(filled, any_size, damage):
    before = state(filled)
    (sql if " " in damage else smash)(filled, damage)
    with Memory(filled, embeddings=None) as memory:
        assert len(memory.messages(session="s1")) == 10
    assert state(filled) == before
    assert sql(filled, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("damage", ["DROP TABLE words", "DELETE FROM words_data WHERE id > 10"])
@pytest.mark.parametrize("first", ["search", "add", "forget"])
def test_damage_to_an_open_store_is_mended_on_the_way(filled, damage, first):
    with Memory(filled, embeddings=None) as memory:
        memory.search("weather")
        sql(filled, damage)
        if first == "add":
            assert memory.add("new").added == 1
        if first == "forget":
            assert memory.forget(ids="m30") == 1
        assert "m7" in ids(memory.search("m7w"))


def test_a_new_index_version_keeps_only_the_vectors_that_still_fit(filled, monkeypatch):
    def split_differently(text):
        spans = split(text)
        return [*spans[:2], (spans[2][0], len(text))] if len(spans) > 1 else spans

    split = passages.split
    monkeypatch.setattr(passages, "split", split_differently)
    monkeypatch.setattr(passages, "INDEX_VERSION", passages.INDEX_VERSION + 1)
    with Memory(filled, embeddings=HashEmbeddings()) as memory:
        assert ids(s for s, _ in memory.vectors())[49:] == ["m49", "long#1", "long#2"]
        assert memory.index() == 1
    assert sql(filled, "SELECT count(*) FROM vectors") == [(58,)]


@pytest.mark.parametrize("text", ["plain", "?!", "猫", "é'\"", "\0", "x" * 5000])
def test_opening_a_sound_store_writes_nothing(path, text):
    with Memory(path, embeddings=HashEmbeddings()) as memory:
        memory.add(text)
        memory.index()
    before = path.read_bytes()
    with Memory(path, embeddings=HashEmbeddings()) as memory:
        assert memory.index() == 0
    assert path.read_bytes() == before


def foreign(path):
    path.unlink()
    sql(path, "CREATE TABLE messages (text)")


def foreign_with_a_log(path):
    with closing(sqlite3.connect(live := path.with_name("live"), isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
        shutil.copy(live, path)
        shutil.copy(f"{live}-wal", f"{path}-wal")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (foreign, "another program"),
        (foreign_with_a_log, "another program"),
        (lambda path: sql(path, "PRAGMA user_version = 999"), "newer memr3"),
        (lambda path: path.write_text("x"), "not a memr3 store"),
        (lambda path: path.write_text('{"chat": []}' * 99), "not a memr3 store"),
        (lambda path: path.write_bytes(path.read_bytes()[:20000]), "damaged"),
        (lambda path: smash(path, "messages"), "damaged"),
        (lambda path: smash(path, "settings"), "damaged"),
        (lambda path: sql(path, "DROP TABLE messages"), "damaged"),
    ],
)
def test_a_file_that_is_no_sound_store_is_refused_and_left_untouched(
    filled, any_size, spoil, cause
):
    spoil(filled)
    before = filled.read_bytes()
    with pytest.raises(StoreError, match=cause):
        Memory(filled, embeddings=None)
    assert filled.read_bytes() == before


@pytest.mark.parametrize("name", [".", "file/store.db"])
def test_a_path_that_cannot_hold_a_store_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match=r"not a file|cannot make"):
        Memory(tmp_path / name)
