"""What a storage engine does. tests/memory/test_storage_contract.py holds each engine to it.

A call may be a network round trip, so each takes a batch, and all but a few are for one user.
Results are plain lists and dicts, never cursors. An engine applies all of a `Filter` but
`where`, whose meaning must not differ between engines.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from math import inf
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from memr3.core.errors import StoreError
from memr3.core.filters import Filter
from memr3.core.messages import Message
from memr3.core.times import instant

Keys = NDArray[np.int64]

# A passage's key is its message's key, then this many bits for the part's number: 0 for a whole
# message, else from 1.
PART_BITS = 20
PART_MASK = (1 << PART_BITS) - 1

# Names of settings.
EMBEDDER, WORDS_ONLY = "embedder", "null"  # what made the vectors, as JSON, and its value for none
IDENTITY = "identity"  # holds `Memory.identity()`
PROVISIONAL = "provisional"  # "yes" while the embedder was chosen on too little text to be final
ALL_KEYED = "all_keyed"  # "yes" once no vector lacks the token keys that its embedder makes

# Kinds of mark. The last two hold this store's own keys, so they cannot be moved as they are.
TAKEN_BACK = "taken back"  # forgotten and corrected texts, as digests
FORMER_ID = "former id"  # digests of deleted messages' ids that look like a passage's
NAMES = "names"  # the speakers who are the user
IMPORT = "import"
BOOKMARK = "bookmark"  # how far a scan has read

FACT = "fact"  # a kind of record
ECHO = "echo"  # a kind of record, drawn from a corrected message and a reply that has its old text
# A kind of record. It holds no text and is the user's own choice, so it outlasts a correction.
DISMISSAL = "dismissal"

LONG_WAIT = 3600.0  # seconds: another process may be in the middle of a long import
SHORT_WAIT = 0.1  # for a write that can as well be left out or done later


def passage_range(message: int) -> tuple[int, int]:
    """Return the first and the last key that a passage of this message can have."""
    return message << PART_BITS, message << PART_BITS | PART_MASK


class CannotWriteError(StoreError):
    """The store is read-only, busy or out of room. It can still be read."""


class DamagedError(StoreError):
    """Part of the store is unreadable. If that part is an index, it can be rebuilt."""

    @classmethod
    def because(cls, cause: object, store: str | None = None) -> Self:
        return cls(
            f"the store{f' at {store}' if store else ''} is damaged ({cause}). "
            "Restore it from a backup, or import into a new path."
        )


def busy(name: str) -> CannotWriteError:
    return CannotWriteError(
        f"another process or thread is still using the store at {name}. "
        "Try again when it has finished."
    )


def disk_full(name: str, state: str = "full") -> CannotWriteError:
    return CannotWriteError(
        f"the disk that holds the store at {name} is {state}. "
        "What was stored before is safe. Free some space and try again."
    )


def closed() -> StoreError:
    return StoreError("this Memory is closed. Open it again with Memory(path).")


class User(NamedTuple):
    key: int  # never used again once the user is gone
    name: str
    revision: int  # rises when the user's messages, vectors, records or pins change
    epoch: int  # rises when messages or vectors change by more than an append
    origin: str = ""  # changes if the database may have gone back, as after a restore


class StoredMessage(NamedTuple):
    key: int  # one user's keys rise in the order of their commits
    id: str
    text: str
    speaker: str | None
    time: str | None  # ISO, with its offset if it had one
    instant: float | None
    session: str | None
    metadata: str | None  # JSON

    @property
    def place(self) -> tuple[float, int]:
        """Its place in spoken order: by time, ties in the order added, and the undated first."""
        return -inf if self.instant is None else self.instant, self.key

    @classmethod
    def of(cls, key: int, message: Message) -> Self:
        text, id_, speaker, time, session, metadata, _ = message
        iso, at = (time.isoformat(), instant(time)) if time else (None, None)
        as_json = json.dumps(metadata) if metadata else None
        return cls(key, str(id_), text, speaker, iso, at, session, as_json)


class StoredPassage(NamedTuple):
    key: int
    text: str
    message: StoredMessage


# What ranking keeps of a passage: key, session, speaker, instant, tokens, traits.
PassageFeatures = tuple[int, str | None, str | None, float | None, int, int]


class Session(NamedTuple):
    """A session's size and span. Messages with no session count under the name None."""

    name: str | None
    messages: int
    first: datetime | None
    last: datetime | None


