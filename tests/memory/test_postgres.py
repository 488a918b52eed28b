"""What is particular to the store on PostgreSQL: many processes, faults, and a pooler."""

import logging
import os
import random
import signal
import subprocess
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import datetime
from itertools import count
from urllib.parse import parse_qsl

import pytest

from memr3 import Memory, MemR3
from memr3.cli import main
from memr3.core.errors import InputError, StoreError
from memr3.core.messages import Message
from memr3.eval.datasets import load
from memr3.memory.storage import open_storage
from memr3.memory.storage.postgres import schema
from memr3.memory.storage.postgres.address import read_address
from memr3.memory.storage.postgres.pool import Connections
from memr3.memory.storage.protocol import PART_BITS, CannotWriteError
from tests.support.postgres import PASSWORD, Postgres, counting, free_port
from tests.support.stores import PATIENCE, Child, HashEmbeddings, chat, fork, ids, write_export

pytestmark = pytest.mark.engines


@pytest.fixture
def server(postgres_server):
    return postgres_server


@pytest.fixture
def url(server):
    return server.new_url()


def words(url):
    return Memory(url, embeddings=None)


def first(memory, query, **options):
    return ids(memory.search(query, k=1, **options))


def test_locomo_gets_the_same_top_five_on_both_engines(url, data_dir):
    data, same = load("locomo", data_dir, "tune"), []
    with Memory(embeddings=HashEmbeddings()) as a, Memory(url, embeddings=HashEmbeddings()) as b:
        for memory in a, b:
            for user, turns in data.haystacks.items():
                for start in range(0, len(turns), 50):
                    memory.add(turns[start : start + 50], user=user)
        for q in data.questions:
            ours, theirs = (ids(m.search(q.text, k=5, user=q.haystack)) for m in (a, b))
            same += [ours == theirs] if ours or theirs else []
    assert len(same) > 900 and sum(same) >= 0.99 * len(same)


def test_it_works_through_pgbouncer_in_transaction_mode(server, url, tmp_path):
    def use(user):
        for message in chat(12):
            memory.add(message, user=user)
            assert first(memory, f"{message['id']}w", user=user) == [message["id"]]
        memory.correct("m1", "Now about owls.", user=user)
        assert memory.forget(ids="m2", user=user) == 1
        assert "owls" in MemR3(memory).ask("What about owls?", user=user).text

    with server.pgbouncer() as port, ThreadPoolExecutor(4) as threads:
        pooled = url.replace(f":{server.port}/", f":{port}/")
        with Memory(pooled, embeddings=HashEmbeddings()) as memory:
            list(threads.map(use, "abcd"))
            assert memory.import_file(write_export(tmp_path / "a.jsonl", chat(300))).added == 300
            assert memory.index(rebuild=True) == 344
            memory.purge()


def test_a_chat_turn_takes_ten_statements_and_embeds_each_message_once(url):
    def turn(memory, n):
        memory.search(f"weather t{n}x0w", user="ana")
        said = zip(chat(2, tag=f"t{n}x"), ["user", "assistant"], strict=True)
        memory.add([one | {"speaker": speaker} for one, speaker in said], user="ana")

    model = HashEmbeddings()
    with Memory(url, embeddings=model) as ours, Memory(url, embeddings=model) as theirs:
        ours.add(chat(50), user="ana")
        for n, memory in enumerate([ours, theirs] * 2):
            turn(memory, n)
        with counting() as sent:
            turn(ours, 4)
        assert sent == {"statements": 10, "trips": 14}
        assert first(theirs, "t4x1w", user="ana") == ["t4x1"]
        assert len(model.seen) == len(set(model.seen)) == 60


def test_the_latest_rows_are_those_that_queries_give(url):
    odd = 'a\0b\1 \\u0000 \\\0 " é {,} NULL'
    at = datetime.fromisoformat("2024-01-01T01:02:03.456789+09:00")
    texts = [odd, "Long. " * 4000, "Plain.", odd * 30, *"abcdefgh"]
    with closing(open_storage(f"{url}&options=-cextra_float_digits%3D-5")) as storage:
        for n, text in enumerate(texts):
            with storage.write() as tx:
                user = tx.ensure_user(odd)
                tx.add_messages(user, [Message(text, f"{odd}{n}", odd, at if n % 2 else None, odd)])
                keys = [key for key, *_ in tx.passage_features(user, 0, 999)]
                tx.add_vectors(user, {keys[-1]: b"\0v"} if n % 3 else {}, {})
                tx.save_marks(user, "names", {odd: odd})
                tx.save_setting(odd, odd)
            with storage.read() as plain, storage.read() as ahead:
                assert ahead.user_to_view(odd) == user._replace(revision=2 * n + 2)
                assert ahead.setting(odd) == odd and ahead.marks(user, "names") == {odd: odd}
                assert ahead.passages(user, keys[-1:])[0].message.text == text
                for some in (keys[-size:] for size in (1, 2, 8, 9)):
                    for name, *given in [
                        *[(name, some[0] - 1, 8) for name in ("passage_features", "vectors")],
                        *[(name, some) for name in ("terms", "unembedded", "passages")],
                        ("messages_by_key", {key >> PART_BITS for key in some}),
                    ]:
                        ours, theirs = (getattr(one, name)(user, *given) for one in (ahead, plain))
                        assert ours == theirs


