"""`where` and `speaker` over the libraries' stores. The engines are in test_engines.py."""

import pytest
from langchain_core.documents import Document
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

from memr3.backends import RAG, LangGraphStore, Mem0, ZepGraph
from memr3.backends.protocol import UnsupportedError
from tests.backends import stores
from tests.backends.servers import Mem0Server
from tests.backends.stores import EMBEDDINGS, search, texts

# The best hits for "market" are the ones that no filter below wants.
NOTES = {f"The market {n}.": {"project": "common", "n": 0, "speaker": "Ana"} for n in range(8)}
WALK, TRAM = "A long walk, past a market.", "A slow tram ride, past a market."
NOTES |= {WALK: {"project": "o'neil", "n": 3, "speaker": "Rui"}, TRAM: {"project": "*", "n": 10}}


def filled(store):
    for text, metadata in NOTES.items():
        store.put(("notes",), text, {"text": text, **metadata})
    return LangGraphStore(store, ("notes",))


def langchain(request):
    documents = [Document(text, metadata=metadata) for text, metadata in NOTES.items()]
    return InMemoryVectorStore.from_documents(documents, EMBEDDINGS)


def langchain_retriever(request):
    return langchain(request).as_retriever(search_kwargs={"k": 1})


class Unfiltered(VectorStore):
    """A vector store whose filters memr3 does not know."""

    from_texts = None

    def __init__(self, store):
        self._store = store

    def similarity_search(self, query, k=4):
        return self._store.similarity_search(query, k)


def other_retriever(request):
    return Unfiltered(langchain(request)).as_retriever()


def langgraph(request):
    return filled(InMemoryStore(index={"embed": EMBEDDINGS, "dims": 384, "fields": ["text"]}))


def langgraph_sqlite(request):
    opened = SqliteStore.from_conn_string(":memory:")
    store = opened.__enter__()
    request.addfinalizer(lambda: opened.__exit__(None, None, None))
    store.setup()
    return filled(store)


def llamaindex(request):
    from llama_index.core.schema import TextNode

    index = stores.llama_index([])
    index.insert_nodes([TextNode(text=text, metadata=m) for text, m in NOTES.items()])
    return index


def mem0(request):
    from mem0 import Memory

    client = Memory.from_config(stores.mem0_config(request.getfixturevalue("tmp_path")))
    for text, metadata in NOTES.items():
        client.add(text, user_id="ana", metadata=metadata, infer=False)
    client.add("Bo's market.", user_id="bo", metadata=NOTES[WALK], infer=False)
    return Mem0(client, {"user_id": "ana"})


def hosted_mem0(request):
    from mem0 import MemoryClient

    server = Mem0Server([]).__enter__()
    request.addfinalizer(server.__exit__)
    server.memories = [
        {"id": text, "memory": text, "user_id": "ana", "metadata": m} for text, m in NOTES.items()
    ]
    return Mem0(MemoryClient(api_key="key", host=server.url), {"user_id": "ana"})


def zep(request):
    from zep_cloud import Edge, Episode, Zep

    server = request.getfixturevalue("zep_server")
    server.add("ana", Edge(uuid_="fact", fact="Ana likes the market"))
    server.add("ana", *(Episode(uuid_=t, content=t, metadata=m) for t, m in NOTES.items()))
    return ZepGraph(Zep(api_key="key", base_url=server.url), graph="g0")


def rag(request):
    documents = [
        Document(text, metadata={"project": m["project"], "n": m["n"]}) for text, m in NOTES.items()
    ]
    return RAG(documents, EMBEDDINGS)


CASES = {
    "equal": ({"where": {"project": "o'neil"}}, {WALK}),
    "star": ({"where": {"project": "*"}}, {TRAM}),
    "in": ({"where": {"project": {"$in": ["o'neil", "*"]}}}, {WALK, TRAM}),
    "range": ({"where": {"n": {"$gte": 3, "$lt": 10}}}, {WALK}),
    "not": ({"where": {"project": {"$ne": "common"}}}, {WALK, TRAM}),
    "odd key": ({"where": {"it's": "x"}}, set()),
    "another user": ({"where": {"user_id": "bo"}}, set()),
    "speaker": ({"speaker": "Rui"}, {WALK}),
}


@pytest.mark.parametrize(
    ("build", "refused"),
    [
        (langchain, set()),
        (langchain_retriever, set()),
        (other_retriever, {"speaker"}),
        (langgraph, set()),
        (langgraph_sqlite, set()),
        (llamaindex, {"not", "odd key"}),
        (mem0, {"not", "odd key"}),
        (hosted_mem0, {"range", "not", "odd key", "speaker"}),
        (zep, {"not", "odd key", "speaker"}),
        (rag, {"speaker"}),
    ],
)
def test_a_filter_comes_before_the_top_hits_or_is_refused(request, build, refused):
    backend = build(request)
    for name, (filters, expected) in CASES.items():
        if name in refused:
            with pytest.raises(UnsupportedError, match="cannot filter by"):
                search(backend, **filters)
        else:
            assert set(texts(search(backend, k=2, **filters))) == expected, name


def test_a_retriever_that_cannot_be_filtered_refuses_where(request):
    diverse = Unfiltered(langchain(request)).as_retriever(search_type="mmr")
    for backend in diverse, llamaindex(request).as_retriever():
        with pytest.raises(UnsupportedError, match="cannot filter by where"):
            search(backend, where={"n": 3})


def test_where_keeps_a_retrievers_own_filter(request):
    own = {"filter": lambda document: document.page_content != WALK}
    retriever = langchain(request).as_retriever(search_kwargs=own)
    assert texts(search(retriever, where={"n": {"$gte": 3}})) == [TRAM]


def test_rag_refuses_a_key_that_differs_within_a_chunk(tmp_path):
    turns = [{"text": "Hi.", "speaker": "Ana", "app": "x", "private": p} for p in (False, True)]
    RAG(turns, EMBEDDINGS).save(tmp_path / "rag")
    loaded = RAG.load(tmp_path / "rag", EMBEDDINGS)
    assert len(search(loaded, where={"app": "x"})) == 1
    with pytest.raises(UnsupportedError, match="turns that differ in it share a chunk"):
        search(loaded, where={"private": {"$ne": True}})
