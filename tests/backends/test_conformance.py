"""Every adapter passes the one suite, and does just what the docs' table says."""

import asyncio
from dataclasses import replace
from itertools import count

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

from memr3 import per_user
from memr3.backends import RAG, LangGraphStore, Qdrant, ZepGraph
from memr3.testing import check_backend
from tests.backends import stores
from tests.backends.servers import Mem0Server
from tests.backends.stores import ALL_FIELDS, ALL_FILTERS, EMBEDDINGS


def function(records):
    store = stores.vector_store(records)
    return lambda query, k: store.similarity_search_with_score(query, k)


def async_function(records):
    store = stores.vector_store(records)

    async def search(query, k):
        return [hit.page_content for hit in await store.asimilarity_search(query, k)]

    return search


def retriever(records, search_type="similarity"):
    store = stores.vector_store(records)
    return store.as_retriever(search_type=search_type, search_kwargs={"k": 2})


def each_user(records):
    store = stores.vector_store(records)
    owners = {r["id"]: r["user"] for r in records}
    return per_user(
        lambda user: store.as_retriever(search_kwargs={"filter": lambda d: owners[d.id] == user})
    )


def graph_store(records, namespace, store):
    for r in records:
        store.put(namespace(r["user"]), r["id"], {"text": r["text"], **stores.details(r)})
    return store


def indexed():
    return InMemoryStore(index={"embed": EMBEDDINGS, "dims": 384, "fields": ["text"]})


def qdrant(records, client="QdrantClient"):
    import qdrant_client

    backend = Qdrant(getattr(qdrant_client, client)(":memory:"), "chats", EMBEDDINGS)
    backend.copy_from(stores.memory(records))
    return backend


NO_ID, NO_SCORE = ALL_FIELDS - {"id"}, ALL_FIELDS - {"score"}
CASES = {
    "memory": (stores.memory, ALL_FILTERS, ALL_FIELDS),
    "function": (function, set(), ALL_FIELDS),
    "async function": (async_function, set(), set()),
    "vector store": (stores.vector_store, set(), ALL_FIELDS),
    "retriever": (retriever, set(), NO_SCORE),
    "mmr retriever": (lambda rs: retriever(rs, "mmr"), set(), NO_SCORE),
    "chain": (lambda rs: retriever(rs).with_retry() | RunnableLambda(list), set(), NO_SCORE),
    "per user": (each_user, {"user"}, NO_SCORE),
    "store": (lambda rs: graph_store(rs, lambda u: ("memories", u), indexed()), {"user"}, NO_ID),
    "store, no index": (
        lambda rs: graph_store(rs, lambda u: (u, "memories"), InMemoryStore()),
        {"user"},
        NO_ID,
    ),
    "store, own layout": (
        lambda rs: LangGraphStore(
            graph_store(rs, lambda u: ("app", u, "notes"), indexed()), ("app", "{user}")
        ),
        {"user"},
        NO_ID,
    ),
    "llama index": (stores.llama_index, set(), ALL_FIELDS),
    "llama retriever": (lambda rs: stores.llama_index(rs).as_retriever(), set(), ALL_FIELDS),
    "rag": (lambda rs: RAG(rs, EMBEDDINGS), ALL_FILTERS - {"user"}, {"time", "score"}),
    "qdrant": (qdrant, ALL_FILTERS, ALL_FIELDS),
    "async qdrant": (lambda rs: qdrant(rs, "AsyncQdrantClient"), ALL_FILTERS, ALL_FIELDS),
    "list": (lambda rs: [stores.memory(rs[::2]), qdrant(rs[1::2])], ALL_FILTERS, NO_ID),
    "list of copies": (lambda rs: [stores.vector_store(rs), retriever(rs)], set(), NO_ID),
}


@pytest.mark.parametrize("name", CASES)
def test_adapter(name):
    build, filters, fields = CASES[name]
    assert check_backend(build) == (filters, fields)


