"""Token keys: what the default embedder made of each word of a text, at one bit a dimension."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from memr3.llm.local import Vector
from memr3.text.words import key_terms

KEY_BITS = 256  # the first of the embedder's 384 dimensions: the rest add nothing measurable
KEY_BYTES = KEY_BITS // 8
MOST_KEYS = 48
_WITH_STOP_WORDS = 28  # a short text has room for its stop words too, up to this many keys
_CHUNK = 256  # keys that are unpacked at once, so that they stay in the processor's cache

_HALF_WORDS = frozenset(["ll", "re", "ve", "don", "didn", "doesn", "isn"])  # cut at an apostrophe


class WordStates(NamedTuple):
    """A text's different words, stop words last, and the sum of the token states of each."""

    words: list[str]
    states: Vector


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
    owns = np.zeros((len(words), len(tokens)), np.float32)
    for row, word in enumerate(words):
        owns[row, places[word]] = 1
    return WordStates(words, owns @ states[:, :KEY_BITS])


def token_keys(tokens: Sequence[str], states: Vector) -> bytes:
    """A passage's keys as they are stored: the signs of its words' states."""
    return np.packbits(word_states(tokens, states).states > 0).tobytes()


def best_matches(question: WordStates, keys: Sequence[bytes]) -> Vector:
    """For each word of the question and each passage, the cosine with the passage's nearest key.

    It is 0 for a passage with no words.
    """
    counts = np.array([len(blob) // KEY_BYTES for blob in keys])
    found = np.zeros((len(question.words), len(keys)), np.float32)
    if counts.any():
        packed = np.frombuffer(b"".join(keys), np.uint8).reshape(-1, KEY_BYTES)
        # A vector's cosine with its own signs is about 0.8, which is scaled to 1.
        scaled = question.states / np.abs(question.states).sum(axis=1, keepdims=True)
        chunks = (packed[start : start + _CHUNK] for start in range(0, len(packed), _CHUNK))
        columns = np.ascontiguousarray(scaled.T)
        ones = np.concatenate(
            [np.unpackbits(c, axis=1).astype(np.float32) @ columns for c in chunks]
        )
        nearest = np.maximum.reduceat(ones, (counts.cumsum() - counts)[counts > 0]).T
        found[:, counts > 0] = 2 * nearest - scaled.sum(axis=1, keepdims=True)
    return found


def topic_term(word: str) -> str | None:
    """The word's search term, or None for a stop word."""
    is_word = (len(word) > 1 or word.isdigit()) and word not in _HALF_WORDS
    return next(iter(key_terms(word)), None) if is_word else None
