"""Answers kept for as long as a user's memory does not change."""

import json
import sqlite3
from hashlib import sha256
from typing import NamedTuple
from uuid import uuid4

from memr3.memory.layers import records
from memr3.memory.layers.records import Access
from memr3.memory.users import find_user
from memr3.types import Answer, Usage

_MOST_KEPT = 1000  # for each user


class _State(NamedTuple):
    user: int
    stamp: str


class Entry:
    """One question's place in the cache. `add` does no work for it: a stamp shows what is stale."""

    def __init__(self, access: Access, user: str, asked: object) -> None:
        self._access, self._user = access, user
        self._digest = sha256(json.dumps(asked, sort_keys=True, default=str).encode()).hexdigest()
        self._state: _State | None = None
        self.answer = access.read(self._find)

    def keep(self, answer: Answer) -> None:
        def write(db: sqlite3.Connection) -> None:
            if self._state is None or self._state != _state(db, self._user):
                return  # it may quote what was forgotten during the run
            db.execute("DELETE FROM answers WHERE user = ? AND stamp != ?", self._state)
            row = (*self._state, self._digest, json.dumps(answer.model_dump(mode="json")))
            db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)", row)
            db.execute(
                """DELETE FROM answers WHERE rowid IN (SELECT rowid FROM answers WHERE user = ?
                   ORDER BY rowid DESC LIMIT -1 OFFSET ?)""",
                (self._state.user, _MOST_KEPT),
            )

        self._access.write_if_free(write)

    def _find(self, db: sqlite3.Connection) -> Answer | None:
        self._state = _state(db, self._user)
        query = "SELECT answer FROM answers WHERE user = ? AND stamp = ? AND digest = ?"
        if not (row := self._state and db.execute(query, (*self._state, self._digest)).fetchone()):
            return None
        try:
            answer = Answer.model_validate(json.loads(row[0]))
        except ValueError:
            return None
        answer.usage = Usage()
        for step in answer.steps:
            step.usage = Usage(context_tokens=step.usage.context_tokens)
            answer.usage += step.usage
        return answer


def identity(part: object) -> object:
    """A name means the same in every process. Nothing tells what an object or a function does."""
    return part if part is None or isinstance(part, str) else uuid4().hex


def drop(db: sqlite3.Connection, user: int) -> None:
    db.execute("DELETE FROM answers WHERE user = ?", (user,))


def _state(db: sqlite3.Connection, name: str) -> _State | None:
    """Not the user's revision, which also rises when a search embeds its backlog."""
    if (user := find_user(db, name)) is None:
        return None
    (passage,) = db.execute("SELECT max(key) FROM passages WHERE user = ?", (user.key,)).fetchone()
    last = [records.newest(db, user.key, kind) for kind in records.KINDS]
    return _State(user.key, json.dumps([user.epoch, passage, *last]))
