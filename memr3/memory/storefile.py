"""The store's file, and the files that SQLite keeps beside it."""

import os
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path

from memr3.errors import StoreError
from memr3.memory.faults import not_a_store

_HEADER_BYTES = 100
_TRY_SECONDS = 0.1  # SQLite's own wait ignores Ctrl-C, so callers wait in short tries
_creating = threading.Lock()  # closing a file drops every lock that this process has on it


def prepare(path: Path) -> bool:
    """Make the file if need be, for its owner only. Tell whether it may be written."""
    try:
        with _creating:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                os.close(os.open(path, os.O_CREAT, 0o600))
        status = path.stat()
    except OSError as error:
        raise StoreError(
            f"cannot make a store at {path}: {error.strerror}. Choose a path that you may write to."
        ) from error
    if not path.is_file():
        raise StoreError(f"{path} is not a file. Name one, such as {path / 'memory.db'}.")
    if 0 < status.st_size < _HEADER_BYTES:  # SQLite would overwrite a file of one byte
        raise not_a_store(path)
    # The mode counts for root too: whoever made the file read-only meant it.
    if not (status.st_mode & 0o222 and all(os.access(p, os.W_OK) for p in (path, path.parent))):
        return False
    if not status.st_size:
        with suppress(OSError):
            path.chmod(0o600)
    return True


def connect(path: Path | None, *, writable: bool = True) -> sqlite3.Connection:
    # With no log to follow, "immutable" spares a reader from making files that it cannot remove.
    if path is None:
        address = "file::memory:"
    elif writable:
        address = f"{path.as_uri()}?mode=rw"
    else:
        address = f"{path.as_uri()}?mode=ro&immutable={int(not has_log(path))}"
    return sqlite3.connect(
        address, _TRY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )


def has_log(path: Path) -> bool:
    return Path(f"{path}-wal").exists()


def stamp(path: Path) -> tuple[int, int] | None:
    """Changes when a writer has been at the file, or is at it now."""
    with suppress(OSError):
        if not has_log(path):
            status = path.stat()
            return status.st_mtime_ns, status.st_size
    return None


def belongs_to(store: Path, path: Path) -> bool:
    """Whether `path`, which is resolved, is the store or one of its side files."""
    side_files = [Path(f"{store}-{ending}") for ending in ("wal", "shm", "journal")]
    return path in side_files or (path.exists() and store.exists() and path.samefile(store))
