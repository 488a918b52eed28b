"""Real processes, killed, crowded and starved of disk."""

import os
import random
import resource
import signal
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from memr3 import Memory
from memr3.core.errors import InputError, StoreError
from memr3.memory.storage.sqlite import erasure
from tests.support.stores import Child, HashEmbeddings, chat, fork, ids, sql, traces, write_export

NOBODY = 65534
SECRETS = [{"id": f"x{n}", "text": f"0kwyjibo {n}", "session": "clinicqj"} for n in range(20)]


EARLIER = '{"memr3": 1, "id": "old", "text": "An earlier export."}'


def opened(path):
    return Memory(path, embeddings=HashEmbeddings())


def job(path, file, stage):
    """Each step raises `stage` once it is acknowledged."""
    with opened(path) as memory:
        for step in (
            lambda: memory.import_file(file),
            memory.index,
            lambda: memory.forget(session="clinicqj"),
        ):
            stage.value += 1
            step()
        stage.value += 1


def test_kill_9_at_random_moments(tmp_path):
    file = write_export(tmp_path / "chat.jsonl", chat(300) + SECRETS + chat(300, "n"))
    job(tmp_path / "warm.db", file, fork.RawValue("i"))
    rng, killed_in, pause = random.Random(9), [], dict.fromkeys(range(4), 0.03)
    while len(killed_in) < 50:
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        path, stage, aim = folder / "store.db", fork.RawValue("i"), len(killed_in) % 4
        child = Child(job, path, file, stage).process
        while stage.value < aim and child.is_alive():
            time.sleep(0.0005)
        time.sleep(rng.uniform(0, pause[aim]))
        child.kill()
        child.join()
        if stage.value == aim:
            killed_in.append(aim)
        pause[aim] *= 1.2 if stage.value == aim else 0.7  # follows this machine's speed
        with opened(path) as memory:
            count, vectors = len(memory.messages()), len(list(memory.vectors()))
            assert count in [{0}, {0, 620}, {620}, {620, 600}, {600}][stage.value]
            assert vectors == count or stage.value < 3
            if count == 600:
                assert traces(path, "wyjibo", "clinicqj") == []
        job(path, file, stage)
        with opened(path) as memory:
            assert len(memory.messages()) == len(list(memory.vectors())) == 600
            assert "n299" in ids(memory.search("n299w", k=600))
        assert traces(path, "wyjibo", "clinicqj") == []
        assert sql(path, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize(
    "statement", ["'merge'", "VACUUM", "INTO main.messages", "'rewritten ", "wal_checkpoint"]
)
def test_an_erasure_killed_at_each_step_ends_on_reopening(path, statement, monkeypatch):
    if "main." in statement:
        monkeypatch.setattr(erasure, "_SMALL_FILE", 0)

    def forget_and_die():
        memory = opened(path)
        memory.add(chat(50) + SECRETS)
        with memory._storage.read() as snapshot:  # one thread gets the same connection again
            snapshot.db.set_trace_callback(
                lambda text: statement in text and os.kill(os.getpid(), signal.SIGKILL)
            )
        memory.forget(session="clinicqj")

    child = Child(forget_and_die).process
    child.join()
    assert child.exitcode == -signal.SIGKILL and traces(path, "wyjibo")
    with opened(path) as memory:
        assert len(memory.messages()) == 50
        assert traces(path, "wyjibo", "clinicqj") == []


def test_four_writers_and_four_readers(path):
    start, finished = fork.Barrier(8), fork.Value("i")

    def write(tag):
        start.wait()  # they race to create the store, too
        try:
            with opened(path) as memory:
                for n, message in enumerate(chat(30, tag)):
                    memory.add(message)
                    if n % 10 == 9:
                        assert memory.forget(ids=f"{tag}{n - 5}") == 1
                        memory.index()
        finally:
            with finished.get_lock():
                finished.value += 1

    def read():
        start.wait()
        with opened(path) as memory:
            while finished.value < 4:
                hits = memory.search("weather", k=20)
                assert all(f"{hit.id}w" in hit.text for hit in hits)
                time.sleep(0.01)
            return set(ids(memory.search("weather", k=999)))

    writers, readers = [Child(write, tag) for tag in "abcd"], [Child(read) for _ in range(4)]
    for writer in writers:
        writer.result()
    kept = {f"{tag}{n}" for tag in "abcd" for n in range(30) if n % 10 != 4}
    assert [reader.result() for reader in readers] == [kept] * 4


def test_during_a_long_import_readers_go_on_writers_wait_and_ctrl_c_is_clean(path, tmp_path):
    file = write_export(tmp_path / "chat.jsonl", chat(2600))
    with opened(path) as memory:
        memory.add({"id": "old", "text": "weather"})  # with no vector, which a search would write
    midway, waiting = fork.Event(), fork.Semaphore(0)

    def import_slowly():
        calls = iter(range(99))

        def stall(done, total):
            if next(calls) == 5:  # a batch has been written
                midway.set()
                time.sleep(200)

        with opened(path) as memory:
            with pytest.raises(KeyboardInterrupt):
                memory.import_file(file, progress=stall)
            return memory.add({"id": "after", "text": "x"}).added

    def add(id_):
        with opened(path) as memory:
            waiting.release()
            return memory.add({"id": id_, "text": "x"}).added

    importer = Child(import_slowly)
    assert midway.wait(60)
    patient, impatient = Child(add, "patient"), Child(add, "impatient")
    assert waiting.acquire(timeout=60) and waiting.acquire(timeout=60)
    with opened(path) as memory:
        assert ids(memory.search("weather")) == ["old"]
        os.kill(impatient.process.pid, signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            impatient.result()
        os.kill(importer.process.pid, signal.SIGINT)
        assert importer.result() == patient.result() == 1
        assert set(ids(memory.messages())) == {"old", "patient", "after"}


def test_forget_waits_for_a_reader_in_another_process(path):
    with opened(path) as memory:
        memory.add(chat(5) + SECRETS)
    reading, done = fork.Event(), fork.Event()

    def read():
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute("BEGIN")
            db.execute("SELECT * FROM messages").fetchall()
            reading.set()
            time.sleep(0.5)
            db.rollback()
            done.wait(60)

    reader = Child(read)
    assert reading.wait(60)
    with opened(path) as memory:
        assert memory.forget(session="clinicqj") == 20
        assert traces(path, "wyjibo") == []
    done.set()
    reader.result()


def test_a_full_disk_is_a_clear_error_and_loses_nothing(path, tmp_path):
    file = write_export(tmp_path / "chat.jsonl", chat(3000, "n"))
    with opened(path) as memory:
        memory.add(chat(1000))
    (backup := tmp_path / "backup.jsonl").write_text(EARLIER)

    def starve():
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        with opened(path) as memory:
            resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1]))
            for write in (lambda: memory.import_file(file), lambda: memory.add(chat(900, "o"))):
                with pytest.raises(StoreError, match=r"disk .* is full.*Free some space"):
                    write()
            with pytest.raises(InputError, match="Free some space"):
                memory.export(backup)
            assert "m7" in ids(memory.search("m7w", k=999))
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            assert len(memory.messages()) == 1000
            return memory.import_file(file).added

    assert Child(starve).result() == 3000
    assert backup.read_text() == EARLIER and not list(tmp_path.glob("*.part"))


