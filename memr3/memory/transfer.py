"""Copying one store into another, of either engine, with its vectors.

Each batch commits alone and skips what the target has, so a copy resumes by starting again.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from uuid import uuid4

from memr3.core.errors import InputError, StoreError
from memr3.core.filters import Filter
from memr3.core.messages import Message, fingerprint
from memr3.memory import edits, keys, past_imports, snippets, taken_back
from memr3.memory.access import Access
from memr3.memory.storage.protocol import (
    ALL_KEYED,
    BOOKMARK,
    EMBEDDER,
    IDENTITY,
    IMPORT,
    PART_BITS,
    PART_MASK,
    PROVISIONAL,
    TAKEN_BACK,
    WORDS_ONLY,
    CannotWriteError,
    NewRecord,
    Snapshot,
    Storage,
    StoredMessage,
    Strength,
    Transaction,
    User,
)
from memr3.memory.taken_back import Tombstones

_BATCH = 1000


@dataclass
class Transfer:
    """Counts of users, messages, vectors, records and strengths, and of what was taken back."""

    in_source: Counter[str] = field(default_factory=Counter)
    in_target: Counter[str] = field(default_factory=Counter)  # of those, as read back
    left_out: int = 0  # messages that were forgotten or corrected in the target
    erased: int = 0  # the target's messages that were forgotten or corrected in the source


def copy_store(
    source: Storage, target: Storage, progress: Callable[[int, int], None] | None = None
) -> Transfer:
    """Add all that `source` holds to `target`, and check that it arrived."""
    if source.name == target.name:
        raise InputError(f"{source.name} is both the source and the target. Name another target.")
    with source.read() as snapshot:
        users, api_keys = snapshot.users(with_empty=True), snapshot.api_keys()
        embedder, its_identity = snapshot.setting(EMBEDDER), snapshot.setting(IDENTITY)
        total = sum(len(snapshot.message_keys(user, Filter())) for user in users)
    if not (users or api_keys):
        raise InputError(f"the store at {source.name} is empty, so there is nothing to copy.")
    report = Transfer()
    with target.write() as tx:
        _copy_embedder(embedder, tx)
        _keep_identity(tx, its_identity)
        keys.merge(tx, api_keys)

    def advance() -> None:
        if progress:
            progress(report.in_source["messages"], total)

    for name in (user.name for user in users):
        with source.read() as snapshot:
            if user := snapshot.user(name):
                _UserCopy(snapshot, user, target, report).run(advance)
    target.erase()
    if missing := report.in_source - report.in_target:
        lacking = ", ".join(f"{count:,} of the {kind}" for kind, count in missing.items())
        raise StoreError(
            f"the copy lacks {lacking}: the target holds other text under the same ids, or changed "
            "meanwhile. The rest is copied. Copy into a new store, or forget those messages there."
        )
    return report


def is_plain_mark(kind: str) -> bool:
    """Whether marks of this kind move to another store as they are."""
    return kind not in (TAKEN_BACK, IMPORT, BOOKMARK)


def plain_marks(snapshot: Snapshot, user: User) -> dict[str, dict[str, str]]:
    return {k: snapshot.marks(user, k) for k in snapshot.mark_kinds(user) if is_plain_mark(k)}


def identity(access: Access) -> str | None:
    """Return the store's random id. It is made at the first call, unless the store is read-only."""
    with suppress(CannotWriteError):
        if access.read(lambda snapshot: snapshot.setting(IDENTITY)) is None:
            access.write(lambda tx: _keep_identity(tx, uuid4().hex))
    return access.read(lambda snapshot: snapshot.setting(IDENTITY))


def _keep_identity(tx: Transaction, offered: str | None) -> None:
    """Give the store this identity, unless it has one."""
    if offered and tx.setting(IDENTITY) is None:
        tx.save_setting(IDENTITY, offered)


def _copy_embedder(embedder: str | None, tx: Transaction) -> None:
    held = tx.setting(EMBEDDER)
    if embedder is not None and held in (None, WORDS_ONLY):
        tx.save_setting(EMBEDDER, embedder)
    elif embedder not in (None, WORDS_ONLY, held):
        raise StoreError(
            "the two stores' vectors were made by different embedders. Copy into a new store, "
            "or move the messages with memr3 export and memr3 import."
        )
    if embedder is not None:
        tx.save_setting(PROVISIONAL, "")
    tx.save_setting(ALL_KEYED, "")  # so that the next `index` looks


