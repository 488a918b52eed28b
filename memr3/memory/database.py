"""One SQLite connection, shared safely between threads."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from memr3 import live_files
from memr3.errors import StoreError
from memr3.memory import faults, schema, storefile

LONG_WAIT = 3600.0  # seconds: another process may be in the middle of a long import
SHORT_WAIT = 0.3  # for work that can as well be done later

_READ = ("BEGIN", "PRAGMA schema_version")  # the second takes the snapshot
_WRITE = ("BEGIN IMMEDIATE",)
_SETUP = ("PRAGMA cache_size = -65536", "PRAGMA journal_size_limit = 67108864")


class Database:
    _db: sqlite3.Connection

    def __init__(self, path: Path | None) -> None:
        self.path = path and path.resolve()
        self.writable = self.path is None or storefile.prepare(self.path)
        if self.path:
            live_files.register(self, self.path)
        self._lock = threading.RLock()
        self._closed = self._inside = False
        self._is_copy = self.path is None
        with self._explained():
            if self.path and self.writable and storefile.has_log(self.path):
                # A writer folds the log into the file as it closes, even if the file is not ours.
                self._connect(writable=False)
                with closing(self._db):
                    self._version()
            self._connect(writable=self.writable)
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    def read(self) -> AbstractContextManager[sqlite3.Connection]:
        """One consistent view of the store."""
        return self._transaction(_READ, LONG_WAIT)

    def write(self, wait: float = LONG_WAIT) -> AbstractContextManager[sqlite3.Connection]:
        """All or nothing."""
        if not self.writable:
            raise faults.read_only(self.path)
        return self._transaction(_WRITE, wait)

    def mend(self) -> AbstractContextManager[sqlite3.Connection]:
        """A write that changes no content. A read-only store gets it in a copy in RAM."""
        with self._lock:
            if not (self.writable or self._is_copy):
                with self.read() as db:
                    db.backup(copy := storefile.connect(None))
                self._db.close()
                self._db, self._is_copy = copy, True
        return self._transaction(_WRITE, LONG_WAIT)

    def run(self, statement: str, wait: float = LONG_WAIT) -> None:
        """Run a statement that cannot be part of a transaction."""
        with self._explained(), self._turn((statement,), wait):
            pass

    @contextmanager
    def apart(self) -> Iterator["Database"]:
        """A connection for long work, so that other threads can go on reading."""
        self._check_open()
        if self._is_copy or not self.writable:
            yield self
        else:
            with closing(Database(self.path)) as other:
                yield other

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._db.close()
            live_files.release(self)

    @contextmanager
    def _transaction(self, begin: tuple[str, ...], wait: float) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._inside:
                yield self._db
                return
        with self._explained(), self._turn(begin, wait):
            try:
                self._inside = True
                yield self._db
                self._db.commit()
            finally:
                self._inside = False

    @contextmanager
    def _turn(self, statements: tuple[str, ...], wait: float) -> Iterator[None]:
        """Hold the connection once these have run. While it waits, other threads may use it."""
        deadline = time.monotonic() + wait
        while True:
            with self._lock:
                self._check_open()
                if self._inside:
                    raise StoreError("the store is in mid-import. Do this after the import.")
                self._follow_writers()
                try:
                    if self._attempt(statements, is_last=time.monotonic() >= deadline):
                        yield
                        return
                finally:
                    if not self._closed:
                        self._db.rollback()
            time.sleep(0.005)

    def _attempt(self, statements: tuple[str, ...], *, is_last: bool) -> bool:
        try:
            for statement in statements:
                rows = self._db.execute(statement).fetchall()
                if "wal_checkpoint" in statement and rows[0][0]:  # it tells of "busy" in a row
                    if is_last:
                        raise faults.CannotWriteError("another process is still using the store.")
                    return False
        except sqlite3.Error as error:
            if is_last or faults.code_of(error) != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True

    def _connect(self, *, writable: bool) -> None:
        self._stamp = self.path and storefile.stamp(self.path)
        self._db = storefile.connect(self.path, writable=writable)
        self._is_copy = self.path is None

    def _follow_writers(self) -> None:
        """A read-only connection may take no locks, so it must notice changes by itself."""
        if self.path and not self.writable and storefile.stamp(self.path) != self._stamp:
            self._db.close()
            self._connect(writable=False)

    def _prepare(self) -> None:
        version = self._version()
        for statement in _SETUP:
            self.run(statement)
        if self.writable:
            self.run("PRAGMA journal_mode = WAL")
        if version < len(schema.MIGRATIONS):
            with self.mend() as db:
                schema.migrate(db, self._version())  # another process may have been quicker

    def _version(self) -> int:
        with self.read() as db:
            (owner,) = db.execute("PRAGMA application_id").fetchone()
            version: int = db.execute("PRAGMA user_version").fetchone()[0]
            if owner == schema.APPLICATION_ID and version > len(schema.MIGRATIONS):
                raise StoreError(
                    f"{self.path} was written by a newer memr3. Upgrade memr3 to open it."
                )
            has_tables = db.execute("SELECT 1 FROM sqlite_master").fetchone()
        if owner != schema.APPLICATION_ID and (owner or version or has_tables):
            raise StoreError(f"{self.path} is another program's database. Choose another path.")
        return version

    def _check_open(self) -> None:
        if self._closed:
            raise StoreError("this Memory is closed. Open it again with Memory(path).")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise faults.explain(error, self.path) from error


def setting(db: sqlite3.Connection, name: str) -> str | None:
    row = db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return row[0] if row else None


def save_setting(db: sqlite3.Connection, name: str, value: str) -> None:
    db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))
