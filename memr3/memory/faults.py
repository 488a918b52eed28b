"""SQLite's errors, as errors that name the cause and the fix."""

import re
import sqlite3
from pathlib import Path

from memr3.errors import StoreError

_BROKEN_TABLE = re.compile(r"no such (table|column)|vtable|fts5|SQL logic error|Could not decode")


class CannotWriteError(StoreError):
    """The store is read-only, busy or out of room. It can still be read."""


class DamagedError(StoreError):
    """Part of the file is unreadable. If that part is an index, it can be rebuilt."""


def code_of(error: sqlite3.Error) -> int:
    """The primary result code, without its extension."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def damaged(path: Path | None, cause: object) -> DamagedError:
    return DamagedError(
        f"the store at {path or ':memory:'} is damaged ({cause}). "
        "Restore it from a backup, or import into a new path."
    )


def read_only(path: Path | None) -> CannotWriteError:
    return CannotWriteError(
        f"the store at {path} is read-only. Allow writing to it and its folder, or use a copy."
    )


def not_a_store(path: Path | None) -> StoreError:
    return StoreError(
        f"{path} is not a memr3 store, or its start is damaged. Choose another path. "
        "To read a chat export, run: memr3 import FILE"
    )


def explain(error: sqlite3.Error, path: Path | None) -> StoreError:
    code, store = code_of(error), f"the store at {path or ':memory:'}"
    if code == sqlite3.SQLITE_NOTADB:
        return not_a_store(path)
    if code == sqlite3.SQLITE_CORRUPT or _BROKEN_TABLE.search(str(error)):
        return damaged(path, error)
    if code == sqlite3.SQLITE_READONLY:
        return read_only(path)
    if code == sqlite3.SQLITE_BUSY:
        return CannotWriteError(
            f"another process is still writing to {store}. Try again when it has finished."
        )
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        state = "full" if code == sqlite3.SQLITE_FULL else f"full or failing ({error})"
        return CannotWriteError(
            f"the disk that holds {store} is {state}. "
            "What was stored before is safe. Free some space and try again."
        )
    return StoreError(
        f"cannot use {store}: {error}. Check that you may read and write it and its folder."
    )
