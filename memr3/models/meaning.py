"""What ranking needs of any embedder: unit vectors and, from the default one, token keys."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from memr3.core.errors import InputError, MemR3Error
from memr3.models.encoders import TextEncoder, Vector, model_name
from memr3.models.hub import DEFAULT_EMBEDDER
from memr3.models.language import is_in_latin_letters
from memr3.models.reader.keys import Meaning, token_keys, word_states

_NAMED = {"default": DEFAULT_EMBEDDER, "multilingual": "multilingual"}  # for `TextEncoder`


def is_auto(given: Any) -> bool:
    return isinstance(given, str) and given == "auto"


def as_model(given: Any) -> Any:
    """Return the embedder that an `embeddings` argument other than "auto" stands for."""
    if isinstance(given, str) and given in _NAMED:
        return TextEncoder(_NAMED[given])
    if given is None or (hasattr(given, "embed_documents") and not isinstance(given, type)):
        return given
    raise InputError(
        f"embeddings is {given!r:.60}. "
        'Give "auto", "default", "multilingual", None or a LangChain Embeddings.'
    )


def makes_keys(model: Any) -> bool:
    """The reader was trained on the default embedder's token states, and on no other's."""
    if not isinstance(model, TextEncoder):
        return False
    return model.model == DEFAULT_EMBEDDER and type(model).vectors is TextEncoder.vectors


def of_documents(model: Any, texts: Sequence[str]) -> tuple[Vector, list[bytes] | None]:
    """Return their vectors and, if this embedder makes them, their token keys."""
    if not isinstance(model, TextEncoder):
        return _embed(model, "embed_documents", list(texts), len(texts)), None
    if makes_keys(model):
        return model.vectors_and(texts, token_keys)
    return model.vectors(texts), None


def of_query(model: Any, text: str, topic: str) -> Meaning | None:
    """Embed a query. The vector is that of `topic`: the text less its speakers and dates.

    Return None if the model cannot read it, since its vector would then only add noise.
    """
    if model_name(model) == DEFAULT_EMBEDDER and not is_in_latin_letters(topic):
        return None
    if not makes_keys(model):
        if isinstance(model, TextEncoder):
            model.load()  # so that a model which cannot be had is told from one that fails
        return Meaning(_embed(model, "embed_query", topic, 1)[0])
    vectors, words = model.vectors_and([*dict.fromkeys([text, topic])], word_states)
    return Meaning(vectors[-1], words[0], vectors[0])


def _embed(model: Any, method: str, given: Any, count: int) -> Vector:
    try:
        vectors = np.array(getattr(model, method)(given), np.float32, ndmin=2)
        if vectors.shape[:-1] != (count,) or not (vectors.size and np.isfinite(vectors).all()):
            raise ValueError("it must return one vector of finite numbers for each text")
    except Exception as error:
        raise MemR3Error(
            f"the embedder {type(model).__name__} failed: {error}. "
            "The messages are safe; try again once it works."
        ) from error
    unit: Vector = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return unit
