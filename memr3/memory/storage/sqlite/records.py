"""What the layers store: records, strengths and cached answers."""

from collections.abc import Collection, Mapping, Sequence

from memr3.memory.storage.protocol import NewRecord, SourceMessage, StoredRecord, Strength, User
from memr3.memory.storage.sqlite.tables import Tables, listed


class RecordTables(Tables):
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

    def record_counts(self, user: User) -> dict[str, tuple[int, int]]:
        query = "SELECT kind, count(*), max(key) FROM records WHERE user = ? GROUP BY kind"
        return {kind: (count, key) for kind, count, key in self.db.execute(query, (user.key,))}

    def records_drawn_from(self, user: User, messages: Collection[int]) -> dict[int, str]:
        rows = self.db.execute(
            """SELECT r.key, r.kind FROM json_each(?) wanted
               CROSS JOIN sources s ON s.message = wanted.value
               CROSS JOIN records r ON r.key = s.record WHERE r.user = ?""",
            (listed(messages), user.key),
        )
        return dict(rows)

    def add_records(self, user: User, records: Sequence[NewRecord]) -> None:
        for kind, body, sources in records:
            query = "INSERT INTO records (user, kind, body) VALUES (?, ?, ?)"
            key = self.db.execute(query, (user.key, kind, body)).lastrowid
            self.db.executemany("INSERT INTO sources VALUES (?, ?)", ((key, s) for s in {*sources}))
        self.mark_changed(user)

    def delete_records(self, user: User, keys: Collection[int]) -> None:
        for key in keys:
            query = "DELETE FROM records WHERE key = ? AND user = ?"
            if self.db.execute(query, (key, user.key)).rowcount:
                self.db.execute("DELETE FROM sources WHERE record = ?", (key,))
        self.mark_changed(user)

    def strengths(self, user: User, messages: Collection[int] | None) -> dict[int, Strength]:
        among = "" if messages is None else "AND s.message IN (SELECT value FROM json_each(:keys))"
        rows = self.db.execute(
            f"""SELECT s.* FROM strengths s CROSS JOIN messages m ON m.key = s.message
                WHERE m.user = :user {among}""",
            {"user": user.key, "keys": listed(messages or ())},
        )
        return {key: Strength(recalls, at, bool(pinned)) for key, recalls, at, pinned in rows}

    def save_strengths(self, user: User, strengths: Mapping[int, Strength]) -> None:
        rows = ((key, *strength) for key, strength in strengths.items())
        self.db.executemany("INSERT OR REPLACE INTO strengths VALUES (?, ?, ?, ?)", rows)

    def answer(self, user: User, stamp: str, digest: str) -> str | None:
        query = "SELECT answer FROM answers WHERE user = ? AND stamp = ? AND digest = ?"
        row = self.db.execute(query, (user.key, stamp, digest)).fetchone()
        return row[0] if row else None

    def save_answer(self, user: User, stamp: str, digest: str, answer: str, most: int) -> None:
        self.db.execute("DELETE FROM answers WHERE user = ? AND stamp != ?", (user.key, stamp))
        row = user.key, stamp, digest, answer
        self.db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)", row)
        self.db.execute(
            """DELETE FROM answers WHERE rowid IN (SELECT rowid FROM answers WHERE user = ?
               ORDER BY rowid DESC LIMIT -1 OFFSET ?)""",
            (user.key, most),
        )

    def drop_answers(self, user: User) -> None:
        self.db.execute("DELETE FROM answers WHERE user = ?", (user.key,))
