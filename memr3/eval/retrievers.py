"""What the methods search. Each is built from one haystack's messages and nothing else."""

import json
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from memr3.errors import InputError
from memr3.eval.cache import cache_folder
from memr3.eval.data import digest
from memr3.eval.local_models import LocalModels
from memr3.extras import require
from memr3.memory.ingest.passages import INDEX_VERSION
from memr3.memory.storage.sqlite.schema import MIGRATIONS
from memr3.memory.store import Memory
from memr3.types import Snippet

Builder = Callable[[Sequence[Snippet], LocalModels], Any]

CHUNK_TOKENS = 256
RERANKED = 20  # the chunks that the paper reranks


def bm25(messages: Sequence[Snippet], models: LocalModels) -> Callable[[str, int], list[Snippet]]:
    """bm25s with its defaults, English stop words and the English stemmer."""
    from Stemmer import Stemmer

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress")  # about a progress bar that is not used
        bm25s = require("bm25s", "eval")

    def tokenize(texts: list[str]) -> Any:
        stemmer = Stemmer("english")  # one cannot be shared between threads
        return bm25s.tokenize(texts, stemmer=stemmer, return_ids=False, show_progress=False)

    words = tokenize([f"{m.speaker}: {m.text}" if m.speaker else m.text for m in messages])
    index = bm25s.BM25()
    if has_words := any(words):
        index.index(words, show_progress=False)

    def plain_bm25(query: str, k: int) -> list[Snippet]:
        if not (has_words and (wanted := tokenize([query])[0])):
            return []
        scores = index.get_scores(wanted)
        best = np.argsort(-scores, kind="stable")[:k]
        return [messages[at].model_copy(update={"score": float(scores[at])}) for at in best]

    return plain_bm25


def store(messages: Sequence[Snippet], models: LocalModels) -> Memory:
    """A `Memory` of the messages, in a file that later runs reuse."""
    key = digest([as_rows(messages), models.embedder_name, INDEX_VERSION, len(MIGRATIONS)])
    path = cache_folder("stores") / f"{key[:32]}.db" if models.can_cache else None
    memory = Memory(path, embeddings=models.embeddings, reranker=models.reranker)
    try:
        fill(memory, messages)
        memory.index()
    except BaseException:
        memory.close()
        raise
    return memory


def as_rows(messages: Sequence[Snippet]) -> list[dict[str, Any]]:
    return [message.model_dump(mode="json", exclude_defaults=True) for message in messages]


def fill(memory: Memory, messages: Sequence[Snippet]) -> None:
    """Add all of the messages or none. A store that is not empty is left alone."""
    if memory.users():
        return
    rows = as_rows(messages)
    if all("time" in row for row in rows):
        memory.add(rows)
        return
    # `add` would stamp them with the date of today, so they go in as an export.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "messages.jsonl")
        path.write_text("\n".join(json.dumps({"memr3": 1, **row}) for row in rows), "ascii")
        memory.import_file(path)


def rag(messages: Sequence[Snippet], models: LocalModels, reranker: Any = None) -> Any:
    """The paper's backend, cached in a file that is named by a hash of its chunks."""
    from memr3.backends.chunks import chunks
    from memr3.backends.rag import RAG

    options: dict[str, Any] = {"reranker": reranker, "candidates": RERANKED}
    made = [chunk.model_dump() for chunk in chunks(messages, CHUNK_TOKENS)]
    path = cache_folder("chunks") / f"{digest([made, models.embedder_name])[:32]}.npz"
    with suppress(InputError):  # it is not there yet, or a kill cut it short
        return RAG.load(path, models.embeddings, **options)
    built = RAG(messages, models.embeddings, chunk_tokens=CHUNK_TOKENS, **options)
    if models.can_cache:
        with suppress(OSError):
            built.save(path)
    return built


def rag_rerank(messages: Sequence[Snippet], models: LocalModels) -> Any:
    return rag(messages, models, models.chunk_reranker)


RETRIEVERS: dict[str, Builder] = {
    "store": store,
    "bm25": bm25,
    "rag": rag,
    "rag-rerank": rag_rerank,
}
EMBEDDING = {"store", "rag", "rag-rerank"}  # those that use the run's embedder
