"""Passages and their vectors: with the postings, all that can be made again from the messages."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from memr3.memory.ingest.passages import passages_of
from memr3.memory.storage.postgres.link import Row, listed
from memr3.memory.storage.postgres.postings import PostingTables, spaced
from memr3.memory.storage.protocol import (
    PART_BITS,
    PART_MASK,
    PassageFeatures,
    StoredMessage,
    User,
)

# Of the message whose key is `m.key`.
ITS_PASSAGES = f"""FROM passages p WHERE p.user_key = $1
                   AND p.key BETWEEN m.key << {PART_BITS}
                   AND (m.key << {PART_BITS}) + {PART_MASK}"""
# OFFSET keeps it a look-up for each passage, which a join that trusts no statistics may not be.
_NO_VECTOR = """NOT EXISTS (SELECT FROM vectors v
                WHERE v.user_key = p.user_key AND v.passage = p.key OFFSET 0)"""


class IndexTables(PostingTables):
    def index(self, user: User, messages: Iterable[StoredMessage]) -> None:
        """Of new messages, ascending, or of one that has just been unindexed."""
        rows: list[Row] = [
            (user.key, key + part, m.instant, *figures, m.session, m.speaker, spaced(terms))
            for m, key in ((m, m.key << PART_BITS) for m in messages)
            for part, *figures, terms in passages_of(m.text)
        ]
        self.link.copy("passages", "int8 int8 float8 int4 int4 int4 int4 text text text", rows)
        [(through, unposted)] = self.rows(
            """UPDATE users SET revision = revision + 1, unembedded = unembedded + $2,
               unposted = unposted + $2 WHERE key = $1 RETURNING posted_through, unposted""",
            *(user.key, len(rows)),
        )
        if earlier := [(key, row[-1]) for row in rows if (key := row[1]) <= through]:
            self.post(user, earlier)
        self.note_unposted(user, unposted)

    def unindex(self, user: User, messages: Collection[int]) -> int:
        """Return how many of their passages had no vector."""
        rows = self.rows(
            f"""DELETE FROM passages WHERE user_key = $1 AND key = ANY(ARRAY(
                    SELECT unnest(ARRAY(SELECT p.key {ITS_PASSAGES}))
                    FROM unnest($2::int8[]) m(key)))
                RETURNING key, terms""",
            *(user.key, listed(messages)),
        )
        if not (passages := dict(rows)):
            return 0
        self.unpost(user, passages)
        theirs, keys = "WHERE user_key = $1 AND passage = ANY($2)", listed(passages)
        query = f"""WITH keys AS (DELETE FROM token_keys {theirs}),
                    claimed AS (DELETE FROM claims {theirs})
                    DELETE FROM vectors {theirs} RETURNING 1"""
        return len(passages) - len(self.rows(query, user.key, keys))

    def passage_features(self, user: User, after: int, limit: int) -> list[PassageFeatures]:
        return self.rows(
            """SELECT key, session, speaker, instant, tokens, traits FROM passages
               WHERE user_key = $1 AND key > $2 ORDER BY key LIMIT $3""",
            *(user.key, after, limit),
        )

    def last_passage(self, user: User) -> int | None:
        query = "SELECT key FROM passages WHERE user_key = $1 ORDER BY key DESC LIMIT 1"
        return next((key for (key,) in self.rows(query, user.key)), None)

    def vectors(self, user: User, after: int, limit: int) -> list[tuple[int, bytes]]:
        return self.rows(
            """SELECT passage, vector FROM vectors
               WHERE user_key = $1 AND passage > $2 ORDER BY passage LIMIT $3""",
            *(user.key, after, limit),
        )

    def add_vectors(self, user: User, vectors: Mapping[int, bytes]) -> None:
        self.rows(
            """WITH new AS (INSERT INTO vectors SELECT $1, * FROM unnest($2::int8[], $3::bytea[])
                            ON CONFLICT DO NOTHING RETURNING 1),
               done AS (DELETE FROM claims WHERE user_key = $1 AND passage = ANY($2))
               UPDATE users SET revision = revision + 1,
               unembedded = unembedded - (SELECT count(*) FROM new) WHERE key = $1""",
            *(user.key, listed(vectors), list(vectors.values())),
        )

    def drop_vectors(self) -> None:
        self.lock_all_users()
        self.link.script("DELETE FROM vectors; DELETE FROM token_keys")
        self.recount()

    def unembedded(self, user: User, passages: Sequence[int]) -> list[int]:
        query = f"SELECT key FROM passages p WHERE user_key = $1 AND key = ANY($2) AND {_NO_VECTOR}"
        found = {key for (key,) in self.rows(query, user.key, listed(passages))}
        return [key for key in passages if key in found]

    def backlog(self) -> dict[str, list[int]]:
        rows = self.rows(
            f"""SELECT name, ARRAY(SELECT key FROM passages p WHERE user_key = u.key
                                   AND {_NO_VECTOR} ORDER BY key)
                FROM users u WHERE unembedded > 0 ORDER BY key"""
        )
        return dict(rows)

    def claim(self, user: User, passages: Sequence[int]) -> list[int]:
        rows = self.rows(
            f"""INSERT INTO claims SELECT user_key, key FROM passages p WHERE user_key = $1
                AND key = ANY($2) AND {_NO_VECTOR} ON CONFLICT DO NOTHING RETURNING passage""",
            *(user.key, listed(passages)),
        )
        free = {key for (key,) in rows}
        return [key for key in passages if key in free]

    def token_keys(self, user: User, passages: Collection[int]) -> dict[int, bytes]:
        query = "SELECT passage, keys FROM token_keys WHERE user_key = $1 AND passage = ANY($2)"
        return dict(self.rows(query, user.key, listed(passages)))

    def without_token_keys(self, user: User) -> list[int]:
        query = """SELECT passage FROM vectors WHERE user_key = $1
                   EXCEPT SELECT passage FROM token_keys WHERE user_key = $1"""
        return sorted(key for (key,) in self.rows(query, user.key))

    def add_token_keys(self, user: User, keys: Mapping[int, bytes]) -> None:
        self.rows(
            """WITH new AS (INSERT INTO token_keys SELECT $1, * FROM unnest($2::int8[], $3::bytea[])
                            ON CONFLICT DO NOTHING)
               UPDATE users SET revision = revision + 1 WHERE key = $1""",
            *(user.key, listed(keys), list(keys.values())),
        )

    def recount(self) -> None:
        """After a change to every user's passages or vectors."""
        self.rows("DELETE FROM claims")
        self.rows(
            f"""UPDATE users u SET revision = revision + 1, epoch = epoch + 1,
                unembedded = (SELECT count(*) FROM passages p
                              WHERE user_key = u.key AND {_NO_VECTOR})"""
        )
