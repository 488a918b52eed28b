"""Storing messages, once each."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable
from itertools import groupby, islice

from pydantic import BaseModel, Field, PrivateAttr

from memr3.memory.layers import records
from memr3.memory.passages import PART_BITS, PART_MASK, Stored, index_messages
from memr3.memory.users import ensure_user, mark_changed
from memr3.messages import Message
from memr3.times import instant

_BATCH = 2000


class Report(BaseModel):
    """What `add` or `import_file` did."""

    added: int = 0
    duplicates: int = 0  # already present
    retimed: int = 0  # of those, how many got another time from `day_first` or `timezone`
    records: int = 0  # facts, summaries and profile lines, from an export
    conflicts: list[str] = Field(default_factory=list)  # known ids with other text; not stored
    skipped: int = 0
    skip_reasons: dict[str, int] = Field(default_factory=dict)
    users: list[str] = Field(default_factory=list)
    ids: list[str] = Field(default_factory=list)  # from `add` only: each message's id, in order
    formats: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    _conflicting: set[tuple[int, str]] = PrivateAttr(default_factory=set)  # each user and id

    def count_skipped(self, reasons: Counter[str]) -> None:
        self.skipped, self.skip_reasons = reasons.total(), dict(reasons)


def write_messages(
    db: sqlite3.Connection, messages: Iterable[Message], user: str, *, retime: bool = False
) -> Report:
    """Each message has an id. It goes to its own user if it names one."""
    report = Report()
    users: dict[str, None] = {}
    seen: set[tuple[int, str | None]] = set()
    for name, theirs in groupby(messages, key=lambda message: message.user or user):
        users[name] = None
        key = ensure_user(db, name)
        while batch := list(islice(theirs, _BATCH)):
            if retime:
                report.retimed += _retime(db, key, batch, seen)
            _write_batch(db, key, batch, report)
    report.users = list(users)
    return report


def _retime(
    db: sqlite3.Connection, user: int, batch: list[Message], seen: set[tuple[int, str | None]]
) -> int:
    """Give stored messages the times that they have now. Of a repeated id, the first counts."""
    moved = []
    query = "SELECT key FROM messages WHERE user = ? AND id = ? AND text = ? AND time IS NOT ?"
    for message in batch:
        if message.time and (user, message.id) not in seen:
            iso = message.time.isoformat()
            rows = db.execute(query, (user, message.id, message.text, iso))
            moved += [(iso, instant(message.time), key) for (key,) in rows]
        seen.add((user, message.id))
    if moved:
        db.executemany("UPDATE messages SET time = ?, instant = ? WHERE key = ?", moved)
        db.executemany(
            "UPDATE passages SET instant = ? WHERE user = ? AND key BETWEEN ? AND ?",
            [(at, user, key << PART_BITS, key << PART_BITS | PART_MASK) for _, at, key in moved],
        )
        records.drop_drawn_from(db, [key for *_, key in moved])  # their dates are wrong too
        mark_changed(db, user, appended=False)
    return len(moved)


def _write_batch(db: sqlite3.Connection, user: int, batch: list[Message], report: Report) -> None:
    marks = ", ".join("?" * len(batch))
    known: dict[str | None, str] = dict(
        db.execute(
            f"SELECT id, text FROM messages WHERE user = ? AND id IN ({marks})",
            [user, *(message.id for message in batch)],
        )
    )
    last = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'messages'").fetchone()
    key = last[0] if last else 0
    rows = []
    stored: list[Stored] = []
    for text, id_, speaker, time, session, metadata, _ in batch:
        if id_ in known:
            if known[id_] == text:
                report.duplicates += 1
            else:
                report.conflicts.append(str(id_))
                report._conflicting.add((user, str(id_)))
            continue
        known[id_] = text
        key += 1
        iso, at = (time.isoformat(), instant(time)) if time else (None, None)
        as_json = json.dumps(metadata) if metadata else None
        rows.append((key, user, id_, session, speaker, iso, at, text, as_json))
        stored.append((key, user, session, speaker, at, text))
    if rows:
        db.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        index_messages(db, stored)
        mark_changed(db, user, appended=True)
        report.added += len(rows)
