"""How much RAM a cached object holds."""

import sys
from collections import deque
from itertools import islice

import numpy as np

_SAMPLE = 16


def size_of(thing: object, seen: set[int] | None = None) -> int:
    """In bytes, with what it refers to. A large container is estimated from some of its items."""
    seen = set() if seen is None else seen
    if id(thing) in seen:
        return 0
    seen.add(id(thing))
    own = sys.getsizeof(thing)
    if isinstance(thing, np.ndarray):
        return own + (0 if thing.base is None else size_of(thing.base, seen))
    if isinstance(thing, dict | list | tuple | set | frozenset | deque):
        step = 1 + len(thing) // _SAMPLE
        sample = list(islice(thing, 0, None, step))
        values = [thing[key] for key in sample] if isinstance(thing, dict) else []
        return own + step * sum(size_of(item, seen) for item in sample + values)
    if type(thing).__module__.startswith("memr3.") and hasattr(thing, "__dict__"):
        return own + sum(size_of(value, seen) for value in vars(thing).values())
    return own
