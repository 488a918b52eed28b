"""One search against the store's size, beside the peers. The embedder is instant.

`run.py sizes` writes sizes.json, which docs/images/sizes.py draws.
"""

import json
import os
import time
import uuid
import warnings
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from langchain_core.embeddings import Embeddings
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore
from rivals import mem0_client
from searching import libraries
from synthetic import messages, opened, questions, random_vectors, store
from timing import side_by_side, spread

FIGURES = Path(__file__).with_name("sizes.json")
_LARGEST = int(os.environ.get("MEMR3_BENCH_SIZE", 1_000_000))  # a smaller one is for a quick trial
SIZES = [n for n in (1000, 3000, 10_000, 30_000, 100_000, 1_000_000) if n <= _LARGEST]
HITS = 10
_PATIENCE = 100  # seconds: mem0 and LangGraph stop before the size that would take them longer
_BATCH = 1000


class _Embedder(Embeddings):
    def embed_documents(self, texts):
        return random_vectors(texts).tolist()

    def embed_query(self, text):
        return self.embed_documents([text])[0]


def ours(count, folder):
    memory = opened(store(count, guest=1000 * (count == 1_000_000)))  # the `million` row's store
    return lambda question: memory.search(question, k=HITS)


def langgraph(count, folder):
    held = InMemoryStore(index={"embed": _Embedder(), "dims": 384, "fields": ["text"]})
    for batch in _batches(count):
        held.batch([PutOp(("chat",), turn["id"], {"text": turn["text"]}) for turn in batch])
    return lambda question: held.search(("chat",), query=question, limit=HITS)


def mem0(count, folder):
    """Filled through its vector store, since `add` takes one text at a time."""
    client = mem0_client(_Embedder(), folder)
    warnings.filterwarnings("ignore", "Local mode is not recommended")
    for batch in _batches(count):
        texts = [turn["text"] for turn in batch]
        client.vector_store.insert(
            _Embedder().embed_documents(texts),
            [{"user_id": "chat", "data": text} for text in texts],
            [str(uuid.uuid4()) for _ in texts],
        )
    return lambda question: client.search(
        question, filters={"user_id": "chat"}, top_k=HITS, threshold=0
    )["results"]


STORES = {
    "memr3": ours,
    "mem0": mem0,
    "LangGraph's InMemoryStore": langgraph,
    "bm25s + FAISS flat": lambda count, folder: libraries(count),
}
_AT_ALL_SIZES = "memr3", "bm25s + FAISS flat"


def measure():
    figures = {name: {} for name in STORES}
    pace = dict.fromkeys(STORES, 0)  # seconds a message, to fill it and to search it
    print(f"\n| Messages | {' | '.join(STORES)} |\n|--:|{'--:|' * len(STORES)}")
    for count in SIZES:
        names = [
            name for name in STORES if name in _AT_ALL_SIZES or pace[name] * count <= _PATIENCE
        ]
        searches, filling = [], []
        with TemporaryDirectory() as folder:
            for name in names:
                start = time.perf_counter()
                searches.append(STORES[name](count, folder))
                filling.append(time.perf_counter() - start)
                assert searches[-1]("What did Ana say?"), f"{name} finds nothing"
            times = dict(zip(names, side_by_side(questions(33), *searches), strict=True))
        for (name, seconds), filled in zip(times.items(), filling, strict=True):
            figures[name][count] = round(1000 * np.median(seconds), 2)
            # The first filling includes imports.
            pace[name] = (filled * (count > SIZES[0]) + seconds.sum()) / count
        cells = (spread(times[name]) if name in times else "" for name in STORES)
        print(f"| {count:,} | {' | '.join(cells)} |", flush=True)
    FIGURES.write_text(json.dumps({"median_ms": figures}, indent=1) + "\n")


def _batches(count):
    turns = messages(count)
    while batch := [*islice(turns, _BATCH)]:
        yield batch
