"""Forgetting and correcting messages."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from memr3.errors import InputError
from memr3.memory import backlog
from memr3.memory.layers import answers, records
from memr3.memory.passages import PART_BITS, index_messages
from memr3.memory.scrubbing import mark_for_scrub
from memr3.memory.users import drop_if_empty, find_user, is_unicode, label, mark_changed, user_name
from memr3.times import When, instant, parse_period

_LAST_PART = (1 << PART_BITS) - 1


class Target(NamedTuple):
    """One user's messages that meet every condition that is not None."""

    user: str
    ids: list[str] | None
    session: str | None
    since: float | None
    until: float | None

    @classmethod
    def of(
        cls, ids: Any, session: Any, user: str | None, since: When | None, until: When | None
    ) -> Self:
        if all(given is None for given in (ids, session, user, since, until)):
            raise InputError("forget needs a target. Give ids, session, since, until or user.")
        if ids is not None:
            is_many = isinstance(ids, Iterable) and not isinstance(ids, str | bytes)
            ids = [label(id_, "an id") for id_ in (ids if is_many else [ids])]
        start, end = (instant(at) if at else None for at in parse_period(since, until))
        in_session = None if session is None else label(session, "session")
        return cls(user_name(user), ids, in_session, start, end)


def select(db: sqlite3.Connection, target: Target) -> list[int]:
    """The keys of the target's messages, in order."""
    if (user := find_user(db, target.user)) is None:
        return []
    conditions = {
        "user = ?": user.key,
        "session = ?": target.session,
        "instant >= ?": target.since,
        "instant <= ?": target.until,
    }
    given = {test: value for test, value in conditions.items() if value is not None}
    query, values = f"SELECT key FROM messages WHERE {' AND '.join(given)}", [*given.values()]
    if target.ids is None:
        return sorted(key for (key,) in db.execute(query, values))
    named = {_message_key(db, user.key, id_) for id_ in target.ids} - {None}
    query += " AND key = ?"
    return sorted(key for one in named for (key,) in db.execute(query, [*values, one]))


def forget(db: sqlite3.Connection, target: Target) -> int:
    keys, user = select(db, target), find_user(db, target.user)
    is_whole_user = all(condition is None for condition in target[1:])
    if not (user and (keys or is_whole_user)):
        return 0
    drop_derived(db, user.key, keys)
    if is_whole_user:
        records.delete(db, records.keys_of(db, user.key))  # the facts set by hand
    db.executemany("DELETE FROM strengths WHERE message = ?", zip(keys))
    db.executemany("DELETE FROM messages WHERE key = ?", zip(keys))
    drop_if_empty(db, user.key)
    return len(keys)


def correct(db: sqlite3.Connection, name: str, id_: str, text: str) -> None:
    if not (isinstance(text, str) and text.strip() and is_unicode(text)):
        raise InputError(f"the text is {text!r:.60}. Give the new text, or forget the message.")
    user = find_user(db, name)
    key = user and _message_key(db, user.key, id_)
    if not (user and key):
        raise InputError(f'user "{name}" has no message "{id_}". A search shows each id.')
    query = "SELECT id, text, session, speaker, instant FROM messages WHERE key = ?"
    whole, old, session, speaker, at = db.execute(query, (key,)).fetchone()
    if whole != id_:
        raise InputError(f'"{id_}" is part of a message. Correct all of it, as "{whole}".')
    if text != old:
        drop_derived(db, user.key, [key])
        db.execute("UPDATE messages SET text = ? WHERE key = ?", (text, key))
        index_messages(db, [(key, user.key, session, speaker, at, text)])
        backlog.reopen(db, key)


def drop_derived(db: sqlite3.Connection, user: int, messages: Sequence[int]) -> None:
    """Delete all that was drawn from these messages, which are about to change or go.

    Both `forget` and `correct` come through here, so every derived table belongs here.
    """
    spans = [(key << PART_BITS, key << PART_BITS | _LAST_PART) for key in messages]
    query = "SELECT key FROM passages WHERE user = ? AND key BETWEEN ? AND ?"
    keys = [key for span in spans for (key,) in db.execute(query, (user, *span))]
    db.executemany("DELETE FROM words WHERE rowid = ?", zip(keys))
    db.executemany("DELETE FROM vectors WHERE passage BETWEEN ? AND ?", spans)
    db.executemany("DELETE FROM passages WHERE user = ? AND key = ?", ((user, k) for k in keys))
    records.drop_drawn_from(db, messages)
    answers.drop(db, user)
    mark_changed(db, user, appended=False)
    mark_for_scrub(db)


def _message_key(db: sqlite3.Connection, user: int, id_: str) -> int | None:
    """The message that has this id, or that has a passage with it."""
    query = "SELECT key FROM messages WHERE user = ? AND id = ?"
    if row := db.execute(query, (user, id_)).fetchone():
        return int(row[0])
    parent, _, part = id_.rpartition("#")
    if not (part.isdecimal() and len(part) < 8 and 0 < int(part) <= _LAST_PART):
        return None
    # The passage must exist: "a#1" may be the id of a message that is gone, beside "a".
    query += f" AND (user, key << {PART_BITS} | ?) IN (SELECT user, key FROM passages)"
    row = db.execute(query, (user, parent, int(part))).fetchone()
    return int(row[0]) if row else None
