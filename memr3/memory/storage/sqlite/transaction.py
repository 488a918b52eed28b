"""The queries that only SQLite has."""

import json
import re
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from math import inf, nextafter

import numpy as np

from memr3.core.filters import Filter
from memr3.core.messages import Message
from memr3.memory.storage.protocol import (
    PART_BITS,
    Keys,
    NewRecord,
    SourceMessage,
    StoredMessage,
    StoredPassage,
    StoredRecord,
    Strength,
    User,
    passage_range,
)
from memr3.memory.storage.sql import Clause, Row, SqlTransaction
from memr3.memory.storage.sqlite.pool import SqliteConnection
from memr3.ranking.passages import passages_of

# A setting that is saved with each deletion, and stays until the text has left the file's bytes.
ERASURE = "unscrubbed"
LATER = "later "  # in front of its value while no deletion asks for erasure at once
# A setting that is there if each page that was ever freed has been overwritten. Its value tells how
# the file was last rewritten.
ZEROED, WHOLE = "zeroed", "whole"

_MOST_PARAMETERS = 2000
# FTS5 gathers this much in RAM before it writes a segment, so that an import merges far fewer.
_HASH_BYTES, _MANY_PASSAGES = 16 << 20, 500
_HASH_SIZE = "SELECT v FROM words_config WHERE k = 'hashsize'"
_OF_PASSAGES = """(SELECT user, key AS passage, {column} FROM passages
                   CROSS JOIN {table} ON {table}.passage = key)"""
_EMBEDDED = "embedded_through"  # a message key: all up to it have vectors, so none is scanned
_UNEMBEDDED = f"""
    SELECT p.user, p.key FROM messages m CROSS JOIN passages p ON p.user = m.user
        AND p.key >= m.key << {PART_BITS} AND p.key < (m.key + 1) << {PART_BITS}
    WHERE m.key > ? AND p.key NOT IN (SELECT passage FROM vectors) ORDER BY m.key"""


