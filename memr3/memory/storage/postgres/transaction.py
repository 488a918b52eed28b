"""The queries that only PostgreSQL has, but for those of the word index."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from math import inf
from uuid import UUID

from memr3.core.filters import Filter
from memr3.core.messages import Message
from memr3.memory.storage.postgres.link import digest_of, listed
from memr3.memory.storage.postgres.pool import Connections, as_json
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
_NEW_USER = "INSERT INTO users (digest, name) VALUES (%s, %s) ON CONFLICT DO NOTHING"
_COUNT_PASSAGES = """UPDATE users SET revision = revision + 1, unembedded = unembedded + $2,
                     unposted = unposted + $2 WHERE key = $1 RETURNING posted_through, unposted"""
# $3 is the number of messages. Each line of $4 and $5 names its message by its place, from 1.
_ADD = f"""
    WITH drawn AS (SELECT ARRAY(SELECT nextval('keys') FROM generate_series(1, $3::int8)) keys),
    m AS (SELECT (SELECT keys FROM drawn)[place] AS key, * FROM json_to_recordset($4) AS _(
        place int, digest uuid, instant float8, id text, text text, speaker text, time text,
        session text, metadata text)),
    messages AS (INSERT INTO messages SELECT $1, key, coalesce(instant, '-Infinity'),
        id, text, speaker, time, session, metadata FROM m),
    ids AS (INSERT INTO ids SELECT $1, digest, key FROM m),
    passages AS (INSERT INTO passages
        SELECT $1, ((SELECT keys FROM drawn)[place] << {PART_BITS}) + part,
            instant, start, stop, tokens, traits, session, speaker, terms
        FROM json_to_recordset($5) AS _(place int, part int, instant float8, start int, stop int,
            tokens int, traits int, session text, speaker text, terms text))
    {_COUNT_PASSAGES}"""
_FEW, _FEW_CHARACTERS = 20, 1_000_000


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
    USER = f"""SELECT key, revision, epoch, {ORIGIN}, ARRAY(SELECT ARRAY[name, value] FROM settings)
               FROM users WHERE digest = %s"""

    def __init__(self, pool: Connections, wait: float, *, writes: bool) -> None:
        super().__init__(pool, wait, writes=writes)
        self._settings: dict[str, str] | None = None  # as they came with the latest user
        self._settings_read: dict[str, str | None] = {}

    def setting(self, name: str) -> str | None:
        value = super().setting(name) if self._settings is None else self._settings.get(name)
        self._settings_read[name] = value
        return value

    def save_setting(self, name: str, value: str) -> None:
        """Writers run side by side, so it fails if the setting changed since this one read it."""
        self._settings = None
        if not self.rows(
            """INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2
               WHERE $3 OR settings.value IN ($2, $4) RETURNING 1""",
            *(name, value, name not in self._settings_read, self._settings_read.pop(name, None)),
        ):
            raise busy(self.address.name)

    def mark_for_erasure(self, *, later: bool = False) -> None:
        """The server knows its own dead rows."""

    def user(self, name: str) -> User | None:
        rows = self.script(f"{self.USER} FOR UPDATE" if self.writes else self.USER, digest_of(name))
        return self.as_user(name, rows[0]) if rows else None

    def as_user(self, name: str, row: Row) -> User:
        """Take in a row of `USER`."""
        key, revision, epoch, origin, settings = row
        self._settings = dict(settings)
        return User(key, name, revision, epoch, origin)

    def ensure_user(self, name: str) -> User:
        while not (user := self.user(name)):  # again if the user was forgotten meanwhile
            self.script(_NEW_USER, digest_of(name), name)
        return user

    def lock_all_users(self) -> None:
        """Make all writers wait, those of new users too. Readers go on."""
        self.rows("LOCK TABLE users IN EXCLUSIVE MODE")
        self._settings = None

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
        """A chat turn is quickest as one statement, and an import by COPY."""
        if len(messages) <= _FEW and sum(len(one.text) for one in messages) <= _FEW_CHARACTERS:
            self._add_few(user, [StoredMessage.of(n, one) for n, one in enumerate(messages, 1)])
            return
        stored = list(map(StoredMessage.of, self._new_keys(len(messages)), messages))
        rows = (
            (user.key, key, _sortable(at), id_, text, speaker, time, session, metadata)
            for key, id_, text, speaker, time, at, session, metadata in stored
        )
        self.insert("messages", rows)
        ids = ((user.key, UUID(digest_of(message.id)), message.key) for message in stored)
        self.insert("ids", ids)
        self.index(user, stored)

    def _add_few(self, user: User, messages: Sequence[StoredMessage]) -> None:
        """One statement draws the keys and fills three tables. Until then, a key is a place."""
        rows, passages = [], []
        for place, id_, text, speaker, time, at, session, metadata in messages:
            shared = {"place": place, "instant": at, "speaker": speaker, "session": session}
            own = {"id": id_, "text": text, "time": time, "metadata": metadata}
            rows.append({"digest": digest_of(id_), **shared, **own})
            for part, start, stop, tokens, traits, terms in passages_of(text):
                span = {"part": part, "start": start, "stop": stop, "terms": spaced(terms)}
                passages.append({"tokens": tokens, "traits": traits, **shared, **span})
        values = user.key, len(passages), len(rows), as_json(rows), as_json(passages)
        [(_, unposted)] = self.rows(_ADD, *values)
        self.note_unposted(user, unposted)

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
        [(through, unposted)] = self.rows(_COUNT_PASSAGES, user.key, len(rows))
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

    def add_vectors(
        self, user: User, vectors: Mapping[int, bytes], token_keys: Mapping[int, bytes]
    ) -> None:
        self.rows(
            """WITH new AS (INSERT INTO vectors SELECT $1, * FROM unnest($2::int8[], $3::bytea[])
                            ON CONFLICT DO NOTHING RETURNING 1),
               keys AS (INSERT INTO token_keys SELECT $1, * FROM unnest($4::int8[], $5::bytea[])
                        ON CONFLICT DO NOTHING),
               done AS (DELETE FROM claims WHERE user_key = $1 AND passage = ANY($2))
               UPDATE users SET revision = revision + 1,
               unembedded = unembedded - (SELECT count(*) FROM new) WHERE key = $1""",
            *(user.key, [*vectors], [*vectors.values()], [*token_keys], [*token_keys.values()]),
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
