"""Transactions on one SQLite database. Readers run side by side, and writers take turns."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from memr3 import live_files
from memr3.memory.storage.protocol import LONG_WAIT, CannotWriteError, busy, closed
from memr3.memory.storage.sqlite import errors, files
from memr3.memory.storage.sqlite.pool import Connection, Pool, SharedConnection, forked_in_use

_READ = ("BEGIN", "PRAGMA schema_version")  # the second takes the snapshot
_WRITE = ("BEGIN IMMEDIATE",)
_SETUP = "PRAGMA cache_size = -65536; PRAGMA journal_size_limit = 67108864"
_PAUSE = 0.005  # seconds between tries


class Database:
    def __init__(self, path: Path | None) -> None:
        self.path = path and path.resolve()
        self.name = str(self.path or ":memory:")
        self.writable = self.path is None or files.prepare(self.path)
        self._is_closed = False
        self._turn = threading.Lock()  # a lock hands over sooner than SQLite's polling
        self._writer: int | None = None  # the thread that holds it
        self._stamp = self.path and files.stamp(self.path)
        if self.path:
            live_files.register(self, self.path)
        self._connections = self._lender(writable=self.writable)

    def read(self) -> AbstractContextManager[sqlite3.Connection]:
        return self._transaction(_READ, LONG_WAIT)

    def write(self, wait: float = LONG_WAIT) -> AbstractContextManager[sqlite3.Connection]:
        if not self.writable:
            raise errors.read_only(self.name)
        return self._transaction(_WRITE, wait)

    def mend(self) -> AbstractContextManager[sqlite3.Connection]:
        """A write that changes no content. A read-only store gets it in a copy in RAM."""
        if not self.writable and isinstance(self._connections, Pool):
            with self.read() as db:
                db.backup(copy := files.connect(None))
            self._replace(SharedConnection(copy))
        return self._transaction(_WRITE, LONG_WAIT)

    def run(self, statement: str, wait: float = LONG_WAIT) -> None:
        """Run a statement that writes, and cannot be part of a transaction."""
        with self._transaction((statement,), wait):
            pass

    @contextmanager
    def first_look(self) -> Iterator[sqlite3.Connection]:
        """A read that leaves the file as it is, since it may turn out not to be ours.

        A writable connection would fold the log into the file as it closed.
        """
        if self.path and files.has_log(self.path):
            lender = self._lender(writable=False)
            with closing(lender), self._transaction(_READ, LONG_WAIT, lender) as db:
                yield db
        else:
            with self.read() as any_db:
                yield any_db

    def close(self) -> None:
        self._is_closed = True
        self._connections.close()
        live_files.release(self)

    @contextmanager
    def _transaction(
        self, begin: tuple[str, ...], wait: float, lender: Pool | SharedConnection | None = None
    ) -> Iterator[Connection]:
        """Between tries no connection is held, so a fork or a close need not wait."""
        deadline, writes = time.monotonic() + wait, begin != _READ
        try:
            while True:
                is_last = time.monotonic() >= deadline
                with (lender or self._current()).borrowed() as db, ExitStack() as undo:
                    if writes and self._writer == threading.get_ident():
                        raise CannotWriteError("the store is in mid-import. Do this after it.")
                    if db.in_transaction:  # in RAM, a read from an import's progress function
                        yield db
                        return
                    if not writes or self._take_turn(undo):
                        undo.callback(db.rollback)
                        if _began(db, begin):
                            yield db
                            if db.is_inherited:
                                raise forked_in_use()
                            db.commit()
                            return
                if is_last:
                    raise busy(self.name)
                time.sleep(_PAUSE)
        except sqlite3.Error as error:
            if self._is_closed:
                raise closed() from error
            raise errors.explain(error, self.name) from error

    def _take_turn(self, undo: ExitStack) -> bool:
        if not self._turn.acquire(timeout=files.TRY_SECONDS):
            return False
        undo.callback(self._turn.release)
        undo.callback(setattr, self, "_writer", None)
        self._writer = threading.get_ident()
        return True

    def _current(self) -> Pool | SharedConnection:
        """A read-only connection may take no locks, so it must notice changes by itself."""
        if self._is_closed:
            raise closed()
        if self.path and not self.writable and (stamp := files.stamp(self.path)) != self._stamp:
            self._stamp = stamp
            self._replace(self._lender(writable=False))
        return self._connections

    def _replace(self, lender: Pool | SharedConnection) -> None:
        old, self._connections = self._connections, lender
        if isinstance(old, Pool):  # a copy in RAM goes when its last reader has done
            old.close()

    def _lender(self, *, writable: bool) -> Pool | SharedConnection:
        if self.path is None:
            return SharedConnection(files.connect(None))
        file = live_files.identity(self.path)
        return Pool(file, partial(files.reconnect, self.path, file, writable=writable))


def _began(db: Connection, statements: tuple[str, ...]) -> bool:
    """False if another connection is in the way."""
    try:
        if not db.is_set_up:
            db.executescript(_SETUP)
            db.is_set_up = True
        for statement in statements:
            rows = db.execute(statement).fetchall()
            if "wal_checkpoint" in statement and rows[0][0]:  # it tells of "busy" in a row
                return False
    except sqlite3.Error as error:
        if errors.code_of(error) != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True
