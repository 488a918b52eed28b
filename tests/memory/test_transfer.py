"""Copying a store, and the limit on a process's caches."""

import json
import tracemalloc
from contextlib import closing

import pytest

from memr3 import Memory
from memr3.cli import main
from memr3.core.errors import InputError, StoreError
from memr3.memory import transfer
from memr3.memory.storage import open_storage
from tests.support.stores import LONG, HashEmbeddings, chat, ids


def opened(location, **options):
    return Memory(location, embeddings=HashEmbeddings(), **options)


def copy(source, target, progress=None):
    with closing(open_storage(source)) as origin, closing(open_storage(target)) as destination:
        return transfer.copy_store(origin, destination, progress)


def contents(location, file):
    with opened(location) as memory, memory._storage.read() as snapshot:
        memory.export(file)
        ana = snapshot.user("ana")
        token_keys = snapshot.token_keys(ana, [key for key, _ in snapshot.vectors(ana, 0, 99)])
        vectors = [list(memory.vectors(user=user)) for user in memory.users()]
        return file.read_text(), vectors, [*token_keys.values()], memory.keys.all()


@pytest.fixture
def source(tmp_path):
    with opened(location := tmp_path / "source.db") as memory:
        odd = {"id": "a\x00", "text": "I love \x00 tea.", "metadata": {"n": [1, "\x00"]}}
        memory.add([*chat(25), odd, {"id": "long", "text": LONG}], user="ana")
        memory.add(chat(3), user="李")
        memory.forget(ids="m3", user="ana")
        memory.index()
        memory.add("Not embedded yet.", user="ana")
        memory.consolidate(user="ana")
        memory.facts.set("Bo", "likes", "rain", user="only facts")
        memory.pin("m4", user="ana")
        with memory._storage.write() as tx:
            ana = tx.user("ana")
            tx.add_vectors(ana, {}, {tx.vectors(ana, 0, 5)[-1][0]: b"keys"})
        memory.keys.add("ana")
    return location


def test_there_and_back_with_an_interruption(source, location, tmp_path, monkeypatch, capsys):
    def interrupt(done, total):
        assert total == 30
        if done >= 20:
            raise KeyboardInterrupt

    monkeypatch.setattr(transfer, "_BATCH", 10)
    with pytest.raises(KeyboardInterrupt):
        copy(source, location, interrupt)
    with opened(location) as memory:
        assert len(memory.messages(user="ana")) == 20
    counts = copy(source, location).in_target
    assert (counts["users"], counts["messages"], counts["strengths"]) == (3, 30, 1)
    assert counts["vectors"] > 30 and counts["records"] > 3
    assert copy(source, location).in_target == counts
    with pytest.raises(SystemExit) as ended:
        main(["copy", str(location), str(back := tmp_path / "back.db"), "--json"])
    assert not ended.value.code and json.loads(capsys.readouterr().out) == counts
    file = tmp_path / "export.jsonl"
    assert contents(source, file) == contents(location, file) == contents(back, file)
    with opened(location) as memory:
        assert memory.index() == 1


def test_it_merges_but_overwrites_nothing(source, location):
    with opened(location) as memory:
        memory.add([{"id": "m1", "text": "Other text."}, {"id": "own", "text": "Own."}], user="李")
        with pytest.raises(StoreError, match="lacks 1 of the vectors, 1 of the messages"):
            copy(source, location)
        assert sorted(ids(memory.messages(user="李"))) == ["m0", "m1", "m2", "own"]
        assert memory.get("m1", user="李").text == "Other text."
        assert [snippet.id for snippet, _ in memory.vectors(user="李")] == ["m0", "m2"]


def test_what_cannot_be_copied_is_refused(source, location):
    with pytest.raises(InputError, match="both the source and the target"):
        copy(source, source)
    with pytest.raises(InputError, match="is empty"):
        copy(location, source)
    with Memory(location, embeddings=HashEmbeddings("another")) as memory:
        memory.add("Hello.")
        memory.index()
        with pytest.raises(StoreError, match="different embedders"):
            copy(source, location)
        assert memory.users() == ["default"]


def test_the_caches_keep_to_their_limit_in_bytes(path, monkeypatch):
    monkeypatch.setenv("MEMR3_CACHE_BYTES", "1500000")
    with Memory(path, embeddings=HashEmbeddings(width=512)) as memory:
        for user in "abcdefgh":
            memory.add(chat(100), user=user)
        memory.index()
        memory.search("weather", user="a")
        tracemalloc.start()
        for user in "bcdefgha":
            assert ids(memory.search("m7w", k=1, user=user)) == ["m7"]
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert 1_000_000 < memory._access.cached_bytes <= 1_500_000
        assert 0.7 < held / memory._access.cached_bytes < 1.4
    with opened(path.with_name("b.db"), cache_bytes=0) as memory:
        memory.add(chat(3))
        assert ids(memory.search("m1w", k=1)) == ["m1"]


@pytest.mark.parametrize("given", ["1GB", "-1"])
def test_a_bad_limit_is_refused(monkeypatch, given):
    with pytest.raises(InputError, match="cache_bytes is"):
        Memory(cache_bytes=given)
    monkeypatch.setenv("MEMR3_CACHE_BYTES", given)
    with pytest.raises(InputError, match="MEMR3_CACHE_BYTES is"):
        Memory()