def test_the_command_takes_a_url_and_never_prints_its_password(url, tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), "--db", url, "--no-embeddings"])
        out, err = capsys.readouterr()
        assert not ended.value.code and PASSWORD not in out + err
        return out

    run("import", write_export(tmp_path / "chat.jsonl", chat(5)))
    assert "m3w" in run("ask", "What about m3w?") and "m3w" in run("show", "m3")
    assert "5 messages" in run("list")
    run("forget", "m3")
    assert "log, backups" in run("purge") and "m3w" not in run("export")


def test_a_change_in_one_process_is_seen_by_the_next_search_of_another(url):
    with words(url) as memory:
        memory.add(chat(5))
        assert first(memory, "m1w") == ["m1"] and not first(memory, "owl")
        Child(lambda: words(url).add({"id": "new", "text": "An owl."}) and None).result()
        assert first(memory, "owl") == ["new"]
        Child(lambda: memory.correct("new", "A heron.")).result()
        assert first(memory, "heron") == ["new"] and not first(memory, "owl")
        Child(lambda: memory.forget(ids="new")).result()
        assert not first(memory, "heron")


def test_a_held_user_holds_up_no_other_and_no_cache_skips_its_late_commit(url):
    with words(f"{url}&pool_size=2") as memory, closing(open_storage(url)) as slow:
        memory.add(chat(3), user="ana")
        with ThreadPoolExecutor(4) as threads:
            with slow.write() as tx:
                tx.add_messages(tx.user("ana"), [Message("A late owl.", "late")])
                waiting = [threads.submit(memory.add, f"Heron {n}.", user="ana") for n in range(4)]
                time.sleep(0.3)  # more writers wait than the pool has connections
                assert memory.add(chat(3), user="bo").added == 3
                assert memory.forget(ids="m1", user="bo") == 1
                assert not memory.search("owl heron", user="ana")
                assert not any(one.done() for one in waiting)
            assert [one.result().added for one in waiting] == [1] * 4
        assert first(memory, "owl", user="ana") == ["late"]


def test_imports_that_name_users_in_opposite_orders_both_finish(url, tmp_path):
    def run(names):
        lines = [m | {"user": name} for name in names for m in chat(600, tag=names)]
        file = write_export(tmp_path / f"{names}.jsonl", lines)
        return memory.import_file(file, progress=lambda *_: time.sleep(0.1)).added

    with words(url) as memory, ThreadPoolExecutor(2) as threads:
        assert list(threads.map(run, ["ab", "ba"])) == [1200, 1200]


def test_two_workers_share_the_backlog(url):
    with Memory(url, embeddings=HashEmbeddings()) as memory:
        memory.add(chat(3000))
    together = fork.Barrier(2)

    class Slow(HashEmbeddings):
        def embed_documents(self, texts):
            if not self.seen:
                together.wait(PATIENCE)
            time.sleep(0.1)
            return super().embed_documents(texts)

    def work():
        return Memory(url, embeddings=(model := Slow())).index(), len(model.seen)

    stored, embedded = zip(*[c.result() for c in [Child(work), Child(work)]], strict=True)
    assert sum(stored) == 3000 and min(stored) > 0 and sum(embedded) <= 3000 + 2 * 256


def test_what_a_dead_worker_claimed_is_embedded_by_the_next(url):
    with Memory(url, embeddings=HashEmbeddings()) as memory, closing(open_storage(url)) as dead:
        memory.add(chat(10))
        with dead.write() as tx:
            user, keys = tx.user("default"), tx.backlog()["default"]
            assert (tx.claim(user, keys[:4]), tx.claim(user, keys[:6])) == (keys[:4], keys[4:6])
        assert (memory.index(), memory.index()) == (10, 0)


