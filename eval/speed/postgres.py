"""The store on a new PostgreSQL on loopback, with the server's default settings."""

import json
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from synthetic import messages, opened, questions
from timing import DATA, row, side_by_side

from memr3 import Memory
from memr3.eval.datasets import load
from memr3.models import LocalEmbeddings
from memr3.prompts.budget import within_budget

sys.path.append(str(Path(__file__).parents[2]))

SIZE = int(os.environ.get("MEMR3_BENCH_SIZE", 100_000))  # a smaller one is for a quick trial
USERS = max(10, SIZE // 500)
HITS, TOKENS = 64, 1280
_TABLES = "messages ids passages postings vectors token_keys".split()


def new_server():
    from tests.support.postgres import Postgres

    return Postgres(options="")


def clone(server, name, count):
    """Add the users "`name`/1" and so on. Their rows are interleaved, as chats leave them."""
    server.sql(
        f"""INSERT INTO users (digest, name, posted_through, unposted)
            SELECT left(encode(sha256(copy::bytea), 'hex'), 32)::uuid, copy,
                posted_through, unposted
            FROM users, generate_series(1, {count}) n, concat(name, '/', n) copy
            WHERE name = '{name}'"""
    )
    for table in _TABLES:
        [(columns,)] = server.sql(
            f"""SELECT string_agg('t.' || attname, ',' ORDER BY attnum) FROM pg_attribute
                WHERE attrelid = '{table}'::regclass AND attnum > 1"""
        )
        server.sql(
            f"""INSERT INTO {table} SELECT unnest(ARRAY(
                    SELECT key FROM users WHERE name LIKE '{name}/%')), {columns}
                FROM {table} t WHERE user_key = (SELECT key FROM users WHERE name = '{name}')"""
        )


def warm_search():
    with (
        new_server() as server,
        TemporaryDirectory() as folder,
        opened(server.url) as ours,
        opened(f"{folder}/store.db") as theirs,
    ):
        for memory in ours, theirs:
            memory.add(messages(SIZE // 10))
            memory.index()
        times = side_by_side(questions(170), ours.search, theirs.search, warm_up=20)
    row(f"PostgreSQL: warm search, {SIZE // 10:,} messages", times[0], "SQLite", times[1])


def first_search():
    with new_server() as server, opened(server.url) as memory:
        memory.add(messages(1000), user="user")
        memory.index()
        clone(server, "user", SIZE // 100 - 1)
        server.sql("VACUUM ANALYZE")
        asked = iter(questions(1000))

        def search(number):
            memory.search(next(asked), user=f"user/{number}")

        numbers = range(1, SIZE // 100, max(1, SIZE // 4000))
        first, *_, warm = side_by_side(numbers, *[search] * 20)
    what = f"PostgreSQL: a user's first search, 1,000 messages among {SIZE * 10:,}"
    row(what, first, "their twentieth", warm)


def importing():
    with new_server() as server, TemporaryDirectory() as folder:
        file = Path(folder, "chat.jsonl")
        file.write_text("\n".join(map(json.dumps, messages(SIZE))))

        def into(location):
            with Memory(location, embeddings=None) as memory:
                memory.import_file(file)

        ours, theirs = side_by_side(
            range(3),
            lambda _: into(server.new_url()),
            lambda n: into(f"{folder}/{n}.db"),
            warm_up=0,
        )
    row(f"PostgreSQL: import {SIZE:,} messages, words only", ours, "SQLite", theirs)


class OurChat:
    def __init__(self, server_urls, folder):
        self.memory = Memory(server_urls[0])

    def add(self, user, turns):
        self.memory.add(turns, user=user)

    def search(self, user, question, count):
        return [hit.id for hit in self.memory.search(question, k=count, user=user)]


class Mem0Chat:
    def __init__(self, server_urls, folder):
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=f"{folder}/{os.getpid()}")
        import mem0

        store = {"connection_string": server_urls[1], "embedding_model_dims": 384, "hnsw": False}
        self.memory = mem0.Memory.from_config(
            {
                "embedder": {"provider": "langchain", "config": {"model": LocalEmbeddings()}},
                "vector_store": {"provider": "pgvector", "config": store},
                "llm": {"config": {"api_key": "unused, since nothing is inferred"}},
                "history_db_path": f"{folder}/history-{os.getpid()}.db",
            }
        )

    def add(self, user, turns):
        for turn in turns:
            text, metadata = f"{turn['speaker']}: {turn['text']}", {"turn": turn["id"]}
            self.memory.add(text, user_id=user, metadata=metadata, infer=False)

    def search(self, user, question, count):
        found = self.memory.search(question, filters={"user_id": user}, top_k=count, threshold=0)
        return [hit["metadata"]["turn"] for hit in found["results"]]


_chats = {}  # of a worker process


def _take_turns(kind, urls, folder, turns):
    chat = _chats[kind] = _chats.get(kind) or kind(urls, folder)
    for user, question, said in turns:
        chat.search(user, question, 10)
        chat.add(user, said)


def _count_turns(*arguments):
    from tests.support.postgres import counting

    with counting() as counts:
        _take_turns(*arguments)
    return counts


def _fill(server, chats, data):
    """Each user has a copy of the conversation. mem0 gets an index on the user, which it lacks."""
    from psycopg import connect

    for name, turns in data.haystacks.items():
        for chat in chats:
            chat.add(name, [turn.model_dump(exclude={"score", "match"}) for turn in turns])
    chats[0].memory.index()
    copies = USERS // len(data.haystacks) - 1
    for name in data.haystacks:
        clone(server, name, copies)
    with connect(server.admin_url, autocommit=True) as db:
        db.execute(
            f"""INSERT INTO mem0 SELECT gen_random_uuid(), vector, jsonb_set(payload, '{{user_id}}',
                to_jsonb(concat(payload->>'user_id', '/', generate_series(1, {copies}))))
                FROM mem0"""
        )
        db.execute("CREATE INDEX ON mem0 ((payload->>'user_id'))")
        db.execute("VACUUM ANALYZE")
    server.sql("VACUUM ANALYZE")


def _all_evidence(chat, data):
    found = []
    for q in (q for q in data.questions if not q.unanswerable and q.haystack in data.haystacks):
        by_id = {turn.id: turn for turn in data.haystacks[q.haystack]}
        shown, *_ = within_budget(map(by_id.get, chat.search(q.haystack, q.text, HITS)), TOKENS)
        found.append({turn.id for turn in q.gold} <= {turn.id for turn in shown})
    return f"{100 * np.mean(found):.1f} (of {len(found)})"


def chat_turns():
    """In each round, each of two processes serves a turn of half the users, by turns each half."""
    data = load("locomo", DATA, "test")
    for name in list(data.haystacks)[1:]:
        del data.haystacks[name]
    kinds, rounds = (OurChat, Mem0Chat), 4
    asked = [question.text for question in data.questions]
    said = [turn.text for turns in data.haystacks.values() for turn in turns]
    with new_server() as server, TemporaryDirectory() as folder, ExitStack() as stack:
        urls = server.url, server.admin_url
        chats = [kind(urls, folder) for kind in kinds]
        _fill(server, chats, data)
        [(count,)] = server.sql("SELECT count(*) FROM messages")
        sizes = {t: server.sql(f"SELECT pg_total_relation_size('{t}')")[0][0] for t in _TABLES}
        evidence = [_all_evidence(chat, data) for chat in chats]
        users = chats[0].memory.users()
        spawn = get_context("spawn")
        workers = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in range(2)]
        seconds = {kind: [] for kind in kinds}

        def turns_of(number):
            return [
                (user, asked[n % len(asked)], [_said(said, 2 * n + i) for i in range(2)])
                for n, user in enumerate(users, number * len(users))
            ]

        for number in range(rounds):
            turns = turns_of(number)
            for kind in kinds:
                start = time.perf_counter()
                jobs = [
                    worker.submit(_take_turns, kind, urls, folder, turns[(number + n) % 2 :: 2])
                    for n, worker in enumerate(workers)
                ]
                for job in jobs:
                    job.result()
                seconds[kind].append(time.perf_counter() - start)
        turns = turns_of(rounds)[rounds % 2 :: 2]
        sent = workers[0].submit(_count_turns, OurChat, urls, folder, turns).result()
    print(f"\n{len(users)} users, {count:,} messages.\n")
    print("| Store | Chat turns a second | All-evidence at 1,280 tokens |\n|---|--:|--:|")
    for label, kind, share in zip(("memr3", "mem0"), kinds, evidence, strict=True):
        print(f"| {label} | {len(users) / np.median(seconds[kind][2:]):.1f} | {share} |")
    print(
        f"\nA turn of memr3 sends {sent['statements'] / len(turns):.1f} statements besides BEGIN, "
        f"SET and COMMIT, in {sent['trips'] / len(turns):.1f} round trips."
    )
    print("\nBytes a message:", ", ".join(f"{t} {size // count:,}" for t, size in sizes.items()))


def _said(texts, number):
    speaker = ("user", "assistant")[number % 2]
    return {"id": f"new {number}", "speaker": speaker, "text": texts[number % len(texts)]}
