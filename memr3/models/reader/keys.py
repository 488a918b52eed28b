"""Token keys: what the default embedder made of each word of a text, at one bit a dimension."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memr3.models.encoders import Vector
from memr3.text.words import key_terms

KEY_BITS = 256  # the first of the embedder's 384 dimensions: the rest add nothing measurable
KEY_BYTES = KEY_BITS // 8
MOST_KEYS = 48
_WITH_STOP_WORDS = 28  # a short text has room for its stop words too, up to this many keys
_LEVEL_BITS = 5
_TOP_LEVEL = 2**_LEVEL_BITS - 1

_HALF_WORDS = frozenset(["ll", "re", "ve", "don", "didn", "doesn", "isn"])  # cut at an apostrophe


class WordStates(NamedTuple):
    """A text's different words, stop words last, and the sum of the token states of each."""

    words: list[str]
    states: Vector


class Meaning(NamedTuple):
    """What the embedder made of a query."""

    vector: Vector
    words: WordStates | None = None  # from the embedder that makes token keys
    whole: Vector | None = None  # with `words`: the vector of all its text, as a message's would be


def word_states(tokens: Sequence[str], states: Vector) -> WordStates:
    starts = [at for at, token in enumerate(tokens) if not token.startswith("##")]
    places: dict[str, list[int]] = {}
    for start, stop in zip(starts, [*starts[1:], len(tokens)], strict=True):
        word = "".join(token.removeprefix("##") for token in tokens[start:stop])
        places.setdefault(word, []).extend(range(start, stop))
    spelled = [word for word in places if word.isalnum() and word < "\u2e80"]
    words = [word for word in spelled if topic_term(word)][:MOST_KEYS]
    words += [word for word in spelled if not topic_term(word)][
        : max(0, _WITH_STOP_WORDS - len(words))
    ]
    sums = [states[places[word], :KEY_BITS].sum(axis=0) for word in words]
    return WordStates(words, np.array(sums, np.float32).reshape(-1, KEY_BITS))


def token_keys(tokens: Sequence[str], states: Vector) -> bytes:
    """A passage's keys as they are stored: the signs of its words' states."""
    return keys_of(word_states(tokens, states))


def keys_of(words: WordStates) -> bytes:
    return np.packbits(words.states > 0).tobytes()


def best_matches(question: WordStates, keys: Sequence[bytes]) -> Vector:
    """For each word of the question and each passage, the cosine with the passage's nearest key.

    It is 0 for a passage with no words.
    """
    counts = np.array([len(blob) // KEY_BYTES for blob in keys])
    found = np.zeros((len(question.words), len(keys)), np.float32)
    if counts.any() and question.words:
        # A vector's cosine with its own signs is about 0.8, which is scaled to 1.
        scaled = question.states / np.abs(question.states).sum(axis=1, keepdims=True)
        step = np.abs(scaled).max(axis=1, keepdims=True) / _TOP_LEVEL
        levels = np.rint((scaled / step + _TOP_LEVEL) / 2).astype(np.uint8)
        packed = np.frombuffer(b"".join(keys), np.uint8).reshape(-1, KEY_BYTES)
        # The question's states are rounded to a few bits, so that counting bits gives the product.
        distances = _hamming(np.packbits(levels & 1, axis=1), packed)
        for bit in range(1, _LEVEL_BITS):
            distances += _hamming(np.packbits(levels >> bit & 1, axis=1), packed) << bit
        nearest = np.minimum.reduceat(distances, (counts.cumsum() - counts)[counts > 0], axis=1)
        found[:, counts > 0] = step * (_TOP_LEVEL * KEY_BITS - 2 * nearest)
    return found


def _hamming(rows: NDArray[np.uint8], columns: NDArray[np.uint8]) -> NDArray[np.int32]:
    import faiss

    found = np.empty((len(rows), len(columns)), np.int32)
    codes = faiss.swig_ptr(rows), faiss.swig_ptr(columns)
    faiss.hammings(*codes, len(rows), len(columns), KEY_BYTES, faiss.swig_ptr(found))  # type: ignore[attr-defined]
    return found


def topic_term(word: str) -> str | None:
    """The word's search term, or None for a stop word."""
    is_word = (len(word) > 1 or word.isdigit()) and word not in _HALF_WORDS
    return next(iter(key_terms(word)), None) if is_word else None
