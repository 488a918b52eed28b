"""What all requests share: the store, threads, and the indexer that embeds new messages."""

import logging
import math
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import tzinfo
from functools import lru_cache
from typing import Any

import anyio

from memr3.api import MemR3
from memr3.core.arguments import user_name
from memr3.core.calls import run_blocking
from memr3.memory.store import Memory

THREADS = 100  # most of a run with a model is waiting
_WRITERS = 32  # at once: the rest wait with no thread, so that reads go on
_KEEPERS = 4  # calls at once that keep notes
_GATHER = 0.2  # seconds, so that a burst of messages is one batch
_LOOK_AGAIN = 30.0  # seconds: other processes add messages too
_LEFT_TO_SEARCH = 16  # passages: a search embeds so few itself, and does not wait for more
_LAST_WORK = 5.0  # seconds at shutdown; the next start does the rest

_log = logging.getLogger(__name__)


class Service:
    """`settings` are those of `MemR3`. `user` is for an admin who names none.

    With a model and `upkeep`, the notes are kept in the background, one call at most for a write.
    """

    def __init__(
        self, memory: Memory, user: str | None = None, *, upkeep: bool = True, **settings: Any
    ) -> None:
        self.memory, self.user = memory, None if user is None else user_name(user)
        self.indexer = Indexer(memory)
        self.workers = ThreadPoolExecutor(THREADS, "memr3-worker")  # a shutdown waits for these
        self.importers = ThreadPoolExecutor(_WRITERS, "memr3-importer")
        self.writers = anyio.Semaphore(_WRITERS)

        @lru_cache(64)
        def controller(zone: tzinfo | None, **changes: Any) -> MemR3:
            return MemR3(memory.in_zone(zone), **settings | changes)

        self.controller, self.upkeep = controller, memory.upkeep()
        self.model = controller(None).upkeep_client()  # a bad setting stops the start here
        self._keeper = self.model if upkeep else None
        self._keepers = ThreadPoolExecutor(_KEEPERS, "memr3-upkeep")
        self._to_keep: set[str] = set()

    @asynccontextmanager
    async def writing(self, user: str) -> AsyncIterator[None]:
        """Wait for a turn to write. What the block stores is embedded in the background."""
        async with self.writers:
            yield
        self.wrote(user)

    def wrote(self, user: str) -> None:
        self.indexer.wake()
        if self._keeper and user not in self._to_keep:
            self._to_keep.add(user)
            self._keepers.submit(self._keep_notes, user)

    def _keep_notes(self, user: str) -> None:
        self._to_keep.discard(user)
        assert self._keeper is not None
        run_blocking(self.upkeep.after_turn(self._keeper, user))

    def close(self) -> None:
        """Wait for the work that was accepted, even if its client has left."""
        self.workers.shutdown()
        self.importers.shutdown()
        self._keepers.shutdown(cancel_futures=True)  # what is unread stays in the tail
        self.indexer.stop()


class _StoppedError(Exception):
    pass


class Indexer:
    def __init__(self, memory: Memory) -> None:
        self.backlog = 0  # passages
        self._memory, self._deadline = memory, math.inf
        memory.limit_embedding_in_searches(_LEFT_TO_SEARCH)
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._run, name="memr3-indexer", daemon=True)

    def start(self) -> None:
        self.wake()
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._deadline = time.monotonic() + _LAST_WORK
        self.wake()
        self._thread.join()

    def _run(self) -> None:
        is_last = False
        while not is_last:
            self._woken.wait(_LOOK_AGAIN)
            time.sleep(_GATHER)
            self._woken.clear()
            is_last = self._deadline < math.inf
            try:
                # `index` would give vectors to a store that was made for words only.
                if self._memory.has_embedder():
                    self._memory.index(progress=self._note)
            except _StoppedError:
                continue
            except Exception as error:  # the messages are safe, and their words find them
                _log.warning("embedding failed, and will be tried again: %s", error)

    def _note(self, done: int, total: int) -> None:
        self.backlog = total - done
        if time.monotonic() > self._deadline:
            raise _StoppedError
