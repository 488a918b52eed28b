"""Passages, their words and their vectors: all that can be made again from the messages."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from memr3.memory.ingest.passages import passages_of
from memr3.memory.storage.protocol import PART_BITS, PART_MASK, Keys, PassageFeatures, User
from memr3.memory.storage.sqlite.tables import Tables, listed

# key, user, session, speaker, instant, text
Indexed = tuple[int, int, str | None, str | None, float | None, str]

_EMBEDDED = "embedded_through"  # a message key: all up to it have vectors, so none is scanned
_UNEMBEDDED = f"""
    SELECT p.user, p.key FROM messages m CROSS JOIN passages p ON p.user = m.user
        AND p.key >= m.key << {PART_BITS} AND p.key < (m.key + 1) << {PART_BITS}
    WHERE m.key > ? AND p.key NOT IN (SELECT passage FROM vectors) ORDER BY m.key"""


class IndexTables(Tables):
    def index(self, messages: Iterable[Indexed]) -> None:
        passages, words = [], []
        for key, user, session, speaker, instant, text in messages:
            prefix = f" {_prefix(user)}"
            for part, start, stop, tokens, traits, terms in passages_of(text):
                at = key << PART_BITS | part
                passages.append((user, at, start, stop, session, speaker, instant, tokens, traits))
                words.append((at, prefix + prefix.join(terms) if terms else ""))
        self.db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", passages)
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

    def passage_features(self, user: User, after: int, limit: int) -> list[PassageFeatures]:
        return self.db.execute(
            """SELECT key, session, speaker, instant, tokens, traits FROM passages
               WHERE user = ? AND key > ? ORDER BY key LIMIT ?""",
            (user.key, after, limit),
        ).fetchall()

    def last_passage(self, user: User) -> int | None:
        query = "SELECT max(key) FROM passages WHERE user = ?"
        key: int | None = self.db.execute(query, (user.key,)).fetchone()[0]
        return key

    def postings(self, user: User, terms: Collection[str]) -> dict[str, Keys]:
        query = "SELECT group_concat(doc) FROM postings WHERE term = ?"
        return {term: self.keys(query, _prefix(user.key) + term) for term in terms}

    def terms(self, user: User, passages: Collection[int]) -> dict[int, list[str]]:
        rows = self.db.execute(
            """SELECT p.key, w.terms FROM json_each(?) wanted
               CROSS JOIN passages p ON p.user = ? AND p.key = wanted.value
               CROSS JOIN words w ON w.rowid = p.key""",
            (listed(passages), user.key),
        )
        skip = len(_prefix(user.key))
        return {key: [term[skip:] for term in terms.split()] for key, terms in rows}

    def vocabulary(self, user: User) -> list[str]:
        prefix = _prefix(user.key)
        query = """SELECT group_concat(substr(term, ?), ' ') FROM vocabulary
                   WHERE term BETWEEN ? AND ?"""
        (found,) = self.db.execute(query, (len(prefix) + 1, prefix, f"{user.key}y")).fetchone()
        return str(found).split(" ") if found else []

    def phrase(self, user: User, terms: Sequence[str], limit: int | None = None) -> Keys:
        phrase = " ".join(_prefix(user.key) + term for term in terms).replace('"', '""')
        query = """SELECT group_concat(rowid) FROM
                   (SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid LIMIT ?)"""
        return np.sort(self.keys(query, f'"{phrase}"', limit or -1))

    def vectors(self, user: User, after: int, limit: int) -> list[tuple[int, bytes]]:
        return self.db.execute(
            """SELECT p.key, v.vector FROM passages p CROSS JOIN vectors v ON v.passage = p.key
               WHERE p.user = ? AND p.key > ? ORDER BY p.key LIMIT ?""",
            (user.key, after, limit),
        ).fetchall()

    def claim(self, user: User, passages: Sequence[int]) -> list[int]:
        """All of them: on one machine, one worker already uses every core."""
        return list(passages)

    def add_vectors(self, user: User, vectors: Mapping[int, bytes]) -> None:
        self.db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", vectors.items())
        self.mark_changed(user)
        self.note_embedded(self.embedded_through())

    def drop_vectors(self) -> None:
        self.db.execute("DELETE FROM vectors")
        self.db.execute("DELETE FROM token_keys")
        self.note_embedded(0)
        self.mark_all_changed()

    def token_keys(self, user: User, passages: Collection[int]) -> dict[int, bytes]:
        query = """SELECT k.passage, k.keys FROM json_each(?) wanted
                   CROSS JOIN passages p ON p.user = ? AND p.key = wanted.value
                   CROSS JOIN token_keys k ON k.passage = p.key"""
        return dict(self.db.execute(query, (listed(passages), user.key)))

    def without_token_keys(self, user: User) -> list[int]:
        query = """SELECT key FROM passages WHERE user = ? AND +key IN (SELECT passage FROM vectors)
                   AND key NOT IN (SELECT passage FROM token_keys) ORDER BY key"""
        return [key for (key,) in self.db.execute(query, (user.key,))]

    def add_token_keys(self, user: User, keys: Mapping[int, bytes]) -> None:
        self.db.executemany("INSERT OR IGNORE INTO token_keys VALUES (?, ?)", keys.items())
        self.mark_changed(user)

    def unembedded(self, user: User, passages: Sequence[int]) -> list[int]:
        query = """SELECT group_concat(passage) FROM vectors
                   WHERE passage IN (SELECT value FROM json_each(?))"""
        embedded = set(self.keys(query, listed(passages)).tolist())
        return [key for key in passages if key not in embedded]

    def backlog(self) -> dict[str, list[int]]:
        keys: dict[int, list[int]] = {}
        for user, key in self.db.execute(_UNEMBEDDED, (self.embedded_through(),)):
            keys.setdefault(user, []).append(key)
        query = "SELECT name, key FROM users WHERE key IN (SELECT value FROM json_each(?))"
        return {name: keys[user] for name, user in self.db.execute(query, (listed(keys),))}

    def embedded_through(self) -> int:
        return int(self.setting(_EMBEDDED) or 0)

    def note_embedded(self, through: int) -> None:
        """Record how far messages have vectors, given that those up to `through` do."""
        gap = self.db.execute(f"{_UNEMBEDDED} LIMIT 1", (through,)).fetchone()
        (last,) = self.db.execute("SELECT max(key) FROM messages").fetchone()
        self.save_setting(_EMBEDDED, str((gap[1] >> PART_BITS) - 1 if gap else last or 0))

    def keys(self, query: str, *values: object) -> Keys:
        """Read a `group_concat` of keys, which is far quicker than a row for each."""
        return np.fromstring(self.db.execute(query, values).fetchone()[0] or "", np.int64, sep=",")


def passage_range(message: int) -> tuple[int, int]:
    return message << PART_BITS, message << PART_BITS | PART_MASK


def _prefix(user: int) -> str:
    return f"{user}x"
