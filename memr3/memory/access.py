"""Transactions for the code above the storage protocol, with repair and each user's cache."""

import os
import sys
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, Protocol, TypeVar

import numpy as np

from memr3.core.arguments import whole_number
from memr3.core.errors import StoreError
from memr3.memory.storage.protocol import (
    ECHO,
    FACT,
    LONG_WAIT,
    SHORT_WAIT,
    CannotWriteError,
    DamagedError,
    Snapshot,
    Storage,
    Transaction,
    User,
)
from memr3.text import words

T = TypeVar("T")

_CACHE_BYTES = 1_000_000_000
# A cache does most of its loading in its first views, so it is weighed after some of those. Later,
# weighing gets this share of the time that the user's views take.
_FIRST_VIEWS, _WEIGHING_SHARE = (1, 2, 4, 8), 0.03
_SAMPLE = 16  # items that stand for a large container when it is weighed


def cache_limit(given: int | None) -> int:
    """Check a limit in bytes. With None, it is MEMR3_CACHE_BYTES or the default."""
    if given is not None:
        return whole_number(given, "cache_bytes", 0)
    text = os.environ.get("MEMR3_CACHE_BYTES", "").strip() or str(_CACHE_BYTES)
    return whole_number(int(text) if text.isdecimal() else text, "MEMR3_CACHE_BYTES", 0)


class Cached(Protocol):
    """Something built from one user's rows. It is made with no arguments, once in each epoch."""

    def catch_up(self, snapshot: Snapshot, user: User) -> None:
        """Take in what has changed. It is called when the user's revision has risen."""


C = TypeVar("C", bound=Cached)


class _UserCache:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.epoch: tuple[int, int, str] | None = None  # with the user's key and origin
        self.parts: dict[type, tuple[int, Any]] = {}  # each with the revision that it has reached
        self.revision = 0
        self.lacks: frozenset[str] = frozenset()  # kinds of record, as of that revision
        self.size = 0  # bytes, as last weighed
        self.views = 0  # in this epoch
        self.until_weighing = 0.0  # seconds of use


class UserView:
    """A snapshot, and one user's cache as of that snapshot. Neither may be used after the call."""

    def __init__(self, snapshot: Snapshot, user: User, cache: _UserCache) -> None:
        self.snapshot, self.user, self._parts = snapshot, user, cache.parts
        # A revision falls only when a server goes back to a backup, or over to a late standby.
        epoch = user.key, user.epoch, user.origin
        if cache.epoch != epoch or user.revision < cache.revision:
            cache.parts.clear()
            cache.views = 0
        if not cache.views or user.revision != cache.revision:
            cache.lacks = frozenset(k for k in (FACT, ECHO) if not snapshot.has_records(user, k))
        cache.views += 1
        cache.epoch, cache.revision = epoch, user.revision

    def cached(self, kind: type[C]) -> C:
        part: C
        revision, part = self._parts.pop(kind, None) or (-1, kind())  # out, in case this fails
        if revision != self.user.revision:
            part.catch_up(self.snapshot, self.user)
        self._parts[kind] = self.user.revision, part
        return part


