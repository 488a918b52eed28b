"""Whose messages a call is about."""

import sqlite3
from typing import NamedTuple
from uuid import UUID

from memr3.errors import InputError
from memr3.messages import mended

DEFAULT_USER = "default"


class User(NamedTuple):
    key: int
    revision: int
    epoch: int


def user_name(given: str | None) -> str:
    if given is None:
        return DEFAULT_USER
    if not isinstance(given, str) or not given.strip() or not is_unicode(given):
        raise InputError(f"user is {given!r}. Give a name as a string, or leave it out.")
    return given


def label(given: object, what: str) -> str:
    """An id or a session's name, in the forms that `add` takes."""
    if isinstance(given, int | UUID) or (isinstance(given, str) and is_unicode(given)):
        return str(given)
    raise InputError(f"{what} is {given!r:.60}. Give a string.")


def find_user(db: sqlite3.Connection, name: str) -> User | None:
    row = db.execute("SELECT key, revision, epoch FROM users WHERE name = ?", (name,)).fetchone()
    return User(*row) if row else None


def ensure_user(db: sqlite3.Connection, name: str) -> int:
    if user := find_user(db, name):
        return user.key
    return db.execute("INSERT INTO users (name) VALUES (?)", (name,)).lastrowid or 0


def drop_if_empty(db: sqlite3.Connection, user: int) -> None:
    """The name is personal too."""
    db.execute(
        """DELETE FROM users WHERE key = :key AND NOT EXISTS
           (SELECT 1 FROM messages WHERE user = :key UNION ALL
            SELECT 1 FROM records WHERE user = :key)""",
        {"key": user},
    )


def mark_changed(db: sqlite3.Connection, user: int, *, appended: bool) -> None:
    """Tell every process's cached view of this user that it is behind."""
    db.execute(
        "UPDATE users SET revision = revision + 1, epoch = epoch + ? WHERE key = ?",
        (not appended, user),
    )


def mark_all_changed(db: sqlite3.Connection) -> None:
    db.execute("UPDATE users SET revision = revision + 1, epoch = epoch + 1")


def is_unicode(text: str) -> bool:
    return mended(text) == text
