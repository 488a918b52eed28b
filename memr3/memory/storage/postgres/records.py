"""What the layers store: records, strengths and cached answers."""

from collections.abc import Collection, Mapping, Sequence

from memr3.memory.storage.postgres.link import listed
from memr3.memory.storage.postgres.tables import Tables
from memr3.memory.storage.protocol import NewRecord, SourceMessage, StoredRecord, Strength, User


class RecordTables(Tables):
    def records(self, user: User, kind: str, after: int = 0) -> list[StoredRecord]:
        rows = self.rows(
            """SELECT key, body, sources FROM records
               WHERE user_key = $1 AND kind = $2 AND key > $3 ORDER BY key""",
            *(user.key, kind, after),
        )
        found = {}
        if wanted := {key for _, _, sources in rows for key in sources}:
            query = "SELECT key, id, session FROM messages WHERE user_key = $1 AND key = ANY($2)"
            found = {
                row[0]: SourceMessage(*row) for row in self.rows(query, user.key, listed(wanted))
            }
        return [
            StoredRecord(key, body, [found[source] for source in sources if source in found])
            for key, body, sources in rows
        ]

    def record_counts(self, user: User) -> dict[str, tuple[int, int]]:
        query = "SELECT kind, count(*), max(key) FROM records WHERE user_key = $1 GROUP BY kind"
        return {kind: (count, key) for kind, count, key in self.rows(query, user.key)}

    def records_drawn_from(self, user: User, messages: Collection[int]) -> dict[int, str]:
        rows = self.rows(
            """SELECT key, kind FROM records WHERE user_key = $1
               AND sources[1] <= $4 AND sources[cardinality(sources)] >= $3
               AND EXISTS (SELECT FROM unnest(sources) source WHERE source = ANY($2))""",
            *(user.key, listed(messages), min(messages, default=0), max(messages, default=0)),
        )
        return {row[0]: row[1] for row in rows}

    def add_records(self, user: User, records: Sequence[NewRecord]) -> None:
        rows = [
            (user.key, key, kind, body, sorted({*sources}))
            for key, (kind, body, sources) in zip(self.new_keys(len(records)), records, strict=True)
        ]
        self.link.copy("records", "int8 int8 text text int8[]", rows)
        self.mark_changed(user)

    def delete_records(self, user: User, keys: Collection[int]) -> None:
        query = "DELETE FROM records WHERE user_key = $1 AND key + 0 = ANY($2::int8[])"
        self.rows(query, user.key, listed(keys))
        self.mark_changed(user)

    def strengths(self, user: User, messages: Collection[int] | None) -> dict[int, Strength]:
        rows = self.rows(
            """SELECT message, recalls, recalled, pinned FROM strengths
               WHERE user_key = $1 AND ($2::int8[] IS NULL OR message = ANY($2))""",
            *(user.key, None if messages is None else listed(messages)),
        )
        return {key: Strength(*rest) for key, *rest in rows}

    def save_strengths(self, user: User, strengths: Mapping[int, Strength]) -> None:
        self.delete_strengths(user, strengths)
        rows = ((user.key, key, *strength) for key, strength in strengths.items())
        self.link.copy("strengths", "int8 int8 int8 float8 bool", rows)

    def delete_strengths(self, user: User, messages: Collection[int]) -> None:
        query = "DELETE FROM strengths WHERE user_key = $1 AND message = ANY($2)"
        self.rows(query, user.key, listed(messages))

    def answer(self, user: User, stamp: str, digest: str) -> str | None:
        query = "SELECT answer FROM answers WHERE user_key = $1 AND stamp = $2 AND digest = $3"
        return next((answer for (answer,) in self.rows(query, user.key, stamp, digest)), None)

    def save_answer(self, user: User, stamp: str, digest: str, answer: str, most: int) -> None:
        self.rows(
            """DELETE FROM answers WHERE user_key = $1 AND key <> ALL(ARRAY(
                   SELECT key FROM answers WHERE user_key = $1 AND stamp = $2 AND digest <> $3
                   ORDER BY key DESC LIMIT $4))""",
            *(user.key, stamp, digest, most - 1),
        )
        query = "INSERT INTO answers VALUES ($1, nextval('keys'), $2, $3, $4)"
        self.rows(query, user.key, digest, stamp, answer)

    def drop_answers(self, user: User) -> None:
        self.rows("DELETE FROM answers WHERE user_key = $1", user.key)

    def new_keys(self, count: int) -> list[int]:
        query = "SELECT nextval('keys') FROM generate_series(1, $1::int8)"
        return [key for (key,) in self.rows(query, count)]
