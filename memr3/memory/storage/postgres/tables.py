"""Settings and users, on which the other tables build. A writer locks its user's row."""

from collections.abc import Callable
from hashlib import sha256

from memr3.memory.storage.postgres.link import Link
from memr3.memory.storage.protocol import User, busy

_USER = "SELECT key, revision, epoch FROM users WHERE digest = %s"
_NEW_USER = """INSERT INTO users (digest, name) SELECT %s, %s
               WHERE NOT EXISTS (SELECT FROM users WHERE digest = %s) ON CONFLICT DO NOTHING"""


class Tables:
    """Lives for one transaction. In each query, $1 is the user's key."""

    def __init__(self, link: Link) -> None:
        self.link, self.rows = link, link.rows
        self._settings_read: dict[str, str | None] = {}
        self.before_commit: dict[int, Callable[[], None]] = {}  # by user key

    def rollback(self) -> None:
        self.before_commit.clear()
        self.link.release()

    def setting(self, name: str) -> str | None:
        rows = self.rows("SELECT value FROM settings WHERE name = $1", name)
        self._settings_read[name] = value = rows[0][0] if rows else None
        return value

    def settings(self) -> dict[str, str]:
        return dict(self.rows("SELECT name, value FROM settings WHERE name <> 'index'"))

    def save_setting(self, name: str, value: str) -> None:
        """Writers run side by side, so it fails if the setting changed since this one read it."""
        if not self.rows(
            """INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2
               WHERE $3 OR settings.value IN ($2, $4) RETURNING 1""",
            *(name, value, name not in self._settings_read, self._settings_read.pop(name, None)),
        ):
            raise busy(self.link.address.name)

    def user(self, name: str) -> User | None:
        rows = self.link.script(_USER + " FOR UPDATE" * self.link.writes, digest_of(name))
        return User(rows[0][0], name, *rows[0][1:]) if rows else None

    def users(self) -> list[User]:
        rows = self.rows("SELECT key, name, revision, epoch FROM users")
        return sorted(map(User._make, rows), key=lambda user: user.name)

    def has_users(self) -> bool:
        return bool(self.rows("SELECT 1 FROM users LIMIT 1"))

    def ensure_user(self, name: str) -> User:
        script, digest = f"{_NEW_USER}; {_USER} FOR UPDATE", digest_of(name)
        while not (rows := self.link.script(script, digest, name, digest, digest)):
            pass  # the user was forgotten while this waited for the lock
        return User(rows[0][0], name, *rows[0][1:])

    def drop_user_if_empty(self, user: User) -> None:
        self.rows(
            """WITH gone AS (
                   DELETE FROM users WHERE key = $1
                   AND NOT EXISTS (SELECT FROM messages WHERE user_key = $1)
                   AND NOT EXISTS (SELECT FROM records WHERE user_key = $1) RETURNING key)
               DELETE FROM answers WHERE user_key = $1 AND EXISTS (SELECT FROM gone)""",
            user.key,
        )

    def mark_changed(self, user: User, *, new_epoch: bool = False, unembedded: int = 0) -> None:
        """Tell every process's cache of this user that it is behind."""
        self.rows(
            """UPDATE users SET revision = revision + 1, epoch = epoch + $2,
               unembedded = unembedded + $3 WHERE key = $1""",
            *(user.key, int(new_epoch), unembedded),
        )

    def lock_all_users(self) -> None:
        """Those not yet made too. Readers go on."""
        self.rows("LOCK TABLE users IN EXCLUSIVE MODE")


def digest_of(name: str) -> str:
    return sha256(name.encode()).hexdigest()[:32]
