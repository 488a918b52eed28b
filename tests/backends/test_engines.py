"""Qdrant, Milvus and PostgreSQL, each for real, over copied stores and over users' own schemas."""

import json
import uuid
from datetime import UTC, datetime

import numpy as np
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from memr3 import MemR3, MemR3Error
from memr3.backends import Milvus, Postgres, Qdrant
from memr3.testing import check_backend
from tests.backends import stores
from tests.backends.stores import ALL_FIELDS, ALL_FILTERS, EMBEDDINGS, search, texts

engines = pytest.mark.engines


def new_name():
    return f"t{uuid.uuid4().hex}"


@pytest.fixture(scope="module")
def qdrant():
    from qdrant_client import QdrantClient

    return QdrantClient(":memory:")


@pytest.fixture(scope="module")
def milvus(tmp_path_factory):
    from pymilvus import MilvusClient

    client = MilvusClient(str(tmp_path_factory.mktemp("milvus") / "lite.db"))
    yield client
    client.close()


@pytest.fixture
def postgres(postgres_url):
    import psycopg

    with psycopg.connect(postgres_url, row_factory=psycopg.rows.dict_row) as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        connection.commit()
        yield connection


@pytest.fixture(
    params=["qdrant", *(pytest.param(name, marks=engines) for name in ("milvus", "postgres"))]
)
def engine(request):
    kind = {"qdrant": Qdrant, "milvus": Milvus, "postgres": Postgres}[request.param]
    return kind, request.getfixturevalue(request.param)


def copied(engine, memory, embeddings=EMBEDDINGS):
    kind, client = engine
    backend = kind(client, new_name(), embeddings)
    backend.copy_from(memory)
    return backend


def own_collection(engine, records, **options):
    """Integer keys, Euclidean distance, another name for each field, and some inside JSON."""
    kind, client = engine
    name = new_name()
    rows = [
        {
            "pk": number,
            "body": r["text"],
            "embedding": EMBEDDINGS.embed_query(r["text"]),
            "at": int(datetime.fromisoformat(r["time"]).timestamp() * 1000),
            "extra": {"owner": r["user"], "thread": r["session"], "speaker": r["speaker"]},
        }
        for number, r in enumerate(records)
    ]
    fields = {"text": "body", "time": "at", "metadata": "extra"}
    fields |= {"user": "extra.owner", "session": "extra.thread"}
    if kind is Qdrant:
        from qdrant_client import models

        client.create_collection(name, {"dense": models.VectorParams(size=384, distance="Euclid")})
        points = [
            models.PointStruct(id=r.pop("pk"), vector={"dense": r.pop("embedding")}, payload=r)
            for r in rows
        ]
        client.upsert(name, points)
    elif kind is Milvus:
        names = {"primary_field_name": "pk", "vector_field_name": "embedding"}
        client.create_collection(name, 384, metric_type="L2", **names)
        client.insert(name, rows)
    else:
        name = f'Our {name} "100%"'
        table = '"' + name.replace('"', '""') + '"'
        columns = "pk int PRIMARY KEY, body text, embedding vector(384), at bigint, extra jsonb"
        client.execute(f"CREATE TABLE {table} ({columns})")
        with client.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row([v if isinstance(v, str) else json.dumps(v) for v in row.values()])
        fields["id"] = "pk"
        return kind(client, name, EMBEDDINGS, fields=fields | options, distance="l2")
    return kind(client, name, EMBEDDINGS, fields=fields | options)


NOTE = {"id": "1", "text": "A note.", "time": "2024-03-02T10:00Z", "session": "s", "speaker": "A"}


def test_a_copied_store_conforms(engine):
    result = check_backend(lambda records: copied(engine, stores.memory(records)))
    assert result == (ALL_FILTERS, ALL_FIELDS)


def test_a_users_own_collection_conforms(engine):
    result = check_backend(lambda records: own_collection(engine, records))
    assert result == (ALL_FILTERS, ALL_FIELDS - {"id"})


