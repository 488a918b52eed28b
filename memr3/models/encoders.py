"""Small transformer models that run on this machine, with no torch."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from memr3.core.errors import InputError
from memr3.core.locks import ProcessLock
from memr3.core.messages import mended
from memr3.models.hub import (
    DEFAULT_EMBEDDER,
    DEFAULT_RERANKER,
    FORMER_MULTILINGUAL,
    MULTILINGUAL_EMBEDDER,
    REVISIONS,
    model_files,
)

MOST_TOKENS = 256
_TRAINED_ON_FEWER = {FORMER_MULTILINGUAL: 128}
_ONNX, _SAFETENSORS = "onnx/model_quantized.onnx", "model.safetensors"

_blas_turn = ProcessLock()

T = TypeVar("T")
Vector = NDArray[np.float32]
Forward = Callable[[list[int], list[int]], Vector]  # token ids and their types, to the output


class LocalModel:
    """A Hugging Face repository or a folder, loaded on first use.

    A quantised model's output depends on what else is in its batch, so each input runs alone.
    """

    def __init__(self, model: str, file: str | None = None) -> None:
        self.model = model
        is_onnx = model.startswith("Xenova/") or Path(model, _ONNX).is_file()
        self.file = file or (_ONNX if is_onnx else _SAFETENSORS)
        self._lock = ProcessLock()
        self._loaded: tuple[Any, Forward] | None = None

    def load(self) -> tuple[Any, Forward]:
        with self._lock:
            self._loaded = self._loaded or _load(self.model, self.file)
            return self._loaded

    @cached_property
    def weights_digest(self) -> str:
        """The start of the SHA-256 of the weights' file, which tells two revisions apart."""
        with Path(model_files(self.model, [self.file])[0]).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    def _run_each(self, inputs: Sequence[Any], finish: Callable[[list[int], Vector], T]) -> list[T]:
        """`finish` gets an input's token ids and the model's output."""
        tokenizer, forward = self.load()

        def run(encoding: Any) -> T:
            ids = list(encoding.ids)
            return finish(ids, forward(ids, list(encoding.type_ids)))

        encodings = list(tokenizer.encode_batch(list(inputs))) if inputs else []
        # One input on each core beats all cores on one input, most of all on a busy machine.
        with _one_blas_thread() if self.file.endswith(".safetensors") else nullcontext():
            if len(encodings) < 2 or cores() < 2:
                return [run(encoding) for encoding in encodings]
            if len(encodings) == 2:
                return _side_by_side(run, *encodings)
            with ThreadPoolExecutor(cores()) as pool:
                return list(pool.map(run, encodings))


class TextEncoder(LocalModel):
    """A unit vector for each text, without importing LangChain. `model` may be "multilingual"."""

    def __init__(self, model: str = DEFAULT_EMBEDDER, file: str | None = None) -> None:
        super().__init__(MULTILINGUAL_EMBEDDER if model == "multilingual" else model, file)
        self._is_alias = model == "multilingual"

    def as_recorded(self, name: str | None) -> "TextEncoder":
        """Return the model to use with vectors made by `name`: "multilingual" may mean that one."""
        is_former = self._is_alias and name == FORMER_MULTILINGUAL
        return TextEncoder(FORMER_MULTILINGUAL) if is_former else self

    def vectors(self, texts: Sequence[str]) -> Vector:
        whole = [mended(text) for text in texts]
        return np.array(self._run_each(whole, lambda _, states: self._pooled(states)), np.float32)

    def vectors_and(
        self, texts: Sequence[str], digest: Callable[[list[str], Vector], T]
    ) -> tuple[Vector, list[T]]:
        """The vectors and, from the same pass, a `digest` of each text's tokens and states."""
        spell = self.load()[0].id_to_token
        found = self._run_each(
            [mended(text) for text in texts],
            lambda ids, states: (self._pooled(states), digest([*map(spell, ids)], states)),
        )
        return np.array([vector for vector, _ in found], np.float32), [made for _, made in found]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [vector.tolist() for vector in self.vectors(texts)]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]

    def _pooled(self, states: Vector) -> Vector:
        vector = states[0] if self._pools_by_first_token else states.mean(axis=0)
        unit: Vector = vector / np.linalg.norm(vector)
        return unit

    @cached_property
    def _pools_by_first_token(self) -> bool:
        """A BERT model is always mean-pooled, since stores hold vectors that were made so."""
        if self.model in REVISIONS or not self.file.endswith(".safetensors"):
            return self.model == MULTILINGUAL_EMBEDDER
        if _config(self.model, "config.json").get("model_type") == "bert":
            return False
        return bool(_config(self.model, "1_Pooling/config.json").get("pooling_mode_cls_token"))