class SqliteTransaction(SqlTransaction):
    ORIGIN = "''"
    COLUMNS = ", ".join(StoredMessage._fields)
    BY_KEY = "+user = $1 AND key = ANY($2)"  # the plus keeps it from scanning the user's index
    VECTORS = _OF_PASSAGES.format(column="vector", table="vectors")
    TOKEN_KEYS = _OF_PASSAGES.format(column="keys", table="token_keys")
    STRENGTHS = "(SELECT user, s.* FROM strengths s CROSS JOIN messages ON key = message)"

    def __init__(self, db: SqliteConnection) -> None:
        self.db = db

    def rows(self, query: str, *values: object) -> list[Row]:
        named = {
            str(n): json.dumps(v) if isinstance(v, list) else v for n, v in enumerate(values, 1)
        }
        return self.db.execute(_translated(query), named).fetchall()

    def insert(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        if rows := list(rows):
            marks = ", ".join("?" * len(rows[0]))
            self.db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)

    def rollback(self) -> None:
        self.db.rollback()

    def save_setting(self, name: str, value: str) -> None:
        self.db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))

    def mark_for_erasure(self, *, later: bool = False) -> None:
        is_due = not later or not (self.setting(ERASURE) or LATER).startswith(LATER)
        self.save_setting(ERASURE, ("" if is_due else LATER) + uuid.uuid4().hex)

    def require_vacuum(self) -> None:
        """Make the next erasure rewrite the whole file."""
        self.rows("DELETE FROM settings WHERE name = $1", ZEROED)

    def drop_user_if_empty(self, user: User) -> None:
        super().drop_user_if_empty(user)
        if self.user(user.name) is None:
            self.require_vacuum()  # so that no stray vector stays

    def user(self, name: str) -> User | None:
        query = "SELECT key, name, revision, epoch FROM users WHERE name = ?"
        return User(*row) if (row := self.db.execute(query, (name,)).fetchone()) else None

    def ensure_user(self, name: str) -> User:
        if user := self.user(name):
            return user
        key = self.db.execute("INSERT INTO users (name) VALUES (?)", (name,)).lastrowid
        return User(key or 0, name, 0, 0)

    def mark_all_changed(self) -> None:
        self.db.execute("UPDATE users SET revision = revision + 1, epoch = epoch + 1")

    def ranges(
        self, user: User, within: Filter, after: StoredMessage | None, backwards: bool
    ) -> Iterator[Clause]:
        """A missing time is NULL, which no comparison takes, so it may need three clauses."""
        if after is None:
            yield self.clause(user, within)
            return
        since = -inf if within.since is None else within.since
        until = inf if within.until is None else within.until
        at, is_timed = after.instant, (since, until) != (-inf, inf)
        any_time, values = self.clause(user, replace(within, since=None, until=None))
        if not is_timed if at is None else since <= at <= until:
            sign, n = "<" if backwards else ">", len(values)
            ties = f"instant IS ${n + 1} AND key {sign} ${n + 2}"
            yield f"{any_time} AND {ties}", [*values, at, after.key]
        if not backwards:
            later = since if at is None else max(since, nextafter(at, inf))
            yield self.clause(user, replace(within, since=later))
        elif at is not None:
            yield self.clause(user, replace(within, until=min(until, nextafter(at, -inf))))
            if not is_timed:
                yield f"{any_time} AND instant IS NULL", values

    def message_keys(self, user: User, within: Filter) -> list[int]:
        where, values = self.clause(user, within)
        keys = self._keys(f"SELECT group_concat(key) FROM messages WHERE {where}", *values)
        return sorted(keys.tolist())

    def keys_by_id(self, user: User, ids: Collection[str]) -> dict[str, int]:
        """`json_each` would cut an id at a NUL, so these go as parameters."""
        wanted = list(ids)
        found: dict[str, int] = {}
        for start in range(0, len(wanted), _MOST_PARAMETERS):
            some = wanted[start : start + _MOST_PARAMETERS]
            marks = ",".join("?" * len(some))
            query = f"SELECT id, key FROM messages WHERE user = ? AND id IN ({marks})"
            found.update(self.db.execute(query, (user.key, *some)))
        return found

    def passages(self, user: User, keys: Sequence[int]) -> list[StoredPassage]:
        query = """SELECT json_group_array(json_array(key, start, stop)) FROM passages
                   WHERE user = $1 AND key = ANY($2)"""
        messages = self.messages_by_key(user, {key >> PART_BITS for key in keys})
        found = {
            key: StoredPassage(key, message.text[start:stop], message)
            for key, start, stop in json.loads(self.value(query, user.key, [*keys]))
            if (message := messages.get(key >> PART_BITS))
        }
        return [found[key] for key in keys if key in found]

    def session_rows(self, user: User) -> list[Row]:
        # SQLite takes `time` from the row that has the min or the max.
        query = """SELECT session, count(*), time, {}(instant) FROM messages
                   WHERE user = $1 GROUP BY session"""
        lasts = {name: time for name, _, time, _ in self.rows(query.format("max"), user.key)}
        return [(*row[:3], lasts[row[0]]) for row in self.rows(query.format("min"), user.key)]

    def add_messages(self, user: User, messages: Sequence[Message]) -> None:
        last = self.value("SELECT seq FROM sqlite_sequence WHERE name = 'messages'") or 0
        stored = [StoredMessage.of(key, one) for key, one in enumerate(messages, last + 1)]
        rows = (
            (key, user.key, id_, session, speaker, time, at, text, metadata)
            for key, id_, text, speaker, time, at, session, metadata in stored
        )
        self.insert("messages", rows)
        self.index(user, stored)
        self.mark_changed(user)

    def replace_text(self, user: User, message: int, text: str) -> None:
        super().replace_text(user, message, text)
        self.note_embedded(min(self.embedded_through(), message - 1))

    def delete_messages(self, user: User, keys: Collection[int]) -> None:
        self.drop_derived(user, keys)
        self.db.executemany("DELETE FROM strengths WHERE message = ?", zip(keys))
        self.db.executemany("DELETE FROM messages WHERE key = ?", zip(keys))

    def index(self, user: User, messages: Iterable[StoredMessage]) -> None:
        passages, words, prefix = [], [], f" {_prefix(user)}"
        for message, _, text, speaker, _, at, session, _ in messages:
            for part, start, stop, tokens, traits, terms in passages_of(text):
                key = message << PART_BITS | part
                passages.append((user.key, key, start, stop, session, speaker, at, tokens, traits))
                words.append((key, prefix + prefix.join(terms) if terms else ""))
        self.insert("passages", passages)
        if len(words) > _MANY_PASSAGES and not self.rows(_HASH_SIZE):
            self.rows("INSERT INTO words (words, rank) VALUES ('hashsize', $1)", _HASH_BYTES)
        self.db.executemany("INSERT INTO words (rowid, terms) VALUES (?, ?)", words)

    def unindex(self, user: User, messages: Collection[int]) -> None:
        db, spans = self.db, [passage_range(key) for key in messages]
        query = "SELECT key FROM passages WHERE user = ? AND key BETWEEN ? AND ?"
        keys = [key for span in spans for (key,) in db.execute(query, (user.key, *span))]
        db.executemany("DELETE FROM words WHERE rowid = ?", zip(keys))
        db.executemany("DELETE FROM vectors WHERE passage BETWEEN ? AND ?", spans)
        db.executemany("DELETE FROM token_keys WHERE passage BETWEEN ? AND ?", spans)
        query = "DELETE FROM passages WHERE user = ? AND key = ?"
        db.executemany(query, ((user.key, key) for key in keys))

    def postings(self, user: User, terms: Collection[str]) -> dict[str, Keys]:
        query = "SELECT group_concat(doc) FROM postings WHERE term = $1"
        return {term: self._keys(query, _prefix(user) + term) for term in terms}

    def latest_holders(self, user: User, terms: Collection[str], most: int) -> dict[str, Keys]:
        return {term: self._matches(user, [term], "DESC", most) for term in terms}

    def terms(self, user: User, passages: Collection[int]) -> dict[int, list[str]]:
        query = """SELECT key, terms FROM passages CROSS JOIN words ON words.rowid = key
                   WHERE user = $1 AND key = ANY($2)"""
        rows, skip = self.rows(query, user.key, [*passages]), len(_prefix(user))
        return {key: [term[skip:] for term in terms.split()] for key, terms in rows}

    def vocabulary(self, user: User) -> list[str]:
        query = """SELECT group_concat(substr(term, $1), ' ') FROM vocabulary
                   WHERE term BETWEEN $2 AND $3"""
        found = self.value(query, len(_prefix(user)) + 1, _prefix(user), f"{user.key}y")
        return str(found).split(" ") if found else []

    def phrase(self, user: User, terms: Sequence[str], limit: int | None = None) -> Keys:
        return self._matches(user, terms, "ASC", limit or -1)

    def _matches(self, user: User, terms: Sequence[str], order: str, limit: int) -> Keys:
        phrase = " ".join(_prefix(user) + term for term in terms).replace('"', '""')
        query = f"""SELECT group_concat(rowid) FROM (SELECT rowid FROM words
                    WHERE words MATCH $1 ORDER BY rowid {order} LIMIT $2)"""
        return np.sort(self._keys(query, f'"{phrase}"', limit))

    def claim(self, user: User, passages: Sequence[int]) -> list[int]:
        """All of them: on one machine, one worker already uses every core."""
        return list(passages)

    def add_vectors(
        self, user: User, vectors: Mapping[int, bytes], token_keys: Mapping[int, bytes]
    ) -> None:
        self.db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", vectors.items())
        self.db.executemany("INSERT OR IGNORE INTO token_keys VALUES (?, ?)", token_keys.items())
        self.mark_changed(user)
        self.note_embedded(self.embedded_through())

    def drop_vectors(self) -> None:
        self.db.execute("DELETE FROM vectors")
        self.db.execute("DELETE FROM token_keys")
        self.note_embedded(0)
        self.mark_all_changed()

    def backlog(self) -> dict[str, list[int]]:
        keys: dict[int, list[int]] = {}
        for user, key in self.db.execute(_UNEMBEDDED, (self.embedded_through(),)):
            keys.setdefault(user, []).append(key)
        users = self.rows("SELECT name, key FROM users WHERE key = ANY($1)", [*keys])
        return {name: keys[user] for name, user in users}

    def embedded_through(self) -> int:
        return int(self.setting(_EMBEDDED) or 0)

    def note_embedded(self, through: int) -> None:
        """Record how far messages have vectors, given that those up to `through` do."""
        gap = self.db.execute(f"{_UNEMBEDDED} LIMIT 1", (through,)).fetchone()
        last = self.value("SELECT max(key) FROM messages")
        self.save_setting(_EMBEDDED, str((gap[1] >> PART_BITS) - 1 if gap else last or 0))

    def records(self, user: User, kind: str, after: int = 0) -> list[StoredRecord]:
        where, values = "r.user = ? AND r.kind = ? AND r.key > ?", (user.key, kind, after)
        rows = self.db.execute(f"SELECT key, body FROM records r WHERE {where}", values)
        found = {key: StoredRecord(key, body, []) for key, body in sorted(rows)}
        for key, *source in self.db.execute(
            f"""SELECT r.key, m.key, m.id, m.session FROM records r
                CROSS JOIN sources s ON s.record = r.key CROSS JOIN messages m ON m.key = s.message
                WHERE {where} ORDER BY r.key, s.message""",
            values,
        ):
            found[key].sources.append(SourceMessage(*source))
        return list(found.values())

    def records_drawn_from(self, user: User, messages: Collection[int]) -> dict[int, str]:
        query = """SELECT key, kind FROM sources CROSS JOIN records ON key = record
                   WHERE user = $1 AND message = ANY($2)"""
        return dict(self.rows(query, user.key, [*messages]))

    def add_records(self, user: User, records: Sequence[NewRecord]) -> None:
        for kind, body, sources in records:
            query = "INSERT INTO records (user, kind, body) VALUES (?, ?, ?)"
            key = self.db.execute(query, (user.key, kind, body)).lastrowid
            self.insert("sources", ((key, source) for source in {*sources}))
        self.mark_changed(user)

    def delete_records(self, user: User, keys: Collection[int]) -> None:
        for key in keys:
            query = "DELETE FROM records WHERE key = ? AND user = ?"
            if self.db.execute(query, (key, user.key)).rowcount:
                self.db.execute("DELETE FROM sources WHERE record = ?", (key,))
        self.mark_changed(user)

    def save_strengths(self, user: User, strengths: Mapping[int, Strength]) -> None:
        rows = ((key, *strength) for key, strength in strengths.items())
        self.db.executemany("INSERT OR REPLACE INTO strengths VALUES (?, ?, ?, ?)", rows)

    def save_answer(self, user: User, stamp: str, digest: str, answer: str, most: int) -> None:
        query = """DELETE FROM answers WHERE user = $1 AND rowid NOT IN (
                       SELECT rowid FROM answers WHERE user = $1 AND stamp = $2 AND digest <> $3
                       ORDER BY rowid DESC LIMIT $4)"""
        self.rows(query, user.key, stamp, digest, most - 1)
        self.insert("answers", [(user.key, stamp, digest, answer)])

    def _keys(self, query: str, *values: object) -> Keys:
        """Read a `group_concat` of keys, which is far quicker than a row for each."""
        return np.fromstring(self.value(query, *values) or "", np.int64, sep=",")


@cache
def _translated(query: str) -> str:
    """Return a query in SQLite's words, with a JSON array for each list."""
    query = re.sub(r"= ANY\((\$\d+)\)", r"IN (SELECT value FROM json_each(\1))", query)
    return query.replace("user_key", "user").replace(' COLLATE "C"', "")


def _prefix(user: User) -> str:
    return f"{user.key}x"