@pytest.mark.parametrize("namespace", [None, ("memories", "{user}")])
def test_sqlite_store(namespace):
    with SqliteStore.from_conn_string(":memory:") as store:
        store.setup()

        def build(records):
            return LangGraphStore(graph_store(records, lambda u: ("memories", u), store), namespace)

        assert check_backend(build) == ({"user"}, NO_ID)


@pytest.mark.parametrize("kind", ["Memory", "AsyncMemory"])
def test_mem0(kind, tmp_path):
    import mem0

    def build(records):
        client = getattr(mem0, kind).from_config(stores.mem0_config(tmp_path))
        for record in records:
            if asyncio.iscoroutine(added := stores.mem0_add(client, record)):
                asyncio.run(added)
        return client

    assert check_backend(build) == ({"user", "session"}, NO_ID)


@pytest.mark.parametrize("kind", ["MemoryClient", "AsyncMemoryClient"])
def test_hosted_mem0(kind, request):
    import mem0

    def build(records):
        server = Mem0Server(records).__enter__()
        request.addfinalizer(server.__exit__)
        return getattr(mem0, kind)(api_key="key", host=server.url)

    assert check_backend(build).filters == ALL_FILTERS


@pytest.mark.parametrize("kind", ["Zep", "AsyncZep"])
def test_zep(kind, zep_server):
    import zep_cloud as zep

    def build(records):
        for r in records:
            zep_server.add(r["user"], zep.Edge(uuid_=r["id"], fact=r["text"], valid_at=r["time"]))
        return getattr(zep, kind)(api_key="key", base_url=zep_server.url, max_retries=0)

    assert check_backend(build) == ({"user", "since", "until"}, {"id", "time", "score"})


def test_zep_episodes(zep_server):
    import zep_cloud as zep

    def build(records):
        zep_server.add_episodes(records)
        return ZepGraph(zep.Zep(api_key="key", base_url=zep_server.url), kinds=["episodes"])

    assert check_backend(build) == ({"user"}, ALL_FIELDS - {"session"})


class Faulty:
    def __init__(self, records, fault):
        self.memory, self.fault = stores.memory(records, embeddings=None), fault

    def retrieve(self, request):
        return self.fault(self.memory.retrieve, request)


def filter_after_top_k(search, request):
    hits = search(replace(request, session=None))
    return [hit for hit in hits if request.session in (None, hit.session)]


def changed(**fields):
    return lambda search, request: [
        hit.model_copy(update={name: make() for name, make in fields.items()})
        for hit in search(request)
    ]


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (lambda search, r: search(replace(r, user="ana")), "users: .*wrongly found"),
        (lambda search, r: search(replace(r, until=None)), "until=.*wrongly found"),
        (lambda search, r: r.since > "2024" if r.since else search(r), "filters: .*TypeError"),
        (filter_after_top_k, "session='s2'.*never found"),
        (lambda search, r: search(replace(r, k=3, exclude=frozenset())), "masking: .*never found"),
        (lambda search, r: search(replace(r, query="market")), "relevance"),
        (changed(id=map(str, count()).__next__), "ids must not change"),
        (changed(score=count().__next__), "scores must fall"),
        (lambda search, r: 1 / 0 if '"' in r.query else search(r), "odd queries: .*ZeroDivision"),
    ],
)
def test_the_suite_catches_a_fault(fault, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_backend(lambda records: Faulty(records, fault))


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("speaker", "speaker='Rui'.*wrongly found"),
        ("where", "where=.*wrongly found"),
        ("order", "oldest first gave"),
    ],
)
def test_the_suite_catches_a_feature_that_is_declared_and_ignored(name, complaint):
    class Claiming:
        supports = frozenset({name})

        def __init__(self, records):
            self.store = stores.vector_store(records)

        def retrieve(self, request):
            return self.store.similarity_search(request.query, request.k)

    with pytest.raises(AssertionError, match=complaint):
        check_backend(Claiming)