def test_two_embedders_cannot_both_be_the_first(url):
    with closing(open_storage(url)) as a, closing(open_storage(url)) as b:
        with pytest.raises(CannotWriteError), a.write() as late:
            assert late.setting("embedder") is None
            with b.write() as early:
                early.save_setting("embedder", "one")
            late.save_setting("embedder", "another")
        with a.read() as snapshot:
            assert snapshot.setting("embedder") == "one"


@pytest.mark.parametrize("is_older", [False, True])
def test_eight_processes_migrate_once(server, url, monkeypatch, is_older):
    if is_older:
        with words(url) as memory:
            memory.add(chat(2), user="old")
    step = "INSERT INTO settings VALUES ('ran ' || gen_random_uuid(), ''); SELECT pg_sleep(0.2)"
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, step])
    together = fork.Barrier(8)

    def work(number):
        together.wait(PATIENCE)
        return words(url).add(f"From process {number}.").added

    assert [child.result() for child in [Child(work, n) for n in range(8)]] == [1] * 8
    assert server.sql("SELECT count(*) FROM settings WHERE name LIKE 'ran %'", url) == [(1,)]
    assert server.sql("SELECT count(*) FROM messages", url) == [(8 + 2 * is_older,)]


def test_another_version_of_the_word_index_is_made_afresh_and_keeps_vectors(server, url):
    with Memory(url, embeddings=HashEmbeddings()) as memory:
        memory.add(chat(300))
        memory.index()
    server.sql("DELETE FROM postings; UPDATE settings SET value = '0' WHERE name = 'index'", url)
    with words(url) as memory:
        assert first(memory, "m7w") == ["m7"]
    with Memory(url, embeddings=HashEmbeddings()) as memory:
        assert memory.index() == 0


def test_a_child_does_not_keep_its_dead_parents_lock(url):
    forked, over = fork.Event(), fork.Event()

    def parent():
        with open_storage(url).write() as tx:
            tx.ensure_user("ana")
            if os.fork() == 0:
                forked.set()
                over.wait(PATIENCE)
                os._exit(0)
            forked.wait(PATIENCE)
            os.kill(os.getpid(), signal.SIGKILL)

    Child(parent)
    assert forked.wait(PATIENCE)
    with closing(open_storage(url)) as storage, storage.write(10) as tx:
        assert tx.ensure_user("ana").revision == 0
    over.set()


def test_kill_9_of_clients_and_of_the_server_loses_nothing_acknowledged(tmp_path):
    """In each round three clients add, import and forget, until they or the server are killed."""

    def client(job, user, pipe):
        with suppress(StoreError):
            for n in count():
                batch = chat(300 if job == "import" else 2, tag=f"t{n}x")
                if job == "import":
                    memory.import_file(write_export(tmp_path / user, batch), user=user)
                elif job == "add":
                    memory.add(batch, user=user)
                else:
                    memory.add(batch, user=user)
                    memory.forget(ids=f"t{n}x0", user=user)
                pipe.send(n)

    def check(job, user, acknowledged):
        found = set(ids(memory.messages(user=user)))
        size = 300 if job == "import" else 2
        whole = {f"t{n}x{m}" for n in range(acknowledged) for m in range(job == "forget", size)}
        unsure = {f"t{acknowledged}x{m}" for m in range(size)}
        possible = [set(), unsure, *[unsure - {f"t{acknowledged}x0"}] * (job == "forget")]
        assert whole <= found and found - whole in possible
        assert first(memory, f"t{acknowledged - 1}x1w", user=user) == [f"t{acknowledged - 1}x1"]

    chance = random.Random(0)
    # Flushing is off, since a killed process loses nothing that it has written.
    with Postgres() as server, words(server.url) as memory:
        for number in range(30):
            clients = []
            for job in ("import", "add", "forget"):
                ours, theirs = fork.Pipe(duplex=False)
                clients.append((job, ours, Child(client, job, f"{job}{number}", theirs)))
                theirs.close()
            assert all(pipe.poll(PATIENCE) for _, pipe, _ in clients)
            time.sleep(chance.random() / 10)
            if number % 2:
                server.kill()
                for *_, child in clients:
                    child.result()
                server.start()
            for *_, child in clients:
                child.process.kill()
            for job, pipe, child in clients:
                child.process.join()
                acknowledged = 0
                with suppress(EOFError):
                    while True:
                        acknowledged = pipe.recv() + 1
                check(job, f"{job}{number}", acknowledged)


