"""A lock for state that outlives a fork."""

import os
import threading


class ProcessLock:
    """Each process has its own. A child's copy of a plain lock could stay held for ever."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def current(self) -> threading.Lock:
        return self._locks.get(pid := os.getpid()) or self._locks.setdefault(pid, threading.Lock())

    def __enter__(self) -> None:
        self.current().acquire()

    def __exit__(self, *_: object) -> None:
        self.current().release()