built_in = cache(TextEncoder)  # shared, and loaded on first use


class CrossEncoder(LocalModel):
    """A reranker: it reads the query and a text together. Higher is more relevant."""

    def __init__(self, model: str = DEFAULT_RERANKER, file: str | None = None) -> None:
        super().__init__(model, file)

    def __call__(self, query: str, texts: Sequence[str]) -> list[float]:
        pairs = [(query, text) for text in texts]
        return self._run_each(pairs, lambda _, logits: float(logits[-1]))


def checked_embeddings(given: Any) -> Any:
    if isinstance(given, type) or not hasattr(given, "embed_query"):
        raise InputError(
            f"embeddings is {given!r:.60}. Give LangChain Embeddings, "
            "such as memr3.models.LocalEmbeddings()."
        )
    return given


def model_name(model: Any) -> str | None:
    """The name that an embedder or a reranker gives itself, if it gives one."""
    names = (getattr(model, field, None) for field in ("model", "model_name", "model_id"))
    return next((name for name in names if isinstance(name, str)), None)


def _config(model: str, name: str) -> dict[str, Any]:
    return dict(json.loads(Path(model_files(model, [name])[0]).read_text(encoding="utf-8")))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _side_by_side(run: Callable[[Any], T], first: Any, second: Any) -> list[T]:
    """For the two forms of a query, which would feel a thread's start or a wait for one."""
    try:
        other = _helpers(os.getpid()).submit(run, second)
    except RuntimeError:  # the interpreter is ending, or no thread can be had
        return [run(first), run(second)]
    return [run(first), run(second) if other.cancel() else other.result()]


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so each has its own."""
    return ThreadPoolExecutor(cores(), "memr3-embedder")


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so callers take turns to set and restore it."""
    from threadpoolctl import threadpool_limits

    with _blas_turn, threadpool_limits(1, "blas"):
        yield


def _load(model: str, file: str) -> tuple[Any, Forward]:
    limit = _TRAINED_ON_FEWER.get(model, MOST_TOKENS)
    if file.endswith(".safetensors"):
        from memr3.models.bert import Bert

        weights, vocabulary, config = model_files(model, [file, "tokenizer.json", "config.json"])
        return _tokenizer(vocabulary, limit), Bert(weights, config)
    weights, vocabulary = model_files(model, [file, "tokenizer.json"])
    return _tokenizer(vocabulary, limit), _onnx(weights)


def _onnx(path: str) -> Forward:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [node.name for node in session.get_inputs()]

    def forward(ids: list[int], types: list[int]) -> Vector:
        feed = {"input_ids": ids, "attention_mask": [1] * len(ids), "token_type_ids": types}
        output: Vector = session.run(None, {n: np.array([feed[n]], np.int64) for n in names})[0][0]
        return output

    return forward


def _tokenizer(path: str, limit: int) -> Any:
    """The file's own settings pad and cut at 128 tokens."""
    import tokenizers

    library: Any = tokenizers
    tokenizer = library.Tokenizer.from_file(path)
    if hasattr(tokenizer, "compile"):  # tokenizers 1.x
        tokenizer.truncation, tokenizer.padding = library.Truncation(limit), None
        return tokenizer.compile()
    tokenizer.enable_truncation(limit)
    tokenizer.no_padding()
    return tokenizer
