"""Passages that have no vector yet."""

import json
import sqlite3
from collections.abc import Callable, Sequence

from memr3.memory.database import Database
from memr3.memory.embedder import Embedder
from memr3.memory.passages import PART_BITS
from memr3.memory.users import mark_changed

_BATCH = 256  # committed together, so an interruption loses at most this many


def pending(db: sqlite3.Connection) -> dict[int, list[int]]:
    """Each user's passage keys."""
    keys: dict[int, list[int]] = {}
    for user, key in db.execute(
        "SELECT user, key FROM passages WHERE key NOT IN (SELECT passage FROM vectors)"
    ):
        keys.setdefault(user, []).append(key)
    return keys


def embed(
    database: Database,
    embedder: Embedder,
    backlog: dict[int, list[int]],
    progress: Callable[[int, int], None] | None = None,
) -> int:
    """Embed outside any transaction, so that others can read and write meanwhile."""
    done, total = 0, sum(map(len, backlog.values()))
    for user, keys in backlog.items():
        for start in range(0, len(keys), _BATCH):
            if progress:
                progress(done, total)
            done += _embed_batch(database, embedder, user, keys[start : start + _BATCH])
    if progress:
        progress(total, total)
    return done


def _embed_batch(database: Database, embedder: Embedder, user: int, keys: Sequence[int]) -> int:
    with database.read() as db:
        texts = _texts(db, user, keys)
    if not texts:
        return 0
    vectors = embedder.documents(list(texts.values())).astype("<f2")
    with database.write() as db:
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
