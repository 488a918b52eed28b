"""Invented chat and random vectors, for timing only. Word frequencies follow Zipf's law."""

import zlib
from datetime import datetime, timedelta
from functools import cache
from itertools import islice, starmap

import numpy as np
from timing import CACHE

from memr3 import Memory
from memr3.models import LocalEmbeddings

_COMMON = "I the and to a it you that my of is was for so in we".split()
_SYLLABLES = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]
_TOPICAL = [a + b + c for c in _SYLLABLES[:10] for b in _SYLLABLES for a in _SYLLABLES]
_WORDS = np.array(_COMMON + _TOPICAL, dtype=object)
_SHARES = 1 / (np.arange(len(_WORDS)) + 3)
_CUMULATIVE = np.cumsum(_SHARES / _SHARES.sum())
_TOPICS = np.random.default_rng(0).standard_normal((4096, 384), np.float32)


def messages(count, seed=0):
    """Turns of 8 to 40 words by two speakers, in sessions of 30."""
    random = np.random.default_rng(seed)
    for n in range(count):
        words = _WORDS[_CUMULATIVE.searchsorted(random.random(random.integers(8, 41)) * 0.999999)]
        yield {
            "id": f"{seed}-{n}",
            "speaker": ("Ana", "Ben")[n % 2],
            "session": f"s{n // 30}",
            "time": (datetime(2015, 1, 1) + timedelta(minutes=5 * n)).isoformat(),
            "text": " ".join(words) + (".", ".", "?")[n % 3],
        }


def questions(count, seed=0):
    """Each names a speaker and has five words of a message, common ones included."""
    return [
        f"What did {turn['speaker']} say about {' '.join(turn['text'].split()[:5])}?"
        for turn in messages(count, seed)
    ]


def random_vectors(texts):
    seeds = np.array([zlib.crc32(text.encode()) for text in texts])
    mixed = _TOPICS[seeds % 4096] + _TOPICS[seeds // 4096 % 4096] + _TOPICS[seeds >> 20]
    return mixed / np.linalg.norm(mixed, axis=1, keepdims=True)


class RandomVectors(LocalEmbeddings):
    """Instant. A store takes it for the default model, so the command opens that store as usual."""

    def load(self):
        pass

    def vectors_and(self, texts, digest):
        """A word is one token, whose state is the same in every text."""
        tokens = [text.lower().strip(".?").split() for text in texts]
        states = (_TOPICS[[zlib.crc32(word.encode()) % 4096 for word in one]] for one in tokens)
        return random_vectors(texts), [*map(digest, tokens, states)]


def opened(path):
    return Memory(path, embeddings=RandomVectors())


@cache
def store(count, *, guest=0, one_session=False, with_metadata=False):
    """The path of a store of `count` messages, with `guest` of the user "guest" among them."""

    def shaped(n, turn):
        turn |= {"session": "long"} if one_session else {}
        return turn | ({"metadata": {"percentile": n % 100}} if with_metadata else {})

    path = CACHE / f"{count}-{guest}{'-long' * one_session}{'-tagged' * with_metadata}.db"
    if not path.exists():
        building = path.with_suffix(".building")
        with opened(building) as memory:
            main, other = starmap(shaped, enumerate(messages(count))), messages(guest, seed=1)
            for _ in range(100):
                memory.add(islice(main, count // 100))
                memory.add(islice(other, guest // 100), user="guest")
        building.rename(path)
    with opened(path) as memory:  # this also brings an older version's file up to date
        memory.index()
    return path
