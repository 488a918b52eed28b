"""Passages that have no vector yet."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress

from memr3.memory.database import LONG_WAIT, SHORT_WAIT, Database, save_setting, setting
from memr3.memory.embedder import Embedder
from memr3.memory.faults import CannotWriteError
from memr3.memory.passages import PART_BITS
from memr3.memory.users import mark_changed

Progress = Callable[[int, int], None]  # done, total

_BATCH = 256  # committed together, so an interruption loses at most this many
_DONE = "embedded_through"  # a message key: nothing up to it is pending, so none of it is scanned
_PENDING = f"""
    SELECT p.user, p.key FROM messages m CROSS JOIN passages p ON p.user = m.user
        AND p.key >= m.key << {PART_BITS} AND p.key < (m.key + 1) << {PART_BITS}
    WHERE m.key > ? AND p.key NOT IN (SELECT passage FROM vectors) ORDER BY m.key"""


def embed_all(database: Database, embedder: Embedder, progress: Progress | None) -> int:
    """Embed every user's backlog, waiting for other writers if need be."""
    with database.read() as db:
        start = embedded_through(db)
        reached = _first_gap(db) - 1
        is_done = reached == _last_message(db)
    done = 0
    if not is_done:
        if not embedder.ready(asked_to_index=True):
            return 0
        backlog: dict[int, list[int]] = {}
        with database.read() as db:
            for user, key in db.execute(_PENDING, (embedded_through(db),)):
                backlog.setdefault(user, []).append(key)
        done = _embed(database, embedder, backlog, progress, LONG_WAIT)
    if done or reached > start:
        with suppress(CannotWriteError), database.write(SHORT_WAIT) as db:
            save_setting(db, _DONE, str(_first_gap(db) - 1))
    return done


def embed(database: Database, embedder: Embedder, backlog: dict[int, list[int]]) -> None:
    """Embed each user's passage keys for a search, which must not fail or wait for a write."""
    with suppress(CannotWriteError):
        _embed(database, embedder, backlog, None, SHORT_WAIT)


def embedded_through(db: sqlite3.Connection) -> int:
    return int(setting(db, _DONE) or 0)


def reopen(db: sqlite3.Connection, message: int = 1) -> None:
    """Note that passages from this message on may have lost their vectors."""
    save_setting(db, _DONE, str(min(embedded_through(db), message - 1)))


def _first_gap(db: sqlite3.Connection) -> int:
    """The first message that lacks a vector, or else the key after the last."""
    row = db.execute(f"{_PENDING} LIMIT 1", (embedded_through(db),)).fetchone()
    return int(row[1]) >> PART_BITS if row else _last_message(db) + 1


def _last_message(db: sqlite3.Connection) -> int:
    return db.execute("SELECT max(key) FROM messages").fetchone()[0] or 0


def _embed(
    database: Database,
    embedder: Embedder,
    backlog: dict[int, list[int]],
    progress: Progress | None,
    wait: float,
) -> int:
    """Embed outside any transaction, so that others can read and write meanwhile."""
    done, total = 0, sum(map(len, backlog.values()))
    if total:
        with database.write(wait):  # do not embed what could not be kept
            pass
    for user, keys in backlog.items():
        for start in range(0, len(keys), _BATCH):
            if progress:
                progress(done, total)
            done += _embed_batch(database, embedder, user, keys[start : start + _BATCH], wait)
    if progress:
        progress(total, total)
    return done


def _embed_batch(
    database: Database, embedder: Embedder, user: int, keys: Sequence[int], wait: float
) -> int:
    with database.read() as db:
        texts = _texts(db, user, keys)
    if not texts:
        return 0
    model = embedder.model
    vectors = embedder.documents(list(texts.values())).astype("<f2")
    with database.write(wait) as db:
        if embedder.model is not model:  # another thread has changed it since
            return 0
        embedder.confirm(db, vectors.shape[1], record=True)
        still = _texts(db, user, keys)  # some may have been forgotten or corrected since
        rows = [
            (key, vector.tobytes())
            for (key, text), vector in zip(texts.items(), vectors, strict=True)
            if still.get(key) == text
        ]
        db.executemany("INSERT INTO vectors VALUES (?, ?)", rows)
        mark_changed(db, user, appended=True)
    return len(rows)


def _texts(db: sqlite3.Connection, user: int, keys: Sequence[int]) -> dict[int, str]:
    rows = db.execute(
        f"""SELECT p.key, p.start, p.stop, m.text FROM json_each(?) wanted
            CROSS JOIN passages p ON p.user = ? AND p.key = wanted.value
            CROSS JOIN messages m ON m.key = p.key >> {PART_BITS}
            WHERE p.key NOT IN (SELECT passage FROM vectors)""",
        (json.dumps(keys), user),
    )
    return {key: text[start:stop] for key, start, stop, text in rows}
