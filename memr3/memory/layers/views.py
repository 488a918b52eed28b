"""What is built from a user's records, kept in RAM until they change."""

import sqlite3
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from memr3.memory.layers.records import Body, newest
from memr3.memory.users import find_user

T = TypeVar("T")

_MOST_USERS = 64


class _Kept(NamedTuple, Generic[T]):
    owner: tuple[int, int]  # the user's key and epoch
    newest: int
    size: int
    built: T


class View(Generic[T]):
    """Records go only as a new one comes or as the user's epoch rises, so those two tell.

    The database's lock guards what is kept. `extend` may take in the records after a key.
    """

    def __init__(
        self,
        bodies: Sequence[type[Body]],
        build: Callable[[sqlite3.Connection, int], T],
        extend: Callable[[T, sqlite3.Connection, int, int], bool] | None = None,
    ) -> None:
        self._kinds, self._build, self._extend = [body.kind for body in bodies], build, extend
        self._kept: dict[str, _Kept[T]] = {}

    def of(self, db: sqlite3.Connection, name: str) -> T | None:
        """None if the user has no such record."""
        kept = self._kept.pop(name, None)
        user = find_user(db, name)
        if not (user and (last := max(newest(db, user.key, kind) or 0 for kind in self._kinds))):
            return None
        owner = user.key, user.epoch
        if kept is None or (kept.owner, kept.newest) != (owner, last):
            is_extended = kept and kept.owner == owner and self._extended(db, kept)
            built = kept.built if kept and is_extended else self._build(db, user.key)
            kept = _Kept(owner, last, self._count(db, user.key, last), built)
        if len(self._kept) >= _MOST_USERS:
            del self._kept[next(iter(self._kept))]
        self._kept[name] = kept
        return kept.built

    def clear(self) -> None:
        self._kept.clear()

    def _extended(self, db: sqlite3.Connection, kept: _Kept[T]) -> bool:
        user = kept.owner[0]
        if self._extend is None or self._count(db, user, kept.newest) != kept.size:
            return False
        return self._extend(kept.built, db, user, kept.newest)

    def _count(self, db: sqlite3.Connection, user: int, through: int) -> int:
        query = "SELECT count(*) FROM records WHERE user = ? AND kind = ? AND key <= ?"
        return sum(db.execute(query, (user, kind, through)).fetchone()[0] for kind in self._kinds)
