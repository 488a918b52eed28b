"""What people would pick instead, on one LoCoMo conversation, with the same embedder."""

import os
import time
from tempfile import TemporaryDirectory

import bm25s
import numpy as np
import Stemmer
from langgraph.store.memory import InMemoryStore
from timing import DATA, HEADING, row, side_by_side, spread

from memr3 import Memory
from memr3.eval.datasets import load
from memr3.models import LocalEmbeddings
from memr3.prompts.budget import within_budget

HITS, TOKENS = 64, 1280
_BARE = "the query's embedding, bm25s and one matrix product"


def ours(turns, embedder, folder):
    memory = Memory(f"{folder}/memr3.db", embeddings=embedder)
    memory.add(turns)
    memory.index()
    return lambda question: [hit.id for hit in memory.search(question, k=HITS)]


def langgraph(turns, embedder, folder):
    store = InMemoryStore(index={"embed": embedder, "dims": 384, "fields": ["text"]})
    for turn in turns:
        store.put(("chat",), turn.id, {"text": f"{turn.speaker}: {turn.text}"})
    return lambda question: [hit.key for hit in store.search(("chat",), query=question, limit=HITS)]


def mem0_client(embedder, folder):
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=folder)
    from mem0 import Memory

    return Memory.from_config(
        {
            "embedder": {"provider": "langchain", "config": {"model": embedder}},
            "vector_store": {"config": {"path": f"{folder}/mem0", "embedding_model_dims": 384}},
            "llm": {"config": {"api_key": "unused, since nothing is inferred"}},
            "history_db_path": f"{folder}/history.db",
        }
    )


def mem0(turns, embedder, folder):
    client = mem0_client(embedder, folder)
    start = time.perf_counter()  # its import is slow, and is no part of ingest
    for turn in turns:
        text = f"{turn.speaker}: {turn.text}"
        client.add(text, user_id="chat", metadata={"turn": turn.id}, infer=False)

    def search(question):
        found = client.search(question, filters={"user_id": "chat"}, top_k=HITS, threshold=0)
        return [hit["metadata"]["turn"] for hit in found["results"]]

    search.ingest = time.perf_counter() - start
    return search


def by_words(texts, k):
    """A function that gives the places of the best texts by bm25s."""
    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    words = bm25s.BM25()
    words.index(bm25s.tokenize(texts, **options), show_progress=False)
    return lambda text: words.retrieve(bm25s.tokenize(text, **options), k=k, show_progress=False)


def bare(turns, embedder):
    """The least that a hybrid search does. It does not even merge its two lists."""
    texts = [f"{turn.speaker}: {turn.text}" for turn in turns]
    words, vectors = by_words(texts, HITS), embedder.vectors(texts)
    return lambda question: (
        words(question),
        np.argsort(vectors @ embedder.vectors([question])[0])[-HITS:],
    )


def compare():
    data = load("locomo", DATA, "test")
    name, turns = next(iter(data.haystacks.items()))
    questions = [q for q in data.questions if q.haystack == name and not q.unanswerable]
    by_id, embedder = {turn.id: turn for turn in turns}, LocalEmbeddings()
    embedder.load()
    print(f"\n{name}: {len(turns)} turns, {len(questions)} questions.\n")
    print("| Store | Ingest | Search, median (p95) | All-evidence at 1,280 tokens |")
    print("|---|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        searches, ingest = {}, {}
        for label, build in ("memr3", ours), ("LangGraph store", langgraph), ("mem0", mem0):
            start = time.perf_counter()
            searches[label] = build(turns, embedder, folder)
            ingest[label] = getattr(searches[label], "ingest", time.perf_counter() - start)
        asked = [question.text for question in questions]
        *times, least = side_by_side(asked, *searches.values(), bare(turns, embedder))
        for (label, search), seconds in zip(searches.items(), times, strict=True):
            shown = (within_budget(map(by_id.get, search(q.text)), TOKENS)[0] for q in questions)
            found = [
                {turn.id for turn in question.gold} <= {turn.id for turn in context}
                for question, context in zip(questions, shown, strict=True)
            ]
            share = 100 * np.mean(found)
            print(f"| {label} | {ingest[label]:.1f} s | {spread(seconds)} | {share:.1f} |")
    print(f"\n{HEADING}")
    row("One search of that conversation", times[0], "mem0", times[2])
    row("The same", times[0], _BARE, least)
