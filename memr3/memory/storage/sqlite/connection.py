"""Transactions on one SQLite database. Readers run side by side, and writers take turns."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from memr3.core import live_files
from memr3.core.locks import ProcessLock
from memr3.memory.storage.protocol import LONG_WAIT, CannotWriteError, busy, closed
from memr3.memory.storage.sqlite import errors, files
from memr3.memory.storage.sqlite.pool import SharedConnection, SqliteConnection, SqlitePool
from memr3.memory.storage.sqlite.transaction import SqliteTransaction

_READ = ("BEGIN", "PRAGMA schema_version")  # the second takes the snapshot
_WRITE = ("BEGIN IMMEDIATE",)
_EMPTY_LOG = "PRAGMA wal_checkpoint(TRUNCATE)"
_SETUP = f"""PRAGMA cache_size = -65536; PRAGMA journal_size_limit = 67108864;
             PRAGMA secure_delete = ON; PRAGMA busy_timeout = {files.TRY_SECONDS * 1000:.0f}"""
_PAUSE = 0.005  # seconds between tries
_LONGEST_TRY = 1.5  # seconds; a fork waits longer


class Database:
    def __init__(self, path: Path | None) -> None:
        self.path = path and path.resolve()
        self.name = str(self.path or ":memory:")
        if self.path and live_files.is_side_file(self.path):
            raise errors.not_a_store(self.path)
        self.writable = self.path is None or files.prepare(self.path)
        self._is_closed = False
        self._turn = ProcessLock()  # a lock hands over sooner than SQLite's polling
        self._this_thread = threading.local()
        self._stamp = self.path and files.stamp(self.path)
        if self.path:
            live_files.register(self, self.path)
        self._connections = self._lender(writable=self.writable)

    def read(self) -> AbstractContextManager[SqliteTransaction]:
        return self._transaction(_READ, LONG_WAIT)

    def write(
        self, wait: float = LONG_WAIT, *, several_users: bool = False
    ) -> AbstractContextManager[SqliteTransaction]:
        if not self.writable:
            raise errors.read_only(self.name)
        return self._transaction(_WRITE, wait)

    def long_write(self, wait: float) -> AbstractContextManager[SqliteTransaction]:
        """Like `write`, but other threads need not wait for the checkpoint that ends its commit."""
        return self._transaction(_WRITE, wait, keeps_turn=False)

    @contextmanager
    def others_writing(self, tx: SqliteTransaction, wait: float) -> Iterator[None]:
        """Commit a `long_write`, and begin it again on the same connection after the block."""
        tx.db.commit()
        yield
        deadline = time.monotonic() + wait
        while not _began(tx.db, _WRITE):
            if self._is_closed or time.monotonic() >= deadline:
                raise busy(self.name)
            time.sleep(_PAUSE)

    def mend(self) -> AbstractContextManager[SqliteTransaction]:
        """A write that changes no content. A read-only store gets it in a copy in RAM."""
        if not self.writable and isinstance(self._connections, SqlitePool):
            with self.read() as snapshot:
                snapshot.db.backup(copy := files.connect(None))
            self._replace(SharedConnection(copy))
        return self._transaction(_WRITE, LONG_WAIT)

    def run(self, statement: str, wait: float = LONG_WAIT) -> None:
        """Run a statement that writes, and cannot be part of a transaction."""
        with self._transaction((statement,), wait):
            pass

    def empty_log(self, wait: float) -> None:
        """Empty the log. Each try holds writers back, or new reads would keep it in use."""
        patience = f"PRAGMA busy_timeout = {min(wait, _LONGEST_TRY) * 1000:.0f}"
        with self._transaction((patience, _EMPTY_LOG), wait):
            pass

    @contextmanager
    def first_look(self) -> Iterator[SqliteTransaction]:
        """A read that leaves the file as it is, since it may turn out not to be ours.

        A writable connection would fold the log into the file as it closed.
        """
        if self.path and files.has_log(self.path):
            lender = self._lender(writable=False)
            with closing(lender), self._transaction(_READ, LONG_WAIT, lender) as snapshot:
                yield snapshot
        else:
            with self.read() as snapshot:
                yield snapshot

    def close(self) -> None:
        self._is_closed = True
        self._connections.close()
        live_files.release(self)

    @contextmanager
    def _transaction(
        self,
        begin: tuple[str, ...],
        wait: float,
        lender: SqlitePool | SharedConnection | None = None,
        *,
        keeps_turn: bool = True,
    ) -> Iterator[SqliteTransaction]:
        """Between tries no connection is held, so a fork or a close need not wait."""
        deadline, writes = time.monotonic() + wait, begin != _READ
        try:
            while True:
                left = max(0.0, deadline - time.monotonic())
                with ExitStack() as turn, ExitStack() as undo:
                    if not writes or self._take_turn(turn, min(left, _LONGEST_TRY)):
                        db = undo.enter_context((lender or self._current()).borrowed())
                        if db.in_transaction:  # in RAM, a read from an import's progress function
                            yield SqliteTransaction(db)
                            return
                        undo.callback(db.rollback)
                        if _began(db, begin):
                            if not keeps_turn:
                                turn.close()
                            yield SqliteTransaction(db)
                            if db.is_inherited:
                                raise errors.forked_in_use()
                            db.commit()
                            return
                if not left:
                    raise busy(self.name)
                time.sleep(_PAUSE)
        except sqlite3.Error as error:
            if self._is_closed:
                raise closed() from error
            raise errors.explain(error, self.name) from error

    def _take_turn(self, undo: ExitStack, wait: float) -> bool:
        """Writers queue here with no connection, so that a crowd of them costs no CPU or files."""
        turn = self._turn.current()
        if getattr(self._this_thread, "holds", None) is turn:
            raise CannotWriteError("the store is in mid-import. Do this after it.")
        if not turn.acquire(timeout=max(wait, files.TRY_SECONDS)):
            return False
        undo.callback(turn.release)
        undo.callback(setattr, self._this_thread, "holds", None)
        self._this_thread.holds = turn
        return True

    def _current(self) -> SqlitePool | SharedConnection:
        """A read-only connection may take no locks, so it must notice changes by itself."""
        if self._is_closed:
            raise closed()
        if self.path and not self.writable and (stamp := files.stamp(self.path)) != self._stamp:
            self._stamp = stamp
            self._replace(self._lender(writable=False))
        return self._connections

    def _replace(self, lender: SqlitePool | SharedConnection) -> None:
        old, self._connections = self._connections, lender
        if isinstance(old, SqlitePool):  # a copy in RAM goes when its last reader has done
            old.close()

    def _lender(self, *, writable: bool) -> SqlitePool | SharedConnection:
        if self.path is None:
            return SharedConnection(files.connect(None))
        file = live_files.identity(self.path)
        return SqlitePool(file, partial(files.reconnect, self.path, file, writable=writable))


def _began(db: SqliteConnection, statements: tuple[str, ...]) -> bool:
    """Run the statements that begin a transaction. Return False if another one is in the way."""
    try:
        if not db.is_set_up:
            db.executescript(_SETUP)
        db.is_set_up = _EMPTY_LOG not in statements  # which come with another timeout
        for statement in statements:
            rows = db.execute(statement).fetchall()
            if statement == _EMPTY_LOG and rows[0][0]:  # it tells of "busy" in a row
                return False
    except sqlite3.Error as error:
        if errors.code_of(error) != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True
