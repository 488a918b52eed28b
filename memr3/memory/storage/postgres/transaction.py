"""The queries that only PostgreSQL has, but for those of the word index."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from math import inf
from uuid import UUID

from memr3.core.filters import Filter
from memr3.core.messages import Message
from memr3.memory.storage.postgres.link import digest_of, listed
from memr3.memory.storage.postgres.pool import Connections
from memr3.memory.storage.postgres.postings import WordIndex, spaced
from memr3.memory.storage.protocol import (
    PART_BITS,
    PART_MASK,
    ApiKey,
    NewRecord,
    SourceMessage,
    StoredMessage,
    StoredPassage,
    StoredRecord,
    Strength,
    User,
    busy,
)
from memr3.memory.storage.sql import Clause, Row, SqlTransaction
from memr3.ranking.passages import passages_of

_SESSION = "coalesce(hashtextextended(session, 0), 0)"  # as `messages_by_session` has it
# Of the message whose key is `m.key`.
_ITS_PASSAGES = f"""FROM passages p WHERE p.user_key = $1 AND p.key
                    BETWEEN m.key << {PART_BITS} AND (m.key << {PART_BITS}) + {PART_MASK}"""
# OFFSET keeps it a look-up for each passage, which a join that trusts no statistics may not be.
_NO_VECTOR = """NOT EXISTS (SELECT FROM vectors v
                WHERE v.user_key = p.user_key AND v.passage = p.key OFFSET 0)"""
_NEW_USER = """INSERT INTO users (digest, name) SELECT %s, %s
               WHERE NOT EXISTS (SELECT FROM users WHERE digest = %s) ON CONFLICT DO NOTHING"""


class PostgresTransaction(WordIndex):
    """A writer locks its user's row."""

    # A failover starts another server, and a restore makes the database or its tables anew.
    ORIGIN = """concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
                          pg_relation_filepath('users'))"""
    COLUMNS = "key, id, text, speaker, time, nullif(instant, '-Infinity'), session, metadata"
    BY_KEY = "user_key = $1 AND key = ANY($2)"
    TESTS: Mapping[str, str] = {
        **SqlTransaction.TESTS,
        "user": "user_key = {0} AND instant < 'Infinity'",  # the condition of the indexes by time
        "session": _SESSION + " = hashtextextended({0}, 0) AND session = {0}",
        "sessionless": _SESSION + " = 0 AND session IS NULL",
        "until": "instant <= {0} AND instant > '-Infinity'",
    }
    _USER = f"SELECT key, revision, epoch, {ORIGIN} FROM users WHERE digest = %s"

    def __init__(self, pool: Connections, wait: float, *, writes: bool) -> None:
        super().__init__(pool, wait, writes=writes)
        self._settings_read: dict[str, str | None] = {}

    def setting(self, name: str) -> str | None:
        self._settings_read[name] = value = super().setting(name)
        return value

    def save_setting(self, name: str, value: str) -> None:
        """Writers run side by side, so it fails if the setting changed since this one read it."""
        if not self.rows(
            """INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2
               WHERE $3 OR settings.value IN ($2, $4) RETURNING 1""",
            *(name, value, name not in self._settings_read, self._settings_read.pop(name, None)),
        ):
            raise busy(self.address.name)

    def mark_for_erasure(self, *, later: bool = False) -> None:
        """The server knows its own dead rows."""

    def user(self, name: str) -> User | None:
        query = f"{self._USER} FOR UPDATE" if self.writes else self._USER
        rows = self.script(query, digest_of(name))
        return User(rows[0][0], name, *rows[0][1:]) if rows else None

    def ensure_user(self, name: str) -> User:
        script, digest = f"{_NEW_USER}; {self._USER} FOR UPDATE", digest_of(name)
        while not (rows := self.script(script, digest, name, digest, digest)):
            pass  # the user was forgotten while this waited for the lock
        return User(rows[0][0], name, *rows[0][1:])

    def lock_all_users(self) -> None:
        """Make all writers wait, those of new users too. Readers go on."""
        self.rows("LOCK TABLE users IN EXCLUSIVE MODE")

    def api_keys(self, digest: str | None = None) -> list[ApiKey]:
        if self.writes:
            self.take_turn("keys")
        return super().api_keys(digest)

    def ranges(
        self, user: User, within: Filter, after: StoredMessage | None, backwards: bool
    ) -> list[Clause]:
        where, values = self.clause(user, within)
        if after:
            values += [_sortable(after.instant), after.key]
            sign = "<" if backwards else ">"
            where += f" AND (instant, key) {sign} (${len(values) - 1}, ${len(values)})"
        return [(where, values)]

    def message_keys(self, user: User, within: Filter) -> list[int]:
        where, values = self.clause(user, within)
        return sorted(self.value(f"SELECT ARRAY(SELECT key FROM messages WHERE {where})", *values))

    def keys_by_id(self, user: User, ids: Collection[str]) -> dict[str, int]:
        if not (named := {digest_of(id_): id_ for id_ in ids}):
            return {}
        query = "SELECT digest, message FROM ids WHERE user_key = $1 AND digest = ANY($2)"
        return {named[digest.hex]: key for digest, key in self.rows(query, user.key, listed(named))}

    def passages(self, user: User, keys: Sequence[int]) -> list[StoredPassage]:
        query = f"""SELECT {self.COLUMNS}, ARRAY(SELECT ARRAY[p.key, start, stop] {_ITS_PASSAGES})
                    FROM messages m WHERE {self.BY_KEY}"""
        found = {}
        for *row, spans in self.rows(query, user.key, [*{key >> PART_BITS for key in keys}]):
            message = StoredMessage._make(row)
            found.update({key: (message, start, stop) for key, start, stop in spans})
        wanted = ((key, *found[key]) for key in keys if key in found)
        return [StoredPassage(key, one.text[start:stop], one) for key, one, start, stop in wanted]

    def session_rows(self, user: User) -> list[Row]:
        end = "(array_agg(time ORDER BY instant {}, key) FILTER (WHERE time IS NOT NULL))[1]"
        query = f"""SELECT session, count(*), {end.format("ASC")}, {end.format("DESC")}
                    FROM messages WHERE user_key = $1 GROUP BY session"""
        return self.rows(query, user.key)

    def add_messages(self, user: User, messages: Sequence[Message]) -> None:
        stored = list(map(StoredMessage.of, self._new_keys(len(messages)), messages))
        rows = (
            (user.key, key, _sortable(at), id_, text, speaker, time, session, metadata)
            for key, id_, text, speaker, time, at, session, metadata in stored
        )
        self.insert("messages", rows)
        ids = ((user.key, UUID(digest_of(message.id)), message.key) for message in stored)
        self.insert("ids", ids)
        self.index(user, stored)

    def delete_messages(self, user: User, keys: Collection[int]) -> None:
        self.drop_derived(user, keys)
        self._delete_strengths(user, keys)
        ids = self.rows(f"DELETE FROM messages WHERE {self.BY_KEY} RETURNING id", user.key, [*keys])
        query = "DELETE FROM ids WHERE user_key = $1 AND digest = ANY($2)"
        self.rows(query, user.key, listed(digest_of(id_) for (id_,) in ids))

    def index(self, user: User, messages: Iterable[StoredMessage]) -> None:
        rows: list[Row] = [
            (user.key, key + part, m.instant, *figures, m.session, m.speaker, spaced(terms))
            for m, key in ((m, m.key << PART_BITS) for m in messages)
            for part, *figures, terms in passages_of(m.text)
        ]
        self.insert("passages", rows)
        [(through, unposted)] = self.rows(
            """UPDATE users SET revision = revision + 1, unembedded = unembedded + $2,
               unposted = unposted + $2 WHERE key = $1 RETURNING posted_through, unposted""",
            *(user.key, len(rows)),
        )
        if earlier := [(key, row[-1]) for row in rows if (key := row[1]) <= through]:
            self.post(user, earlier)
        self.note_unposted(user, unposted)

    def unindex(self, user: User, messages: Collection[int]) -> None:
        query = f"""DELETE FROM passages WHERE user_key = $1 AND key = ANY(ARRAY(
                        SELECT unnest(ARRAY(SELECT p.key {_ITS_PASSAGES}))
                        FROM unnest($2::int8[]) m(key)))
                    RETURNING key, terms"""
        if passages := dict(self.rows(query, user.key, [*messages])):
            self.unpost(user, passages)
            theirs = "WHERE user_key = $1 AND passage = ANY($2)"
            query = f"""WITH keys AS (DELETE FROM token_keys {theirs}),
                        claimed AS (DELETE FROM claims {theirs}),
                        embedded AS (DELETE FROM vectors {theirs} RETURNING 1)
                        UPDATE users SET unembedded = unembedded - $3
                            + (SELECT count(*) FROM embedded) WHERE key = $1"""
            self.rows(query, user.key, [*passages], len(passages))

    def reindex(self) -> None:
        """Make every user's passages and postings afresh. Vectors that still fit stay."""
        self.lock_all_users()
        for user in self.users():
            spans = "SELECT key, start, stop FROM passages WHERE user_key = $1"
            before = set(self.rows(spans, user.key))
            for table in ("passages", "postings", "answers"):
                self.rows(f"DELETE FROM {table} WHERE user_key = $1", user.key)
            self.rows("UPDATE users SET posted_through = 0, unposted = 0 WHERE key = $1", user.key)
            self.index_all(user)
            same = [key for key, _, _ in before.intersection(self.rows(spans, user.key))]
            for table in ("vectors", "token_keys"):
                query = f"DELETE FROM {table} WHERE user_key = $1 AND passage <> ALL($2)"
                self.rows(query, user.key, same)
        self._recount()
        self.note_reindexed()

    def claim(self, user: User, passages: Sequence[int]) -> list[int]:
        rows = self.rows(
            f"""INSERT INTO claims SELECT user_key, key FROM passages p WHERE user_key = $1
                AND key = ANY($2) AND {_NO_VECTOR} ON CONFLICT DO NOTHING RETURNING passage""",
            *(user.key, [*passages]),
        )
        free = {key for (key,) in rows}
        return [key for key in passages if key in free]

    def add_vectors(self, user: User, vectors: Mapping[int, bytes]) -> None:
        self.rows(
            """WITH new AS (INSERT INTO vectors SELECT $1, * FROM unnest($2::int8[], $3::bytea[])
                            ON CONFLICT DO NOTHING RETURNING 1),
               done AS (DELETE FROM claims WHERE user_key = $1 AND passage = ANY($2))
               UPDATE users SET revision = revision + 1,
               unembedded = unembedded - (SELECT count(*) FROM new) WHERE key = $1""",
            *(user.key, [*vectors], list(vectors.values())),
        )

    def add_token_keys(self, user: User, keys: Mapping[int, bytes]) -> None:
        self.rows(
            """WITH new AS (INSERT INTO token_keys SELECT $1, * FROM unnest($2::int8[], $3::bytea[])
                            ON CONFLICT DO NOTHING)
               UPDATE users SET revision = revision + 1 WHERE key = $1""",
            *(user.key, [*keys], list(keys.values())),
        )

    def drop_vectors(self) -> None:
        self.lock_all_users()
        self.script("DELETE FROM vectors; DELETE FROM token_keys")
        self._recount()

    def backlog(self) -> dict[str, list[int]]:
        rows = self.rows(
            f"""SELECT name, ARRAY(SELECT key FROM passages p WHERE user_key = u.key
                                   AND {_NO_VECTOR} ORDER BY key)
                FROM users u WHERE unembedded > 0 ORDER BY key"""
        )
        return dict(rows)

    def records(self, user: User, kind: str, after: int = 0) -> list[StoredRecord]:
        rows = self.rows(
            """SELECT key, body, sources FROM records
               WHERE user_key = $1 AND kind = $2 AND key > $3 ORDER BY key""",
            *(user.key, kind, after),
        )
        found = {}
        if wanted := {key for _, _, sources in rows for key in sources}:
            query = "SELECT key, id, session FROM messages WHERE user_key = $1 AND key = ANY($2)"
            found = {row[0]: SourceMessage(*row) for row in self.rows(query, user.key, [*wanted])}
        return [
            StoredRecord(key, body, [found[source] for source in sources if source in found])
            for key, body, sources in rows
        ]

    def records_drawn_from(self, user: User, messages: Collection[int]) -> dict[int, str]:
        rows = self.rows(
            """SELECT key, kind FROM records WHERE user_key = $1
               AND sources[1] <= $4 AND sources[cardinality(sources)] >= $3
               AND EXISTS (SELECT FROM unnest(sources) source WHERE source = ANY($2))""",
            *(user.key, [*messages], min(messages, default=0), max(messages, default=0)),
        )
        return dict(rows)

    def add_records(self, user: User, records: Sequence[NewRecord]) -> None:
        keyed = zip(self._new_keys(len(records)), records, strict=True)
        rows = ((user.key, key, kind, body, sorted({*its})) for key, (kind, body, its) in keyed)
        self.insert("records", rows)
        self.mark_changed(user)

    def delete_records(self, user: User, keys: Collection[int]) -> None:
        query = "DELETE FROM records WHERE user_key = $1 AND key + 0 = ANY($2::int8[])"
        self.rows(query, user.key, [*keys])
        self.mark_changed(user)

    def save_strengths(self, user: User, strengths: Mapping[int, Strength]) -> None:
        self._delete_strengths(user, strengths)
        rows = ((user.key, key, *strength) for key, strength in strengths.items())
        self.insert("strengths", rows)

    def save_answer(self, user: User, stamp: str, digest: str, answer: str, most: int) -> None:
        self.rows(
            """DELETE FROM answers WHERE user_key = $1 AND key <> ALL(ARRAY(
                   SELECT key FROM answers WHERE user_key = $1 AND stamp = $2 AND digest <> $3
                   ORDER BY key DESC LIMIT $4))""",
            *(user.key, stamp, digest, most - 1),
        )
        query = "INSERT INTO answers VALUES ($1, nextval('keys'), $2, $3, $4)"
        self.rows(query, user.key, digest, stamp, answer)

    def _delete_strengths(self, user: User, messages: Collection[int]) -> None:
        query = "DELETE FROM strengths WHERE user_key = $1 AND message = ANY($2)"
        self.rows(query, user.key, [*messages])

    def _new_keys(self, count: int) -> list[int]:
        query = "SELECT nextval('keys') FROM generate_series(1, $1::int8)"
        return [key for (key,) in self.rows(query, count)]

    def _recount(self) -> None:
        """Count every user's backlog again, after a change to all passages or vectors."""
        self.rows("DELETE FROM claims")
        self.rows(
            f"""UPDATE users u SET revision = revision + 1, epoch = epoch + 1,
                unembedded = (SELECT count(*) FROM passages p
                              WHERE user_key = u.key AND {_NO_VECTOR})"""
        )


def _sortable(at: float | None) -> float:
    return -inf if at is None else at
