"""What the methods search. Each is built from one haystack's messages and nothing else."""

import json
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from Stemmer import Stemmer

from memr3.backends.chunks import chunks
from memr3.backends.masking import MaskedBackend
from memr3.backends.rag import RAG
from memr3.core.calls import run_blocking
from memr3.core.errors import BackendError, InputError, MemR3Error
from memr3.core.extras import require
from memr3.core.types import Request, Snippet
from memr3.eval.files import cache_folder, digest
from memr3.memory.storage.sqlite.schema import MIGRATIONS
from memr3.memory.store import Memory
from memr3.models.encoders import LocalModel, model_name
from memr3.ranking.passages import INDEX_VERSION

Builder = Callable[[Sequence[Snippet]], Any]

CHUNKED = {"rag", "rag-rerank"}
CHUNK_TOKENS = 256
RERANKED = 20  # the chunks that the paper reranks


def bm25(messages: Sequence[Snippet]) -> Callable[[str, int], list[Snippet]]:
    """bm25s with its defaults, English stop words and the English stemmer."""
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


def store(messages: Sequence[Snippet], embeddings: Any = None, reranker: Any = None) -> Memory:
    """A `Memory` of the messages, in a file that later runs reuse."""
    key = digest([as_rows(messages), describe(embeddings), INDEX_VERSION, len(MIGRATIONS)])
    path = cache_folder("stores") / f"{key[:32]}.db" if _can_cache(embeddings) else None
    with ExitStack() as on_failure:
        memory = on_failure.enter_context(Memory(path, embeddings=embeddings, reranker=reranker))
        fill(memory, messages)
        memory.index()
        on_failure.pop_all()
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


def rag(messages: Sequence[Snippet], embeddings: Any, reranker: Any = None) -> Any:
    """The paper's backend, cached in a file that is named by a hash of its chunks."""
    options: dict[str, Any] = {"reranker": reranker, "candidates": RERANKED}
    made = [chunk.model_dump() for chunk in chunks(messages, CHUNK_TOKENS)]
    path = cache_folder("chunks") / f"{digest([made, describe(embeddings)])[:32]}.npz"
    with suppress(InputError):  # it is not there yet, or a kill cut it short
        return RAG.load(path, embeddings, **options)
    built = RAG(messages, embeddings, chunk_tokens=CHUNK_TOKENS, **options)
    if _can_cache(embeddings):
        with suppress(OSError):
            built.save(path)
    return built


def describe(model: Any) -> str | None:
    """A name for the records, of a model, a function or any other object."""
    if model is None or isinstance(model, str):
        return model
    if isinstance(model, LocalModel):
        return f"{model.model} ({model.file})"
    kind = getattr(model, "__qualname__", type(model).__qualname__)
    details = [model_name(model), getattr(model, "dimensions", None)]
    return " ".join(map(str, [kind, *filter(None, details)]))


def _can_cache(embeddings: Any) -> bool:
    """Whether vectors may be kept for later runs, which needs an embedder with a name."""
    return embeddings is None or model_name(embeddings) is not None


def retriever_name(given: str | Callable[..., Any] | None) -> str:
    if given is None or isinstance(given, str):
        return given or "store"
    named = given if hasattr(given, "__qualname__") else getattr(given, "func", type(given))
    return f"{named.__module__}:{named.__qualname__}"


def import_retriever(name: str) -> Any:
    if ":" not in name:
        raise InputError(
            f"there is no retriever {name!r}. Give store, bm25, rag, rag-rerank or module:function."
        )
    if (here := str(Path.cwd())) not in sys.path:  # a script's path lacks it, unlike python -m's
        sys.path.append(here)
    try:
        return resolve_name(name)
    except Exception as error:
        raise InputError(
            f"cannot import {name} ({type(error).__name__}: {error}). "
            "Give module:function, for a module that is installed or in this folder."
        ) from error


class OwnRetriever:
    """A user's backend. Hits get their message's speaker, time and session, so all pay alike."""

    def __init__(self, make: Callable[..., Any], messages: Sequence[Snippet]) -> None:
        try:
            backend = make([message.model_copy(deep=True) for message in messages])
        except MemR3Error:
            raise
        except Exception as error:
            raise BackendError(
                f"{retriever_name(make)} failed: {type(error).__name__}: {error}. "
                "It must take one argument, a list of messages, and return a backend over them."
            ) from error
        self._backend = MaskedBackend(backend)
        self.name, self.round_tokens = self._backend.name, self._backend.round_tokens
        self.pool = self._backend.pool
        self.close = getattr(backend, "close", None)
        self._by_id = {message.id: message for message in messages}
        self._by_text = {f"{m.speaker}: {m.text}": m for m in messages if m.speaker}
        self._by_text |= {message.text: message for message in messages}

    def retrieve(self, request: Request) -> list[Snippet]:
        return [self._attribute(hit) for hit in run_blocking(self._backend.search(request))]

    def _attribute(self, hit: Snippet) -> Snippet:
        source = self._by_id.get(str(hit.metadata.get("message_id", hit.id)))
        if source is None or not (hit.text in source.text or source.text in hit.text):
            source = self._by_text.get(hit.text)
        if source is None:
            return hit
        names_speaker = hit.text not in source.text and f"{source.speaker}: " in hit.text
        return hit.model_copy(
            update={
                "speaker": None if names_speaker else source.speaker,
                "time": source.time,
                "session": source.session,
                "metadata": {**hit.metadata, "message_id": source.id},
            }
        )