def test_copying_embeds_nothing_and_keeps_everything(engine):
    class Counting(stores.CachedEmbeddings):
        def embed_documents(self, texts):
            raise AssertionError("a passage was embedded again")

    memory = stores.memory([])
    said = {"id": "m1", "speaker": "Ana", "time": "2024-03-02T00:30+09:00", "session": "s1"}
    memory.add(said | {"text": "I moved yesterday.", "metadata": {"tags": ["home"]}}, user="ana")
    memory.add({"id": "m1", "text": "I stayed."}, user="bo")
    backend = copied(engine, memory, Counting())
    assert backend.copy_from(memory, user="ana") == 1  # again, onto the same row
    [hit], [(original, _)] = search(backend, user="ana"), memory.vectors(user="ana")
    assert hit.time.isoformat() == "2024-03-02T00:30:00+09:00"
    assert hit.metadata.pop("user") == "ana"
    assert hit.model_copy(update={"score": None}) == original
    assert len({hit.id for hit in search(backend)}) == 2  # the two users' "m1" stay apart
    assert search(backend, user="ana", exclude=["m1"]) == []
    assert texts(search(backend, user="bo")) == ["I stayed."]


def test_a_field_that_is_always_null_matches_nothing(engine):
    backend = copied(engine, stores.memory([{"id": "1", "text": "No session."}]))
    assert search(backend, session="s1") == []


def test_names_are_data(engine):
    users = ['a"b', "a\\", "a\nb", "a\x01b", "{a}", "é中🙂", "a and b", "%s", "7"]
    backend = copied(engine, stores.memory([{"id": "1", "text": u, "user": u} for u in users]))
    for user in users:
        assert texts(search(backend, user=user, exclude=['"]', "\\", "007"])) == [user]


def test_users_may_be_integers(engine):
    backend = own_collection(engine, [NOTE | {"user": 7}, NOTE | {"user": 8, "text": "Other."}])
    assert texts(search(backend, user="7")) == ["A note."]
    assert search(backend, user="07") == search(backend, user="ana") == []


@pytest.mark.parametrize("name", ["user", "session", "text", "vector"])
def test_a_wrong_field_is_an_error_with_the_remedy(engine, name):
    backend = own_collection(engine, [NOTE | {"user": "ana"}], **{name: "nowhere"})
    with pytest.raises(MemR3Error, match=f'fields={{"{name}"'):
        search(backend, user="ana", session="s")


def test_a_missing_collection_names_the_backend(engine):
    kind, client = engine
    with pytest.raises(MemR3Error, match=f"{kind.name} failed.*absent") as raised:
        MemR3(kind(client, "absent", EMBEDDINGS)).ask("Anything?")
    assert raised.value.partial is not None


def test_a_raw_client_shows_the_line_to_write(engine):
    kind, client = engine
    with pytest.raises(MemR3Error, match=rf"MemR3\(memr3.backends.{kind.__name__}\("):
        MemR3(client)


def test_copying_refuses_what_could_not_be_searched(qdrant):
    engine = Qdrant, qdrant
    with pytest.raises(MemR3Error, match="384 dimensions"):
        copied(engine, stores.memory([NOTE]), DeterministicFakeEmbedding(size=8))
    with pytest.raises(MemR3Error, match="embeddings"):
        copied(engine, stores.memory([NOTE], embeddings=None))
    with pytest.raises(MemR3Error, match="fields maps 'owner'"):
        Qdrant(qdrant, "c", EMBEDDINGS, fields={"owner": "user"})