def test_the_same_memory_works_after_a_restart(server, url):
    with words(url) as memory:
        memory.add(chat(3))
        server.stop()
        server.start()
        assert first(memory, "m1w") == ["m1"]
        lost = pytest.raises(StoreError, match=r"was lost.*changed nothing")
        with lost, memory._storage.write() as tx:
            user = tx.user("default")
            server.stop()
            tx.add_messages(user, [Message("Never stored.", "lost")])
        try:
            with pytest.raises(StoreError, match="cannot connect"):
                memory.search("m1w")
        finally:
            server.start()
        assert memory.add(chat(4)).added == 1 and len(memory.messages()) == 4


def refusal(url, caplog, capfd, kind=StoreError):
    """The one line that opening the store fails with. Nothing shows a password."""
    with caplog.at_level(logging.DEBUG), pytest.raises(kind) as caught:
        Memory(url)
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text + repr(caught.value)
    assert "s3cret" not in shown and "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")
    return str(caught.value)


def test_a_wrong_password_and_an_unreachable_server(server, caplog, capfd):
    wrong = refusal(server.url.replace(PASSWORD, "s3cret-not"), caplog, capfd)
    assert wrong == (
        f"cannot connect to postgresql://app@127.0.0.1:{server.port}/app: password authentication "
        'failed for user "app". Check the user and the password in the URL.'
    )
    closed = f"postgres://app@127.0.0.1:{free_port()}/app?password={PASSWORD}"
    assert "refused. Check that the server is running" in refusal(closed, caplog, capfd)
    assert "Create the database" in refusal(f"{server.url}x", caplog, capfd)


@pytest.mark.parametrize("password", ["a@s3cret", "a/s3cret", "12/s3cret", "s3cret%zz"])
def test_a_password_that_breaks_the_url_is_not_repeated(server, password, caplog, capfd):
    assert "%40" in refusal(server.url.replace(PASSWORD, password), caplog, capfd, InputError)


@pytest.mark.parametrize("option", ['schema=a"b', "schema=", "pool_size=1", "pool_size=x", "x=1"])
def test_a_bad_option_is_refused(server, option, caplog, capfd):
    assert "URL" in refusal(f"{server.url}?{option}", caplog, capfd, InputError)


@pytest.mark.parametrize("options", ["pgbouncer=true", "ssl=false", "ssl=prefer&pgbouncer=true"])
def test_the_options_of_other_drivers_work(url, options):
    with words(f"{url}&{options}") as memory:
        assert memory.add("Hello.").added == 1


@pytest.mark.parametrize("value", ["true", "1", "require", "perhaps"])
def test_ssl_that_cannot_be_had_is_named(server, value, caplog, capfd):
    assert "sslmode (or ssl)" in refusal(f"{server.url}?ssl={value}", caplog, capfd)


def test_an_unknown_option_is_named_unless_it_may_be_a_password(server, caplog, capfd):
    unknown = refusal(f"{server.url}?connection_limit=1", caplog, capfd, InputError)
    assert "option connection_limit" in unknown
    assert "%26" in refusal(f"{server.url}?password=a&s3cret=b", caplog, capfd, InputError)
    assert "%40" in refusal(server.url.replace(PASSWORD, "a/b?s3cret=c"), caplog, capfd, InputError)


@pytest.mark.parametrize(("option", "seconds"), [("", "3"), ("&connect_timeout=7", "7")])
def test_the_time_to_connect_comes_from_the_url_or_the_environment(
    url, option, seconds, monkeypatch
):
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "3")
    with closing(Connections(read_address(url + option))) as connections:
        db = connections.take(time.monotonic() + PATIENCE)
        assert db.info.get_parameters()["connect_timeout"] == seconds
        connections.give_back(db)


def test_only_a_role_that_may_vacuum_can_purge(server, url):
    with words(url) as memory:
        memory.add("Hello.")
        memory.purge()
    name = url.partition("schema=")[2]
    server.sql(f"CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'")
    server.sql(f"GRANT USAGE ON SCHEMA {name} TO guest")
    server.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {name} TO guest")
    with words(url.replace("//app:", "//guest:")) as memory:
        with pytest.raises(StoreError, match=r'nothing was purged.*their owner, "app"'):
            memory.purge()
        server.sql(f"GRANT MAINTAIN ON ALL TABLES IN SCHEMA {name} TO guest")
        memory.purge()


def test_a_newer_format_and_another_programs_schema_are_left_alone(server, url, caplog, capfd):
    with words(url) as memory:
        assert "s3cret" not in repr([memory, vars(memory._storage), vars(memory._storage._pool)])
    server.sql("UPDATE memr3_format SET version = 999", url)
    assert "newer memr3. Upgrade" in refusal(url, caplog, capfd)
    server.sql("DROP TABLE memr3_format", url)
    assert "another program's tables" in refusal(url, caplog, capfd)