class SourceMessage(NamedTuple):
    """A message that a record was drawn from."""

    key: int
    id: str
    session: str | None


class StoredRecord(NamedTuple):
    key: int
    body: str  # JSON
    sources: list[SourceMessage]  # by key


class NewRecord(NamedTuple):
    kind: str
    body: str
    sources: Collection[int]


class Strength(NamedTuple):
    recalls: int = 0
    recalled: float | None = None  # the latest recall's instant
    pinned: bool = False


class ApiKey(NamedTuple):
    id: int
    user: str | None  # None for an admin's key, and for a revoked one
    created: str
    digest: str
    is_revoked: bool = False


class Snapshot(Protocol):
    """One consistent view of the store. What is asked for and not there is left out."""

    def setting(self, name: str) -> str | None: ...

    def user(self, name: str) -> User | None: ...

    def user_to_view(self, name: str) -> User | None:
        """`user`, before a cache catches up. An engine may fetch the latest rows in that trip."""

    def users(self, *, with_empty: bool = False) -> list[User]:
        """The users who have a message or a record, by name. `with_empty` adds the others."""

    def marks(self, user: User, kind: str, names: Collection[str] | None = None) -> dict[str, str]:
        """Small values about a user's memory, by short names. They never hold a message's text."""

    def mark_kinds(self, user: User) -> list[str]: ...

    def api_keys(self, digest: str | None = None) -> list[ApiKey]:
        """All keys by id, the revoked ones too, or the one with this digest."""

    def has_users(self) -> bool: ...

    def messages(
        self,
        user: User,
        within: Filter,
        limit: int,
        after: StoredMessage | None = None,
        *,
        backwards: bool = False,
    ) -> list[StoredMessage]:
        """A page in spoken order: by instant, then key, and those with no time first.

        Its cost must not grow with the number of messages before it.
        """

    def message_keys(self, user: User, within: Filter) -> list[int]:
        """The keys of the messages that pass the filter, ascending."""

    def keys_by_id(self, user: User, ids: Collection[str]) -> dict[str, int]: ...

    def messages_by_key(self, user: User, keys: Collection[int]) -> dict[int, StoredMessage]: ...

    def sessions(self, user: User) -> list[Session]:
        """The sessions by their first time, ties by name."""

    def speakers(self, user: User) -> list[str]: ...

    def passages(self, user: User, keys: Sequence[int]) -> list[StoredPassage]:
        """The passages, in the order of `keys`. A long message is read only once."""

    def passage_features(self, user: User, after: int, limit: int) -> list[PassageFeatures]:
        """The features of the passages after a key, ascending."""

    def last_passage(self, user: User) -> int | None: ...

    def postings(self, user: User, terms: Collection[str]) -> dict[str, Keys]:
        """For every term, a passage's key for each time that it occurs there, in any order."""

    def latest_holders(self, user: User, terms: Collection[str], most: int) -> dict[str, Keys]:
        """For every term, the `most` latest passages that have it, ascending."""

    def terms(self, user: User, passages: Collection[int]) -> dict[int, list[str]]: ...

    def vocabulary(self, user: User) -> list[str]:
        """Each term of the user's passages, once, in any order."""

    def phrase(self, user: User, terms: Sequence[str], limit: int | None = None) -> Keys:
        """The passages that hold these terms in a row, ascending."""

    def vectors(self, user: User, after: int, limit: int) -> list[tuple[int, bytes]]:
        """The vectors of the passages after a key, ascending: little-endian 16-bit floats."""

    def token_keys(self, user: User, passages: Collection[int]) -> dict[int, bytes]:
        """The token keys, by passage key. A passage with no words has empty bytes."""

    def without_token_keys(self, user: User) -> list[int]:
        """The passages that have a vector but no token keys, ascending."""

    def unembedded(self, user: User, passages: Sequence[int]) -> list[int]:
        """Those of these keys that have no vector, in the same order."""

    def backlog(self) -> dict[str, list[int]]:
        """The keys of the passages that have no vector, ascending, by the name of their user."""

    def records(self, user: User, kind: str, after: int = 0) -> list[StoredRecord]:
        """The records of one kind after a key, ascending."""

    def has_records(self, user: User, kind: str) -> bool: ...

    def record_counts(self, user: User) -> dict[str, tuple[int, int]]:
        """For each kind, how many records there are and the newest one's key."""

    def records_drawn_from(self, user: User, messages: Collection[int]) -> dict[int, str]:
        """Each record's key and kind."""

    def strengths(self, user: User, messages: Collection[int] | None) -> dict[int, Strength]:
        """The strengths of these messages or, with None, of all ever recalled or pinned."""

    def answer(self, user: User, stamp: str, digest: str) -> str | None: ...


