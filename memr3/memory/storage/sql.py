"""The queries that both engines share.

They are written for PostgreSQL, and SQLite's `rows` translates the few words that differ. In a
query for one user, $1 is the user's key.
"""

import json
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from math import inf
from typing import Any

from memr3.core.filters import Filter
from memr3.core.times import instant
from memr3.memory.storage.protocol import (
    ALL_KEYED,
    DISMISSAL,
    NAMES,
    TAKEN_BACK,
    ApiKey,
    PassageFeatures,
    Session,
    StoredMessage,
    Strength,
    Transaction,
    User,
    passage_range,
)
from memr3.ranking.passages import index_version

Row = Any  # a tuple
Clause = tuple[str, list[Any]]  # a condition, and the values of its parameters

_BATCH = 2000
# OFFSET keeps PostgreSQL to a look-up for each user, where it might otherwise join whole tables.
_HAS_CONTENT = """EXISTS (SELECT 1 FROM messages WHERE user_key = users.key LIMIT 1 OFFSET 0)
                  OR EXISTS (SELECT 1 FROM records WHERE user_key = users.key LIMIT 1 OFFSET 0)"""
_HAS_OFFSET = "substr(time, length(time) - 5, 1) IN ('+', '-')"


class SqlTransaction(Transaction):
    """The part of a `Transaction` that is the same in both engines."""

    # Each engine gives these pieces of SQL.
    ORIGIN: str  # the value of `User.origin`
    COLUMNS: str  # of a `StoredMessage`
    BY_KEY: str  # picks the messages of user $1 whose keys are in $2
    # Tables that have a `user_key`. Where an engine's own has none, it gives a subquery.
    VECTORS, TOKEN_KEYS, STRENGTHS = "vectors", "token_keys", "strengths"
    # How each part of a filter is tested, with {0} for its value.
    TESTS: Mapping[str, str] = {
        "user": "user_key = {0}",
        "session": "session = {0}",
        "sessionless": "session IS NULL",
        "speaker": "speaker = {0}",
        "since": "instant >= {0}",
        "until": "instant <= {0}",
        "first_day": 'substr(time, 1, 10) COLLATE "C" >= {0}',
        "last_day": 'substr(time, 1, 10) COLLATE "C" <= {0}',
        "zoned_since": f"(NOT {_HAS_OFFSET} OR instant >= {{0}})",
        "zoned_until": f"(NOT {_HAS_OFFSET} OR instant <= {{0}})",
    }

    @abstractmethod
    def rows(self, query: str, *values: object) -> list[Row]:
        """Run one statement and return its rows. The value for an `= ANY($n)` is a list."""

    @abstractmethod
    def insert(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        """Add rows that have a value for every column."""

    @abstractmethod
    def index(self, user: User, messages: Iterable[StoredMessage]) -> None:
        """Store the passages and words of messages that have none, given in the order of keys."""

    @abstractmethod
    def unindex(self, user: User, messages: Collection[int]) -> None:
        """Delete the passages, words, vectors and token keys of these messages."""

    @abstractmethod
    def session_rows(self, user: User) -> Iterable[Row]:
        """Return each session's name, its count of messages, and its first and last `time`."""

    @abstractmethod
    def ranges(
        self, user: User, within: Filter, after: StoredMessage | None, backwards: bool
    ) -> Iterable[Clause]:
        """Return what follows a message, as clauses that each are one range of an index."""

    def value(self, query: str, *values: object) -> Any:
        """Return the first value of a query's first row, or None if it has no row."""
        return next((row[0] for row in self.rows(query, *values)), None)

    def clause(self, user: User, within: Filter) -> Clause:
        """Return the clause for the user's messages that pass a filter."""
        fields = ("session", "speaker", "since", "until", "first_day", "last_day")
        given = {name: value for name in fields if (value := getattr(within, name)) is not None}
        given |= within.zoned_ends()
        tests = []
        for n, name in enumerate(["user", *given], 1):
            test = self.TESTS[name].format(f"${n}")
            is_for_own_clock = within.zone and name in ("first_day", "last_day")
            tests.append(f"({_HAS_OFFSET} OR {test})" if is_for_own_clock else test)
        if within.sessionless:
            tests.append(self.TESTS["sessionless"])
        return " AND ".join(tests), [user.key, *given.values()]

    def setting(self, name: str) -> str | None:
        value: str | None = self.value("SELECT value FROM settings WHERE name = $1", name)
        return value

    def user_to_view(self, name: str) -> User | None:
        return self.user(name)

    def users(self, *, with_empty: bool = False) -> list[User]:
        query = f"SELECT key, name, revision, epoch, {self.ORIGIN} FROM users"
        rows = self.rows(query if with_empty else f"{query} WHERE {_HAS_CONTENT}")
        return sorted(map(User._make, rows), key=lambda user: user.name)

    def has_users(self) -> bool:
        return bool(self.rows("SELECT 1 FROM users LIMIT 1"))

    def drop_user_if_empty(self, user: User) -> None:
        has_marks = "EXISTS (SELECT 1 FROM marks WHERE user_key = $1 AND kind IN ($2, $3))"
        query = f"SELECT 1 FROM users WHERE key = $1 AND ({_HAS_CONTENT} OR {has_marks})"
        if not self.rows(query, user.key, TAKEN_BACK, NAMES):
            self.rows("DELETE FROM users WHERE key = $1", user.key)
            self.rows("DELETE FROM marks WHERE user_key = $1", user.key)
            self.drop_answers(user)

    def mark_changed(self, user: User, *, new_epoch: bool = False) -> None:
        query = "UPDATE users SET revision = revision + 1, epoch = epoch + $2 WHERE key = $1"
        self.rows(query, user.key, int(new_epoch))

    def marks(self, user: User, kind: str, names: Collection[str] | None = None) -> dict[str, str]:
        query = "SELECT name, value FROM marks WHERE user_key = $1 AND kind = $2"
        if names is None:
            return dict(self.rows(query, user.key, kind))
        return dict(self.rows(f"{query} AND name = ANY($3)", user.key, kind, [*names]))

    def mark_kinds(self, user: User) -> list[str]:
        rows = self.rows("SELECT DISTINCT kind FROM marks WHERE user_key = $1", user.key)
        return sorted(kind for (kind,) in rows)

    def save_marks(self, user: User, kind: str, values: Mapping[str, str | None]) -> None:
        query = "DELETE FROM marks WHERE user_key = $1 AND kind = $2 AND name = ANY($3)"
        self.rows(query, user.key, kind, [*values])
        self.insert("marks", ((user.key, kind, n, v) for n, v in values.items() if v is not None))

    def api_keys(self, digest: str | None = None) -> list[ApiKey]:
        where, values = ("WHERE digest = $1", [digest]) if digest else ("", [])
        rows = self.rows(f"SELECT * FROM api_keys {where} ORDER BY id", *values)
        return [ApiKey._make([*row, bool(is_revoked)]) for *row, is_revoked in rows]

    def save_api_keys(self, keys: Sequence[ApiKey]) -> None:
        self.rows("DELETE FROM api_keys WHERE id = ANY($1)", [key.id for key in keys])
        self.insert("api_keys", keys)

    def move_keys_out_of_settings(self) -> None:
        """A step of the migration that made `api_keys`, to SQLite's format 4 or PostgreSQL's 2."""
        keys = []
        for name, value in self.rows("SELECT * FROM settings WHERE name LIKE 'api_key:%'"):
            revoked = ApiKey(int(name.removeprefix("api_key:")), None, "", name, is_revoked=True)
            keys.append(ApiKey(**json.loads(value)) if value else revoked)
        self.save_api_keys(keys)
        # Standing memory's bookmarks go too, since a copied store holds another store's.
        self.rows("DELETE FROM settings WHERE name LIKE 'api_key%' OR name LIKE 'standing:%'")

    def messages(
        self,
        user: User,
        within: Filter,
        limit: int,
        after: StoredMessage | None = None,
        *,
        backwards: bool = False,
    ) -> list[StoredMessage]:
        order = "instant DESC, key DESC" if backwards else "instant, key"
        found: list[StoredMessage] = []
        for where, values in self.ranges(user, within, after, backwards):
            query = f"SELECT {self.COLUMNS} FROM messages WHERE {where} ORDER BY {order}"
            rows = self.rows(f"{query} LIMIT ${len(values) + 1}", *values, limit - len(found))
            found += map(StoredMessage._make, rows)
            if len(found) == limit:
                break
        return found

    def messages_by_key(self, user: User, keys: Collection[int]) -> dict[int, StoredMessage]:
        query = f"SELECT {self.COLUMNS} FROM messages WHERE {self.BY_KEY}"
        rows = self.rows(query, user.key, [*keys]) if keys else []
        return {row[0]: StoredMessage._make(row) for row in rows}

    def sessions(self, user: User) -> list[Session]:
        found = [
            Session(name, count, *(time and datetime.fromisoformat(time) for time in ends))
            for name, count, *ends in self.session_rows(user)
        ]
        found.sort(key=lambda one: (one.name is not None, one.name))
        return sorted(found, key=lambda one: instant(one.first) if one.first else -inf)

    def speakers(self, user: User) -> list[str]:
        query = "SELECT DISTINCT speaker FROM passages WHERE user_key = $1 AND speaker IS NOT NULL"
        return sorted(speaker for (speaker,) in self.rows(query, user.key))

    def retime(self, user: User, times: Mapping[int, datetime]) -> None:
        for key, time in times.items():
            query = "UPDATE messages SET time = $3, instant = $4 WHERE user_key = $1 AND key = $2"
            self.rows(query, user.key, key, time.isoformat(), instant(time))
            query = "UPDATE passages SET instant = $2 WHERE user_key = $1 AND key BETWEEN $3 AND $4"
            self.rows(query, user.key, instant(time), *passage_range(key))
        self.drop_records(user, times, but=DISMISSAL)
        self.mark_changed(user, new_epoch=True)

    def relabel(
        self, user: User, message: StoredMessage, speaker: str | None, session: str | None
    ) -> None:
        query = "UPDATE messages SET speaker = $3, session = $4 WHERE user_key = $1 AND key = $2"
        self.rows(query, user.key, message.key, speaker, session)
        self.replace_text(user, message.key, message.text)

    def replace_metadata(self, user: User, metadata: Mapping[int, Mapping[str, object]]) -> None:
        query = "UPDATE messages SET metadata = $3 WHERE user_key = $1 AND key = $2"
        for key, fields in metadata.items():
            self.rows(query, user.key, key, json.dumps(fields))
        self.drop_answers(user)
        self.mark_changed(user, new_epoch=True)

    def replace_text(self, user: User, message: int, text: str) -> None:
        self.drop_derived(user, [message], but=DISMISSAL)
        query = "UPDATE messages SET text = $3 WHERE user_key = $1 AND key = $2"
        self.rows(query, user.key, message, text)
        self.index(user, self.messages_by_key(user, [message]).values())

    def drop_derived(self, user: User, messages: Collection[int], but: str = "") -> None:
        """Both `forget` and `correct` come through here, so every derived table belongs here."""
        self.unindex(user, messages)
        self.drop_records(user, messages, but)
        self.drop_answers(user)
        self.mark_changed(user, new_epoch=True)

    def drop_records(self, user: User, messages: Collection[int], but: str) -> None:
        """Delete the records that were drawn from these messages, but for those of one kind."""
        drawn = self.records_drawn_from(user, messages)
        self.delete_records(user, [key for key, kind in drawn.items() if kind != but])

    def index_all(self, user: User) -> None:
        """Index every message of a user who has no passages."""
        keys = self.message_keys(user, Filter())
        for start in range(0, len(keys), _BATCH):
            messages = self.messages_by_key(user, keys[start : start + _BATCH])
            self.index(user, sorted(messages.values()))

    def note_reindexed(self) -> None:
        self.rows("DELETE FROM settings WHERE name = $1", ALL_KEYED)
        self.save_setting("index", index_version())

    def passage_features(self, user: User, after: int, limit: int) -> list[PassageFeatures]:
        query = """SELECT key, session, speaker, instant, tokens, traits FROM passages
                   WHERE user_key = $1 AND key > $2 ORDER BY key LIMIT $3"""
        return self.rows(query, user.key, after, limit)

    def last_passage(self, user: User) -> int | None:
        query = "SELECT key FROM passages WHERE user_key = $1 ORDER BY key DESC LIMIT 1"
        key: int | None = self.value(query, user.key)
        return key

    def vectors(self, user: User, after: int, limit: int) -> list[tuple[int, bytes]]:
        query = f"""SELECT passage, vector FROM {self.VECTORS}
                    WHERE user_key = $1 AND passage > $2 ORDER BY passage LIMIT $3"""
        return self.rows(query, user.key, after, limit)

    def unembedded(self, user: User, passages: Sequence[int]) -> list[int]:
        query = f"SELECT passage FROM {self.VECTORS} WHERE user_key = $1 AND passage = ANY($2)"
        embedded = {key for (key,) in self.rows(query, user.key, [*passages])}
        return [key for key in passages if key not in embedded]

    def token_keys(self, user: User, passages: Collection[int]) -> dict[int, bytes]:
        query = f"""SELECT passage, keys FROM {self.TOKEN_KEYS}
                    WHERE user_key = $1 AND passage = ANY($2)"""
        return dict(self.rows(query, user.key, [*passages]))

    def without_token_keys(self, user: User) -> list[int]:
        query = f"""SELECT passage FROM {self.VECTORS} WHERE user_key = $1
                    EXCEPT SELECT passage FROM {self.TOKEN_KEYS} WHERE user_key = $1"""
        return sorted(key for (key,) in self.rows(query, user.key))

    def has_records(self, user: User, kind: str) -> bool:
        query = "SELECT 1 FROM records WHERE user_key = $1 AND kind = $2 LIMIT 1"
        return bool(self.rows(query, user.key, kind))

    def record_counts(self, user: User) -> dict[str, tuple[int, int]]:
        query = "SELECT kind, count(*), max(key) FROM records WHERE user_key = $1 GROUP BY kind"
        return {kind: (count, key) for kind, count, key in self.rows(query, user.key)}

    def strengths(self, user: User, messages: Collection[int] | None) -> dict[int, Strength]:
        among, values = ("", []) if messages is None else ("AND message = ANY($2)", [[*messages]])
        query = f"SELECT message, recalls, recalled, pinned FROM {self.STRENGTHS}"
        rows = self.rows(f"{query} WHERE user_key = $1 {among}", user.key, *values)
        return {key: Strength(recalls, at, bool(pinned)) for key, recalls, at, pinned in rows}

    def answer(self, user: User, stamp: str, digest: str) -> str | None:
        query = "SELECT answer FROM answers WHERE user_key = $1 AND stamp = $2 AND digest = $3"
        answer: str | None = self.value(query, user.key, stamp, digest)
        return answer

    def drop_answers(self, user: User) -> None:
        self.rows("DELETE FROM answers WHERE user_key = $1", user.key)