def test_a_role_needs_only_a_schema_of_its_own(server, caplog, capfd):
    server.sql(f"CREATE ROLE humble LOGIN PASSWORD '{PASSWORD}'")
    url = server.url.replace("//app:", "//humble:")
    assert "CREATE SCHEMA memr3 AUTHORIZATION" in refusal(url, caplog, capfd)
    server.sql("CREATE SCHEMA memr3 AUTHORIZATION humble")
    with words(url) as memory:
        assert memory.add("Hello.").added == 1


def test_a_read_only_connection_searches_and_refuses_to_write(url):
    with Memory(url, embeddings=HashEmbeddings()) as memory:
        memory.add(chat(3))
    model = HashEmbeddings()
    with Memory(f"{url}&options=-cdefault_transaction_read_only%3Don", embeddings=model) as memory:
        assert first(memory, "m1w") == ["m1"] and not model.seen
        with pytest.raises(CannotWriteError, match="read-only"):
            memory.add("More.")


def test_no_row_and_no_statistic_holds_what_was_forgotten(server, url):
    with Memory(url, embeddings=HashEmbeddings(), layers="summaries") as memory:
        memory.add(chat(300, tag="zebra"), user="zebra")
        memory.add({"id": "zebra", "text": "I love zebras.", "session": "zebra"}, user="zebra")
        memory.index()
        memory.consolidate(user="zebra")
        memory.pin("zebra", user="zebra")
        own = "schemaname = current_schema"
        tables = [
            name for (name,) in server.sql(f"SELECT tablename FROM pg_tables WHERE {own}", url)
        ]
        server.sql(f"ANALYZE {', '.join(tables)}", url)
        memory.forget(user="zebra")
        assert not server.sql(f"SELECT FROM pg_stats s WHERE {own} AND s::text LIKE '%zebra%'", url)
        left = [table for table in tables if server.sql(f"SELECT 1 FROM {table}", url)]
        assert sorted(left) == ["memr3_format", "settings"]
        memory.purge()
    assert server.sql("SELECT pg_relation_size('messages')", url) == [(0,)]


def test_no_query_reads_more_rows_for_a_larger_user(server, url):
    """Even when the statistics date from before that user came."""

    def rows_read(user):
        with words(url) as memory:
            memory.add(chat(2, tag="new"), user=user)
            memory.messages(user=user, limit=5, after="m20")
            memory.messages(user=user, session="s2", limit=5)
            memory.around("m25", user=user)
            memory.forget(ids="m22", user=user)
        return counted()

    def counted():
        while server.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'memr3'"):
            time.sleep(0.01)  # a connection reports its counts as it ends
        query = """SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables
                   WHERE schemaname = current_schema"""
        return server.sql(query, url)[0][0]

    with words(url) as memory:
        memory.add(chat(300), user="small")
        server.sql("ANALYZE messages, ids, passages, postings", url)
        memory.add(chat(6000), user="large")
    start, small, large = counted(), rows_read("small"), rows_read("large")
    assert 0 < large - small < 2 * (small - start)


def test_a_term_longer_than_an_index_entry(url):
    word = "".join(random.Random(0).choices("bcdfghjk", k=9000))
    with words(url) as memory:
        memory.add([{"id": "long", "text": word}, *chat(300)])
        assert memory.forget(ids="long") == 1


def test_closing_ends_the_pools_threads(url):
    before = set(threading.enumerate())
    words(url).close()
    assert set(threading.enumerate()) <= before


def test_a_cache_starts_afresh_after_a_restore(postgres_server, tmp_path):
    url, programs = postgres_server.new_url(), postgres_server.programs
    plain, _, options = url.partition("?")
    schema = dict(parse_qsl(options)).get("schema", "memr3")
    with Memory(url, embeddings=None) as memory, Memory(url, embeddings=None) as other:
        memory.add({"id": "a", "text": "Apples."})
        dump = ["--clean", f"--schema={schema}", "--file", tmp_path / "dump.sql", plain]
        subprocess.run([programs / "pg_dump", *dump], check=True)
        memory.add({"id": "b", "text": "Bananas."})
        assert memory.search("bananas")[0].id == "b"
        restore = [programs / "psql", "-X", "--file", tmp_path / "dump.sql", plain]
        subprocess.run(restore, check=True, capture_output=True)
        for text in "Cherries.", "Dates.":  # so that the revision has caught up
            other.add({"id": text, "text": text})
        assert memory.search("bananas") == []
        assert memory.search("cherries")[0].id == "Cherries."