class _UserCopy:
    def __init__(self, source: Snapshot, user: User, target: Storage, report: Transfer) -> None:
        self._source, self._user, self._target, self._report = source, user, target, report
        self._keys: dict[int, int] = {}  # each message's key in the target, by its key here
        self._embedded: list[int] = []  # the target's passages that should have a vector
        self._left_out: set[int] = set()  # keys here

    def run(self, advance: Callable[[], None]) -> None:
        source, user, counts = self._source, self._user, self._report.in_source
        with self._target.write() as tx:
            self._taken_back_there = self._exchange_tombstones(tx, tx.ensure_user(user.name))
        keys = source.message_keys(user, Filter())
        for start in range(0, len(keys), _BATCH):
            messages = list(snippets.by_key(source, user, keys[start : start + _BATCH]))
            with self._target.write() as tx:
                twin = tx.ensure_user(user.name)
                self._copy_messages(tx, twin, messages)
                self._copy_vectors(tx, twin, messages)
            counts["messages"] += sum(one.key not in self._left_out for one in messages)
            advance()
        self._report.left_out += len(self._left_out)
        records = [
            one
            for one in _records(source, user)
            if self._left_out.isdisjoint(one.sources)
            and not self._taken_back_there.has_fact(one.body)
        ]
        strengths = {
            k: s for k, s in source.strengths(user, None).items() if k not in self._left_out
        }
        counts.update(users=1, records=len(records), strengths=len(strengths))
        records = [
            NewRecord(kind, body, frozenset(self._keys[key] for key in sources))
            for kind, body, sources in records
            if all(key in self._keys for key in sources)
        ]
        strengths = {self._keys[key]: one for key, one in strengths.items() if key in self._keys}
        with self._target.write() as tx:
            twin = tx.ensure_user(user.name)
            held, new = Counter(_records(tx, twin)), []
            for record in records:
                held[record] -= 1
                new += [record] * (held[record] < 0)
            tx.add_records(twin, new)
            for key, theirs in tx.strengths(twin, list(strengths)).items():
                strengths[key] = _stronger(strengths[key], theirs)
            tx.save_strengths(twin, strengths)
            tx.drop_answers(twin)
            tx.mark_changed(twin)
            for kind, marks in plain_marks(source, user).items():
                tx.save_marks(twin, kind, marks | tx.marks(twin, kind))
            for id_, one in past_imports.load(source, user).items():
                if (moved := past_imports.moved(one, self._keys)).spans or moved.facts:
                    past_imports.save(tx, twin, id_, moved)
        with self._target.read() as copied:
            if there := copied.user(user.name):
                arrived = set(copied.message_keys(there, Filter())) & {*self._keys.values()}
                self._report.in_target.update(
                    users=1,
                    messages=len(arrived),
                    vectors=len(self._embedded) - len(copied.unembedded(there, self._embedded)),
                    records=(Counter(records) & Counter(_records(copied, there))).total(),
                    strengths=len(copied.strengths(there, list(strengths))),
                )

    def _exchange_tombstones(self, tx: Transaction, twin: User) -> Tombstones:
        """Forget in the target what the source took back. Return what the target took back."""
        theirs, ours = taken_back.in_force(tx, twin), taken_back.in_force(self._source, self._user)
        if held := taken_back.still_held(tx, twin, Tombstones(ours)):
            edits.delete(tx, twin, [one.key for one in held])  # a correction is then copied as new
            tx.mark_for_erasure()
            self._report.erased += len(held)
            # The text that takes their place may be an earlier one, which the target has marked.
            replaced = {fingerprint(one.id) for one in held}
            theirs = [one for one in theirs if not (one.was_corrected and one.id in replaced)]
        if facts := taken_back.facts_held(tx, twin, Tombstones(ours)):
            tx.delete_records(twin, facts)
            tx.mark_for_erasure()
        taken_back.add(tx, twin, ours)
        return Tombstones(theirs)

    def _copy_messages(self, tx: Transaction, twin: User, batch: Sequence[StoredMessage]) -> None:
        if stones := self._taken_back_there:
            self._left_out.update(one.key for one in batch if stones.exactly(one.id, one.text))
            batch = [one for one in batch if one.key not in self._left_out]
        known = tx.keys_by_id(twin, [message.id for message in batch])
        held = tx.messages_by_key(twin, known.values())
        if new := [_as_given(message) for message in batch if message.id not in known]:
            tx.add_messages(twin, new)
            known |= tx.keys_by_id(twin, [str(message.id) for message in new])
        for message in batch:
            if held.get(key := known[message.id], message).text == message.text:
                self._keys[message.key] = key

    def _copy_vectors(self, tx: Transaction, twin: User, batch: Sequence[StoredMessage]) -> None:
        """Opening a store brings its passages up to date, so both cut a text in the same places."""
        after, last = (batch[0].key << PART_BITS) - 1, batch[-1].key << PART_BITS | PART_MASK
        while after < last and (page := self._source.vectors(self._user, after, _BATCH)):
            after, vectors = page[-1][0], {key: vector for key, vector in page if key <= last}
            moved = {
                key: self._keys[key >> PART_BITS] << PART_BITS | key & PART_MASK
                for key in vectors
                if key >> PART_BITS in self._keys
            }
            token_keys = self._source.token_keys(self._user, moved)
            tx.add_vectors(
                twin,
                {there: vectors[key] for key, there in moved.items()},
                {moved[key]: its for key, its in token_keys.items()},
            )
            self._report.in_source["vectors"] += sum(
                k >> PART_BITS not in self._left_out for k in vectors
            )
            self._embedded += moved.values()


def _stronger(ours: Strength, theirs: Strength) -> Strength:
    """Merge so that `prune` spares in the target whatever it would spare in either store."""
    recalled = max(filter(None, (ours.recalled, theirs.recalled)), default=None)
    return Strength(max(ours.recalls, theirs.recalls), recalled, ours.pinned or theirs.pinned)


def _as_given(message: StoredMessage) -> Message:
    time = datetime.fromisoformat(message.time) if message.time else None
    metadata = snippets.metadata_of(message)
    return Message(message.text, message.id, message.speaker, time, message.session, metadata)


def _records(snapshot: Snapshot, user: User) -> list[NewRecord]:
    """Of every kind, oldest first."""
    found = {
        key: NewRecord(kind, body, frozenset(source.key for source in sources))
        for kind in snapshot.record_counts(user)
        for key, body, sources in snapshot.records(user, kind)
    }
    return [found[key] for key in sorted(found)]
