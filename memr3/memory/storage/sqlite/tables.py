"""Settings and users, on which the other tables build."""

import json
import sqlite3
from collections.abc import Iterable

from memr3.memory.storage.protocol import User

_USERS = "SELECT key, name, revision, epoch FROM users"


class Tables:
    """Lives for one transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    def rollback(self) -> None:
        self.db.rollback()

    def setting(self, name: str) -> str | None:
        row = self.db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def settings(self) -> dict[str, str]:
        query = """SELECT name, value FROM settings
                   WHERE name NOT IN ('index', 'embedded_through', 'unscrubbed')"""
        return dict(self.db.execute(query))

    def save_setting(self, name: str, value: str) -> None:
        self.db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))

    def user(self, name: str) -> User | None:
        row = self.db.execute(f"{_USERS} WHERE name = ?", (name,)).fetchone()
        return User(*row) if row else None

    def users(self) -> list[User]:
        return [User(*row) for row in self.db.execute(f"{_USERS} ORDER BY name")]

    def has_users(self) -> bool:
        return self.db.execute("SELECT 1 FROM users LIMIT 1").fetchone() is not None

    def ensure_user(self, name: str) -> User:
        if user := self.user(name):
            return user
        key = self.db.execute("INSERT INTO users (name) VALUES (?)", (name,)).lastrowid
        return User(key or 0, name, 0, 0)

    def drop_user_if_empty(self, user: User) -> None:
        self.db.execute(
            """DELETE FROM users WHERE key = :key AND NOT EXISTS
               (SELECT 1 FROM messages WHERE user = :key UNION ALL
                SELECT 1 FROM records WHERE user = :key)""",
            {"key": user.key},
        )

    def mark_changed(self, user: User, *, new_epoch: bool = False) -> None:
        """Tell every process's cache of this user that it is behind."""
        query = "UPDATE users SET revision = revision + 1, epoch = epoch + ? WHERE key = ?"
        self.db.execute(query, (new_epoch, user.key))

    def mark_all_changed(self) -> None:
        self.db.execute("UPDATE users SET revision = revision + 1, epoch = epoch + 1")


def listed(keys: Iterable[int]) -> str:
    """Any number of keys as one parameter, for `json_each`."""
    return json.dumps(list(keys))