@engines
def test_milvus_reopens_and_refuses_to_compare_times_as_text(tmp_path):
    from pymilvus import MilvusClient

    client = MilvusClient(str(tmp_path / "own.db"))
    client.create_collection("notes", 384)
    client.insert("notes", [NOTE | {"id": 1, "vector": EMBEDDINGS.embed_query("A note.")}])
    client.release_collection("notes")
    backend = Milvus(client, "notes", EMBEDDINGS)
    assert texts(search(backend)) == ["A note."]
    with pytest.raises(MemR3Error, match="cannot filter by time"):
        search(backend, since=datetime(2024, 1, 1))
    client.close()


@engines
def test_an_async_milvus_client(tmp_path):
    from pymilvus import AsyncMilvusClient, MilvusClient

    path = str(tmp_path / "async.db")
    # Milvus Lite lacks a call that the async client needs to make a collection.
    Milvus(MilvusClient(path), "notes", EMBEDDINGS).copy_from(stores.memory([NOTE]))
    backend = Milvus(AsyncMilvusClient(path), "notes", EMBEDDINGS)
    assert texts(search(backend, session="s")) == ["A note."]


@engines
def test_an_hnsw_index_does_not_cut_a_filtered_search_short(postgres):
    embeddings, name = DeterministicFakeEmbedding(size=8), new_name()
    postgres.execute(f'CREATE TABLE {name} (id int, text text, "user" text, vector vector(8))')
    query, rng = np.array(embeddings.embed_query("market")), np.random.default_rng(0)
    with postgres.cursor().copy(f"COPY {name} FROM STDIN") as copy:
        for n in range(2000):  # the rare user's rows are the farthest
            vector = (-query if n < 3 else query) + rng.normal(size=8)
            copy.write_row([n, "text", "rare" if n < 3 else "usual", json.dumps(vector.tolist())])
    postgres.execute(f"CREATE INDEX ON {name} USING hnsw (vector vector_cosine_ops)")
    postgres.execute("SET enable_seqscan = off; SET hnsw.max_scan_tuples = 300")
    backend = Postgres(postgres, name, embeddings)
    top = search(backend, k=100)
    assert len(search(backend, exclude=[hit.id for hit in top])) == 5
    assert {hit.id for hit in search(backend, user="rare")} == {"0", "1", "2"}


@engines
def test_postgres_leaves_the_callers_connection_as_it_was(postgres):
    backend = copied((Postgres, postgres), stores.memory([NOTE | {"text": "A\0B"}]))
    assert texts(search(backend)) == ["A\ufffdB"]
    assert postgres.info.transaction_status.name == "IDLE"
    postgres.execute("CREATE TEMP TABLE mine AS SELECT 1 AS n")
    search(backend)
    with pytest.raises(MemR3Error):
        search(Postgres(postgres, "absent", EMBEDDINGS))
    row = postgres.execute("SELECT n, current_setting('TimeZone') AS zone FROM mine").fetchone()
    assert row == {"n": 1, "zone": "Asia/Tokyo"}


@engines
@pytest.mark.parametrize("kind", ["timestamp", "timestamptz", "text"])
def test_postgres_reads_times_of_any_type(postgres, postgres_url, kind):
    name = new_name()
    postgres.execute(f"CREATE TABLE {name} (id text, content text, time {kind}, v halfvec(384))")
    time = "2024-03-02T10:00" + "Z" * (kind == "timestamptz")
    vector = json.dumps(EMBEDDINGS.embed_query("A note."))
    postgres.execute(f"INSERT INTO {name} VALUES ('a', 'A note.', %s, %s)", [time, vector])
    postgres.commit()
    backend, ten = Postgres(postgres_url, f"public.{name}", EMBEDDINGS), datetime(2024, 3, 2, 10)
    [hit] = search(backend, since=ten, until=ten.replace(tzinfo=UTC))
    assert hit.time.replace(tzinfo=None) == ten
    assert search(backend, since=ten.replace(minute=1)) == []


def test_copy_from_takes_a_store_and_not_its_path():
    with pytest.raises(MemR3Error, match=r"Memory\(path\)"):
        Qdrant(None, "chats", EMBEDDINGS).copy_from("chats.db")
