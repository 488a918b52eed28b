"""What a search reads of a user after a chat turn, fetched in one statement with the user's row."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from memr3.memory.storage.postgres.link import digest_of
from memr3.memory.storage.postgres.pool import Connections
from memr3.memory.storage.postgres.transaction import PostgresTransaction
from memr3.memory.storage.protocol import (
    ECHO,
    FACT,
    NAMES,
    PART_BITS,
    PassageFeatures,
    StoredMessage,
    StoredPassage,
    User,
)

_PASSAGES = 8
_LONGEST_MESSAGE = 16_000  # bytes, of text or of metadata. A longer one is read when it is needed
_KINDS = (FACT, ECHO)
_HAS_KINDS = ", ".join(
    f"EXISTS (SELECT FROM records WHERE user_key = u.key AND kind = '{kind}')" for kind in _KINDS
)
# A row for each of the latest passages, the newest first. OFFSET keeps each join a look-up.
_LATEST = f"""
    SELECT u.*, p.*, m.*
    FROM (SELECT *, ARRAY[{_HAS_KINDS}],
              ARRAY(SELECT ARRAY[name, value] FROM marks
                    WHERE user_key = u.key AND kind = '{NAMES}')
          FROM ({PostgresTransaction.USER}) u OFFSET 0) u
    LEFT JOIN LATERAL (
        SELECT key, session, speaker, instant, tokens, traits, start, stop, terms,
            (SELECT vector FROM vectors WHERE user_key = u.key AND passage = p.key)
        FROM passages p WHERE user_key = u.key ORDER BY key DESC LIMIT {_PASSAGES}) p ON true
    LEFT JOIN LATERAL (
        SELECT {PostgresTransaction.COLUMNS} FROM messages
        WHERE user_key = u.key AND key = p.key >> {PART_BITS}
            AND greatest(octet_length(text), octet_length(metadata)) <= {_LONGEST_MESSAGE}
        OFFSET 0) m ON true"""


class _Passage(NamedTuple):
    features: PassageFeatures
    start: int
    stop: int
    terms: str
    vector: bytes | None


class _Latest(NamedTuple):
    user: int
    has_kind: dict[str, bool]
    names: dict[str, str]
    passages: dict[int, _Passage]  # ascending
    floor: int  # every passage after this key is among them
    messages: dict[int, StoredMessage]


class PostgresSnapshot(PostgresTransaction):
    """It answers from what `user_to_view` fetched where that is enough, and else asks."""

    def __init__(self, pool: Connections, wait: float) -> None:
        super().__init__(pool, wait, writes=False)
        self._latest: _Latest | None = None

    def user_to_view(self, name: str) -> User | None:
        if not (rows := self.script(_LATEST, digest_of(name))):
            return None
        user, (has_kinds, names) = self.as_user(name, rows[0][:5]), rows[0][5:7]
        found = sorted(row[7:] for row in rows if row[7] is not None)
        self._latest = _Latest(
            user.key,
            dict(zip(_KINDS, has_kinds, strict=True)),
            dict(names),
            {row[0]: _Passage(row[:6], *row[6:10]) for row in found},
            found[0][0] - 1 if len(found) == _PASSAGES else -1,
            {row[10]: StoredMessage._make(row[10:]) for row in found if row[10] is not None},
        )
        return user

    def has_records(self, user: User, kind: str) -> bool:
        if (latest := self._of(user)) and kind in latest.has_kind:
            return latest.has_kind[kind]
        return super().has_records(user, kind)

    def marks(self, user: User, kind: str, names: Collection[str] | None = None) -> dict[str, str]:
        if (latest := self._of(user)) and kind == NAMES and names is None:
            return dict(latest.names)
        return super().marks(user, kind, names)

    def passage_features(self, user: User, after: int, limit: int) -> list[PassageFeatures]:
        if (latest := self._of(user)) and after >= latest.floor:
            return [one.features for key, one in latest.passages.items() if key > after][:limit]
        return super().passage_features(user, after, limit)

    def vectors(self, user: User, after: int, limit: int) -> list[tuple[int, bytes]]:
        if (latest := self._of(user)) and after >= latest.floor:
            later = ((key, one.vector) for key, one in latest.passages.items() if key > after)
            return [(key, vector) for key, vector in later if vector is not None][:limit]
        return super().vectors(user, after, limit)

    def terms(self, user: User, passages: Collection[int]) -> dict[int, list[str]]:
        if (latest := self._of(user)) and latest.passages.keys() >= {*passages}:
            return {key: latest.passages[key].terms.split() for key in passages}
        return super().terms(user, passages)

    def unembedded(self, user: User, passages: Sequence[int]) -> list[int]:
        if (latest := self._of(user)) and latest.passages.keys() >= {*passages}:
            return [key for key in passages if latest.passages[key].vector is None]
        return super().unembedded(user, passages)

    def messages_by_key(self, user: User, keys: Collection[int]) -> dict[int, StoredMessage]:
        if (latest := self._of(user)) and latest.messages.keys() >= {*keys}:
            return {key: latest.messages[key] for key in keys}
        return super().messages_by_key(user, keys)

    def passages(self, user: User, keys: Sequence[int]) -> list[StoredPassage]:
        if (latest := self._of(user)) and all(
            key in latest.passages and key >> PART_BITS in latest.messages for key in keys
        ):
            found = ((key, latest.passages[key], latest.messages[key >> PART_BITS]) for key in keys)
            return [StoredPassage(key, m.text[p.start : p.stop], m) for key, p, m in found]
        return super().passages(user, keys)

    def _of(self, user: User) -> _Latest | None:
        return self._latest if self._latest and self._latest.user == user.key else None
