"""Each backend alone and with the loop, at the same budget, on LoCoMo's first conversation.

It prints the backends' figures of docs/results.md, or with --all a row for every adapter.
PostgreSQL's needs DATABASE_URL. `make compare-backends DATA=locomo10.json` starts a server for it.
"""

import argparse
import json
import os
import sys
from contextlib import chdir
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.store.memory import InMemoryStore

from memr3 import Memory
from memr3.backends import LangGraphStore, Mem0, Milvus, Postgres, Qdrant
from memr3.eval import evaluate
from memr3.models import LocalEmbeddings

TOKENS = 1280


class Shared(Embeddings):
    """An embedded store makes each turn's vector once, and every backend gets the same."""

    def __init__(self):
        self._embed = cache(LocalEmbeddings().embed_query)
        self._turns = {}
        self.memory = Memory()

    def learn(self, messages):
        if not self._turns:
            self.memory.add(messages)
            self.memory.index()
            self._turns = {turn.text: vector for turn, vector in self.memory.vectors()}
        return self

    def embed_query(self, text):
        return list(self._turns.get(text) or self._embed(text))

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


shared = Shared()


def langchain(messages):
    documents = [Document(message.text, id=message.id) for message in messages]
    return InMemoryVectorStore.from_documents(documents, shared.learn(messages))


def langgraph(messages, *, indexed=True):
    index = {"embed": shared.learn(messages), "dims": 384, "fields": ["text"]}
    store = InMemoryStore(index=index if indexed else None)
    for message in messages:
        store.put(("chat",), message.id, {"text": message.text, "speaker": message.speaker})
    return LangGraphStore(store, ("chat",))


def langgraph_words(messages):
    return langgraph(messages, indexed=False)


def llamaindex(messages):
    from llama_index.core import VectorStoreIndex
    from llama_index.core.embeddings import BaseEmbedding
    from llama_index.core.schema import TextNode

    class Embedding(BaseEmbedding):
        def _get_query_embedding(self, query):
            return shared.learn(messages).embed_query(query)

        async def _aget_query_embedding(self, query):
            return self._get_query_embedding(query)

        _get_text_embedding = _get_query_embedding

    nodes = [TextNode(id_=message.id, text=message.text) for message in messages]
    return VectorStoreIndex(nodes, embed_model=Embedding())


def mem0(messages):
    os.environ.setdefault("MEM0_TELEMETRY", "False")
    from mem0 import Memory

    config = {
        "embedder": {"provider": "langchain", "config": {"model": shared.learn(messages)}},
        "vector_store": {"config": {"path": ":memory:", "embedding_model_dims": 384}},
        "llm": {"config": {"api_key": "unused, since nothing is inferred"}},
        "history_db_path": ":memory:",
    }
    client = Memory.from_config(config)
    for message in messages:
        client.add(message.text, user_id="chat", infer=False)
    return Mem0(client, {"user_id": "chat"})


def copied(engine, client, place, messages):
    backend = engine(client, place, shared.learn(messages))
    backend.copy_from(shared.memory)
    return backend


def qdrant(messages):
    from qdrant_client import QdrantClient

    return copied(Qdrant, QdrantClient(":memory:"), "chat", messages)


def milvus(messages):
    from pymilvus import MilvusClient

    return copied(Milvus, MilvusClient("milvus.db"), "chat", messages)


def postgres(messages):
    import psycopg

    return copied(Postgres, psycopg.connect(os.environ["DATABASE_URL"]), "pg_temp.chat", messages)


def several(messages):
    return [langgraph_words(messages), qdrant(messages)]


BACKENDS = {
    "function": ("A function (BM25)", "bm25"),
    "langchain": ("LangChain vector store", langchain),
    "langgraph": ("LangGraph store", langgraph),
    "langgraph-words": ("LangGraph store, no index", langgraph_words),
    "llamaindex": ("LlamaIndex", llamaindex),
    "mem0": ("mem0, `infer=False`", mem0),
    "qdrant": ("Qdrant", qdrant),
    "milvus": ("Milvus", milvus),
    "postgres": ("PostgreSQL", postgres),
    "several": ("A list: no-index store and Qdrant", several),
    "rag": ("`RAG`, no reranker", "rag"),
    "memory": ("`Memory`", "store"),
}
# The other adapters search the same vectors as "langchain" does, and so find the same turns.
DISTINCT = ["function", "langgraph-words", "langchain", "several", "rag"]


def row(name, data, limit):
    label, retriever = BACKENDS[name]
    options = {"token_budget": TOKENS, "limit": limit, "equal_tokens": False}
    found = evaluate(
        "locomo", data=data, methods=["single", "memr3"], retriever=retriever, **options
    )
    alone, loop = found.summary
    gain = loop["versus_first"]
    if failed := loop["failed"] + alone["failed"]:
        sys.exit(f"{label} failed on {failed} questions.")
    low, high = gain["all_evidence_ci"] or (0, 0)
    return (
        f"| {label} | {alone['all_evidence']:.1f} | {loop['all_evidence']:.1f} "
        f"| {gain['all_evidence']:+.1f} ({low:+.1f} to {high:+.1f}) "
        f"| {alone['context_tokens']:,.0f} / {loop['context_tokens']:,.0f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="LoCoMo's locomo10.json")
    parser.add_argument("--only", nargs="+", choices=BACKENDS, default=DISTINCT)
    parser.add_argument("--all", dest="only", action="store_const", const=list(BACKENDS))
    parser.add_argument("--limit", type=int, help="a sample of the questions")
    given = parser.parse_args()
    if llama_index := find_spec("llama_index"):  # it ships the vocabulary for exact token counts
        package = next(iter(llama_index.submodule_search_locations))
        os.environ.setdefault("TIKTOKEN_CACHE_DIR", f"{package}/core/_static/tiktoken_cache")
    first = json.loads(given.data.read_text("utf-8"))[:1]
    print("| Backend | Alone | With the loop | Gain (95% interval) | Tokens, alone / loop |")
    print("|---|--:|--:|--:|--:|")
    with TemporaryDirectory() as folder, chdir(folder):
        Path("first.json").write_text(json.dumps(first))
        for name in given.only:
            if name == "postgres" and "DATABASE_URL" not in os.environ:
                print("PostgreSQL is left out: set DATABASE_URL.", file=sys.stderr)
            else:
                print(row(name, "first.json", given.limit), flush=True)


if __name__ == "__main__":
    main()
