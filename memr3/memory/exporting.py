"""What a store holds, on its way out."""

import json
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from memr3.errors import InputError
from memr3.memory import reading, storefile
from memr3.memory.database import Database
from memr3.memory.layers import backup
from memr3.memory.users import find_user
from memr3.types import Snippet

_FORMAT = 1
_EXPORT_START = b'{"memr3":'
_FIELDS = ("user", "id", "speaker", "text", "time", "session")
_BATCH = 500
# Some readers break lines at these, though JSON lets them stand.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class Session(NamedTuple):
    """A session's size and span. Messages with no session count under the name None."""

    name: str | None
    messages: int
    first: datetime | None
    last: datetime | None


def export(database: Database, path: Path, user: str | None) -> int:
    """Write one user, or with None all of them. Return how many messages."""
    count = 0
    try:
        _check_target(database, path := path.resolve())
        with database.apart() as own, own.read() as db, _replacing(path) as file:
            for record in records(db, user):
                line = json.dumps({"memr3": _FORMAT} | record, ensure_ascii=False)
                file.write(f"{line if line.isascii() else line.translate(_LINE_BREAKS)}\n")
                count += "kind" not in record
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}. Free some space, or choose another path."
        ) from error
    return count


def records(db: sqlite3.Connection, user: str | None) -> Iterator[dict[str, Any]]:
    """Every line of an export. A line that is not a message has a "kind", and follows them."""
    where = "" if user is None else "WHERE u.name = :user"
    query = f"""SELECT u.name, m.id, m.speaker, m.text, m.time, m.session, m.metadata
                FROM messages m JOIN users u ON u.key = m.user {where} ORDER BY m.key"""
    with closing(db.execute(query, {"user": user})) as rows:
        for *values, metadata in rows:
            yield dict(zip(_FIELDS, values, strict=True), metadata=json.loads(metadata or "{}"))
    yield from backup.lines(db, user)


def vectors(database: Database, name: str) -> Iterator[tuple[Snippet, list[float]]]:
    """In batches, so that the store is free while the caller works."""
    last = 0
    while True:
        with database.read() as db:
            if (user := find_user(db, name)) is None:
                return
            rows = db.execute(
                """SELECT p.key, v.vector FROM passages p CROSS JOIN vectors v ON v.passage = p.key
                   WHERE p.user = ? AND p.key > ? ORDER BY p.key LIMIT ?""",
                (user.key, last, _BATCH),
            ).fetchall()
            snippets = reading.passages(db, user.key, [key for key, _ in rows])
        if not rows:
            return
        for snippet, (_, blob) in zip(snippets, rows, strict=True):
            yield snippet, np.frombuffer(blob, "<f2").tolist()
        last = rows[-1][0]


def sessions(db: sqlite3.Connection, name: str) -> list[Session]:
    """By their first time, ties by name."""

    def ends(extreme: str) -> list[Any]:  # SQLite takes `time` from the row of the min or max
        return db.execute(
            f"""SELECT session, count(*), time, {extreme}(instant) FROM messages
                WHERE user = (SELECT key FROM users WHERE name = ?) GROUP BY session""",
            (name,),
        ).fetchall()

    def parsed(time: str | None) -> datetime | None:
        return datetime.fromisoformat(time) if time else None

    lasts = {session: time for session, _, time, _ in ends("max")}
    firsts = sorted(ends("min"), key=lambda row: (row[3] is not None, row[3]))
    return [Session(s, count, parsed(time), parsed(lasts[s])) for s, count, time, _ in firsts]


def _check_target(database: Database, path: Path) -> None:
    fix = "Export to a file of its own, such as backup.jsonl."
    if database.path and storefile.belongs_to(database.path, path):
        raise InputError(f"{path} is the store itself. {fix}")
    if path.exists():
        if not path.is_file():
            raise InputError(f"{path} is not a file. {fix}")
        with path.open("rb") as file:
            if not _EXPORT_START.startswith(file.read(len(_EXPORT_START))):
                raise InputError(f"{path} exists and is not an earlier export. {fix}")


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """A file for its owner only, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(".part", ".memr3-", path.parent)
    try:
        # Half a surrogate pair in metadata comes out as its JSON escape.
        with os.fdopen(
            descriptor, "w", encoding="utf-8", errors="backslashreplace", newline="\n"
        ) as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