def test_sqlites_own_full_error_is_explained(memory, path):
    memory._storage.run("PRAGMA max_page_count = 30")
    with pytest.raises(StoreError, match=r"is full\. "):
        memory.add(chat(3000))
    assert memory.add("small").added == 1


@pytest.mark.parametrize("damage", ["SELECT 1", "DROP TABLE words"])
@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o444, 0o777), (0o666, 0o555)])
def test_a_read_only_store_is_searched_and_left_untouched(damage, file_mode, folder_mode):
    def use(path):
        if os.getuid() == 0:  # root may write anywhere
            os.setuid(NOBODY)
        with opened(path) as memory:
            for write in (
                lambda: memory.add("x"),
                lambda: memory.forget(ids="m1"),
                memory.purge,
                lambda: memory.index(),
                lambda: memory.index(rebuild=True),
            ):
                with pytest.raises(StoreError, match=r"^the store .* read-only"):
                    write()
            return ids(memory.search("m7w", k=20))

    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        with opened(path := Path(folder, "store.db")) as memory:
            memory.add(chat(10))
            memory.search("loads every module")
            memory.add("not embedded")
        sql(path, damage)
        before = path.read_bytes()
        path.chmod(file_mode)
        path.parent.chmod(folder_mode)
        assert "m7" in Child(use, path).result()
        assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before


def test_a_read_only_reader_sees_later_writes(path):
    with opened(path) as memory:
        memory.add(chat(2))
    path.chmod(0o400)
    with Memory(path, embeddings=None) as reader:
        assert len(reader.search("weather")) == 2
        path.chmod(0o600)
        with opened(path) as writer:
            writer.forget(ids="m0")
        assert ids(reader.search("weather")) == ["m1"]
        with opened(path) as writer:
            writer.add(chat(1, "n"))
            assert set(ids(reader.search("weather"))) == {"m1", "n0"}
