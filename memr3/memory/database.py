"""One SQLite connection, shared safely between threads."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from memr3.errors import StoreError
from memr3.memory.schema import APPLICATION_ID, MIGRATIONS

_WAIT_FOR_LOCK_SECONDS = 600  # another process may be in the middle of a long import


class Database:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._closed = False
        with self._explained():
            if path is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            self._db = sqlite3.connect(
                path or ":memory:",
                timeout=_WAIT_FOR_LOCK_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def read(self) -> AbstractContextManager[sqlite3.Connection]:
        """One consistent view of the store."""
        return self._transaction("BEGIN")

    def write(self) -> AbstractContextManager[sqlite3.Connection]:
        """All or nothing."""
        return self._transaction("BEGIN IMMEDIATE")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._db.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._closed:
                raise StoreError("this Memory is closed. Open it again with Memory(path).")
            if self._db.in_transaction:
                yield self._db
                return
            with self._explained(), self._db:
                self._db.execute(begin)
                yield self._db

    def _prepare(self) -> None:
        version = self._version()
        self._db.execute("PRAGMA cache_size = -65536")
        if version == len(MIGRATIONS):
            return
        self._db.execute("PRAGMA journal_mode = WAL")
        with self.write() as db:
            for script in MIGRATIONS[self._version() :]:  # another process may have been quicker
                for statement in script.split(";\n"):
                    db.execute(statement)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _version(self) -> int:
        with self.read() as db:
            (owner,) = db.execute("PRAGMA application_id").fetchone()
            version: int = db.execute("PRAGMA user_version").fetchone()[0]
            has_tables = db.execute("SELECT 1 FROM sqlite_master").fetchone()
        if owner != APPLICATION_ID and (owner or version or has_tables):
            raise StoreError(f"{self.path} is another program's database. Choose another path.")
        if version > len(MIGRATIONS):
            raise StoreError(f"{self.path} was written by a newer memr3. Upgrade memr3 to open it.")
        return version

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"cannot use the store at {self.path or ':memory:'}: {error}. "
                "Check that the path is a memr3 store that you may write to."
            ) from error


def setting(db: sqlite3.Connection, name: str) -> str | None:
    row = db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return row[0] if row else None


def save_setting(db: sqlite3.Connection, name: str, value: str) -> None:
    db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))