class Access:
    """Runs a function in a transaction. If it meets a damaged index, that is rebuilt first."""

    def __init__(self, storage: Storage, cache_bytes: int = _CACHE_BYTES) -> None:
        self.storage, self._cache_bytes = storage, cache_bytes
        self._start_caches()

    def read(self, work: Callable[[Snapshot], T]) -> T:
        def attempt() -> T:
            with self.storage.read() as snapshot:
                return work(snapshot)

        return self.repairing(attempt)

    def read_user(self, name: str, work: Callable[[Snapshot, User], T]) -> T | None:
        """Run `work` on one user's data. Return None if there is no such user."""
        return self.read(lambda snapshot: (user := snapshot.user(name)) and work(snapshot, user))

    def view(self, name: str, work: Callable[[UserView], T]) -> T | None:
        """Like `read_user`, with the user's cache. Only that user's other views wait meanwhile."""

        def viewed(snapshot: Snapshot) -> list[T] | None:
            user = snapshot.user_to_view(name)
            return user and [work(UserView(snapshot, user, cache))]

        with self._cache(name) as cache:  # before the snapshot, so that a cache never goes back
            found = self.read(viewed)
        if found is None:
            self.drop_cache(name)
        return found[0] if found else None

    def may_have(self, name: str, kind: str) -> bool:
        """Return False if the user's latest view found no such record. It reads nothing."""
        cache = self._caches.get(name)
        return cache is None or kind not in cache.lacks

    def write(self, work: Callable[[Transaction], T], wait: float = LONG_WAIT) -> T:
        def attempt() -> T:
            with self.storage.write(wait) as transaction:
                return work(transaction)

        return self.repairing(attempt)

    def write_and_erase(self, name: str, work: Callable[[Transaction], T]) -> T:
        """Run `work`, which deletes some of this user's text, and then `erase` that text."""
        result = self.write(work)
        self.erase(name)
        return result

    def write_if_free(self, name: str, work: Callable[[Transaction, User], object]) -> None:
        """Write, unless the store is busy, read-only or damaged: a search must not wait."""
        with suppress(CannotWriteError, DamagedError), self.storage.write(SHORT_WAIT) as tx:
            if user := tx.user(name):
                work(tx, user)

    def check_writable(self) -> None:
        """Refuse a read-only store before any slow or paid work."""
        self.write(lambda tx: None)

    def repairing(self, work: Callable[[], T]) -> T:
        with suppress(DamagedError):
            return work()
        self.storage.rebuild_index()
        return work()

    def erase(self, name: str | None) -> None:
        """Clear deleted text out of the disk and of this user's cache, or with None everyone's."""
        for one in list(self._caches) if name is None else [name]:
            self.drop_cache(one)
        words.clear_cache()
        try:
            self.repairing(lambda: self.storage.erase(purging=name is None))
        except CannotWriteError as error:
            raise StoreError(
                f"no search finds the old text now, but it is still in the file's bytes: {error} "
                "The next forget or purge erases it."
            ) from error

    def drop_cache(self, name: str) -> None:
        with self._own_lock():
            if cache := self._caches.pop(name, None):
                self.cached_bytes -= cache.size

    @contextmanager
    def _cache(self, name: str) -> Iterator[_UserCache]:
        with self._own_lock():
            cache = self._caches[name] = self._caches.get(name) or _UserCache()
            self._caches.move_to_end(name)
        with cache.lock:
            start = time.perf_counter()
            try:
                yield cache
            finally:
                cache.until_weighing -= (end := time.perf_counter()) - start
                if cache.views in _FIRST_VIEWS or cache.until_weighing <= 0:
                    self._note_size(name, cache, _size_of(cache.parts))
                    cache.until_weighing = (time.perf_counter() - end) / _WEIGHING_SHARE

    def _note_size(self, name: str, cache: _UserCache, size: int) -> None:
        """Drop the least recently used caches until the rest fit. The latest always stays."""
        with self._own_lock():
            if self._caches.get(name) is cache:
                self.cached_bytes += size - cache.size
                cache.size = size
            while self.cached_bytes > self._cache_bytes and len(self._caches) > 1:
                self.cached_bytes -= self._caches.popitem(last=False)[1].size

    def _own_lock(self) -> "threading.Lock":
        if self._pid != os.getpid():  # the parent's threads may have held the locks
            self._start_caches()
        return self._lock

    def _start_caches(self) -> None:
        self._caches: OrderedDict[str, _UserCache] = OrderedDict()  # the most recently used last
        self.cached_bytes = 0
        self._lock = threading.Lock()
        self._pid = os.getpid()


def _size_of(thing: object, seen: set[int] | None = None) -> int:
    """Estimate the bytes of RAM that an object holds, with all that it refers to."""
    seen = set() if seen is None else seen
    if id(thing) in seen:
        return 0
    seen.add(id(thing))
    own = sys.getsizeof(thing)
    if isinstance(thing, np.ndarray):
        return own + (0 if thing.base is None else _size_of(thing.base, seen))
    if isinstance(thing, dict | list | tuple | set | frozenset | deque):
        step = 1 + len(thing) // _SAMPLE
        sample = list(islice(thing, 0, None, step))
        values = [thing[key] for key in sample] if isinstance(thing, dict) else []
        return own + step * sum(_size_of(item, seen) for item in sample + values)
    if type(thing).__module__.startswith("memr3.") and hasattr(thing, "__dict__"):
        return own + sum(_size_of(value, seen) for value in vars(thing).values())
    return own
