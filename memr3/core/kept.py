"""A small cache that is filled a batch at a time."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Kept(dict[K, V]):
    """The `most` values that came last. Its owner sees that threads take turns."""

    def __init__(self, most: int) -> None:
        self._most = most

    def keep(self, values: Mapping[K, V]) -> None:
        self.update(values)
        for oldest in list(islice(self, max(0, len(self) - self._most))):
            del self[oldest]

    def of(self, keys: Sequence[K], fetch: Callable[[list[K]], Mapping[K, V]]) -> list[V | None]:
        """Return each key's value. One that `fetch` lacks is None, and is asked for next time."""
        lacking = [key for key in keys if key not in self]
        new = fetch(lacking) if lacking else {}
        found = [*map(new.get, keys, map(self.get, keys))]
        self.keep(new)
        return found