class Transaction(Snapshot, Protocol):
    """Changes that are stored together or not at all.

    Once `user` or `ensure_user` has returned a user, no other transaction changes that user's data
    until this one ends. Each method raises the user's revision and epoch as `User` describes.
    """

    def rollback(self) -> None:
        """Undo everything. It must be the last call."""

    def save_setting(self, name: str, value: str) -> None: ...

    def ensure_user(self, name: str) -> User: ...

    def drop_user_if_empty(self, user: User) -> None:
        """Delete a user with no message, record, `TAKEN_BACK` or `NAMES`: a name is personal."""

    def mark_changed(self, user: User, *, new_epoch: bool = False) -> None:
        """Tell every process's cache of this user that it is behind."""

    def save_marks(self, user: User, kind: str, values: Mapping[str, str | None]) -> None:
        """Set marks by name. None deletes one."""

    def save_api_keys(self, keys: Sequence[ApiKey]) -> None:
        """Add or replace keys by id. After `api_keys`, no other writer changes them."""

    def add_messages(self, user: User, messages: Sequence[Message]) -> None:
        """Store messages whose ids are new, and index their `passages_of`."""

    def retime(self, user: User, times: Mapping[int, datetime]) -> None:
        """Give messages other times, and delete the records drawn from them."""

    def relabel(
        self, user: User, message: StoredMessage, speaker: str | None, session: str | None
    ) -> None:
        """Give a message another speaker and session, and index it as `replace_text` does."""

    def replace_metadata(self, user: User, metadata: Mapping[int, Mapping[str, object]]) -> None:
        """Give messages other metadata, by their keys. What was drawn from them stays."""

    def replace_text(self, user: User, message: int, text: str) -> None:
        """Index the message afresh, and delete its vectors, records and the cached answers."""

    def delete_messages(self, user: User, keys: Collection[int]) -> None:
        """Delete them with all that was drawn from them, and the user's cached answers."""

    def mark_for_erasure(self, *, later: bool = False) -> None:
        """Note that deleted text is to leave the disk. See `Storage.erase`."""

    def claim(self, user: User, passages: Sequence[int]) -> list[int]:
        """Those that no other worker has set out to embed. It is advice: a worker may have died."""

    def add_vectors(
        self, user: User, vectors: Mapping[int, bytes], token_keys: Mapping[int, bytes]
    ) -> None:
        """Store both by passage key. A passage keeps what it has. Keys go when the vector does."""

    def drop_vectors(self) -> None:
        """Delete every user's vectors and token keys."""

    def add_records(self, user: User, records: Sequence[NewRecord]) -> None: ...

    def delete_records(self, user: User, keys: Collection[int]) -> None: ...

    def save_strengths(self, user: User, strengths: Mapping[int, Strength]) -> None:
        """Each search may call it, so it leaves caches alone. After a pin, use `mark_changed`."""

    def save_answer(self, user: User, stamp: str, digest: str, answer: str, most: int) -> None:
        """Cache an answer. Delete those with another stamp, and all but the `most` newest."""

    def drop_answers(self, user: User) -> None: ...


class Storage(Protocol):
    """An open store. It is safe from several threads and processes, and across a fork."""

    name: str  # where it is, fit to show: never a password

    def read(self) -> AbstractContextManager[Snapshot]:
        """It sees every commit before it, and does not wait for writers."""

    def write(
        self, wait: float = LONG_WAIT, *, several_users: bool = False
    ) -> AbstractContextManager[Transaction]:
        """It commits unless the block raises. After `wait` seconds: `CannotWriteError`.

        One that may touch `several_users` must say so, or two could wait for each other.
        """

    def erase(self, *, purging: bool = False) -> None:
        """Get the text that was marked for erasure off the disk, as far as the engine can.

        An engine may leave slow steps until it is `purging`.
        What was not marked `later` is also erased when the store is next opened or closed.
        """

    def rebuild_index(self) -> None:
        """Make passages and postings afresh from the messages. Vectors that still fit stay."""

    def close(self) -> None: ...
