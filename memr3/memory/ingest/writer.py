"""Storing messages, once each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from operator import not_
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from memr3.core.errors import ConflictError
from memr3.core.filters import Filter
from memr3.core.messages import Message, fingerprint
from memr3.core.printable import some_of
from memr3.core.times import DAY, instant
from memr3.memory import past_imports, snippets, taken_back
from memr3.memory.ingest.messages import Batch, role_of
from memr3.memory.ingest.preview import Preview
from memr3.memory.ingest.tool_calls import without_outcome
from memr3.memory.storage.protocol import PART_BITS, Snapshot, StoredMessage, Transaction, User
from memr3.memory.taken_back import Tombstones
from memr3.text.credentials import MASK, masked

if TYPE_CHECKING:  # `add` must not wait for the importers to load
    from memr3.importers.options import FileLog

_BATCH = 2000
_ALL = 2**31 - 1  # messages


class Report(BaseModel):
    """What `add` or `import_file` did."""

    added: int = 0
    duplicates: int = 0  # already present
    retimed: int = 0  # of those, how many got another time from `day_first` or `timezone`
    completed: int = 0  # of those, how many got a speaker, time or session from `columns`
    forgotten: int = 0  # left out, because the user had forgotten them
    restored: int = 0  # of those added, how many had been forgotten
    corrections_kept: int = 0  # left out, because the user had corrected them
    placed: int = 0  # of those already present, how many got a project or branch from a log
    secrets: int = 0  # tokens, keys and passwords that were masked
    records: int = 0  # facts, summaries and profile lines, from an export
    conflicts: list[str] = Field(default_factory=list)  # ids whose stored text may be newer
    skipped: int = 0
    skip_reasons: dict[str, int] = Field(default_factory=dict)
    users: list[str] = Field(default_factory=list)
    ids: list[str] = Field(default_factory=list)  # from `add` only: each message's id, in order
    import_id: str | None = None  # for `undo_import`, if the import added anything
    formats: list[str] = Field(default_factory=list)
    encodings: list[str] = Field(default_factory=list)  # those met that are not UTF-8
    warnings: list[str] = Field(default_factory=list)
    preview: Preview | None = Field(default=None, exclude_if=not_)  # from a dry run of an import

    def notes(self, restore: str) -> list[str]:
        """Say what became of secrets and of what was taken back. `restore` names how to restore."""
        left_out = f"left out. To bring back what was forgotten, use {restore}."
        counts = self.forgotten, self.restored, self.corrections_kept, self.secrets
        words = (
            ("message that you forgot was", "messages that you forgot were", left_out),
            ("forgotten message was", "forgotten messages were", "brought back."),
            ("correction of yours was", "corrections of yours were", "kept."),
            ("secret was", "secrets were", "masked."),
        )
        said = zip(counts, words, strict=True)
        return [f"{n:,} {one if n == 1 else many} {end}" for n, (one, many, end) in said if n]

    def count_skipped(self, reasons: Counter[str]) -> None:
        self.skipped, self.skip_reasons = reasons.total(), dict(reasons)


def write_batch(tx: Transaction, batch: Batch, name: str) -> Report:
    report = write_messages(tx, batch.messages, name)
    report.ids = [str(message.id) for message in batch.messages]
    report.count_skipped(batch.skipped)
    return report


def write_messages(tx: Transaction, messages: Sequence[Message], name: str) -> Report:
    """Store a program's messages, each of which has an id. Other text under a known id raises."""
    if not messages:
        return Report()
    user, report = tx.ensure_user(name), Report(users=[name])
    texts = _texts_by_id(tx, user, messages)
    new, differing = [], []
    for message in messages:
        if (id_ := str(message.id)) not in texts:
            texts[id_] = message.text
            new.append(message)
        elif _is_same(texts[id_], message):
            report.duplicates += 1
        else:
            differing.append(message)
    if differing:
        traces = Tombstones(taken_back.load(tx, user, (one.text for one in differing)))
        if ids := [str(one.id) for one in differing if not traces.exactly(str(one.id), one.text)]:
            raise ConflictError(
                f"other text has these ids already: {some_of(ids, 3)}. Nothing was added. "
                "Give the new text a new id, or correct the stored message.",
                ids,
            )
    for batch in batches(new):
        tx.add_messages(user, batch)
    report.added, report.corrections_kept = len(new), len(differing)
    report.secrets = sum(one.text.count(MASK) for one in new)
    return report


def _is_same(stored: str, message: Message) -> bool:
    """An earlier release stored tools' results with no masks."""
    text = without_outcome(message.text)
    return without_outcome(stored) == text or (
        MASK in text and without_outcome(masked(stored)) == text
    )


def held(snapshot: Snapshot, user: User, messages: Sequence[Message], within: Filter) -> set[str]:
    """Return the ids of those whose text is stored under their id, or in their role `within`."""
    stored = _texts_by_id(snapshot, user, messages)
    missing: dict[tuple[str, str], list[str]] = defaultdict(list)
    for one in messages:
        if stored.get(str(one.id)) != one.text:
            missing[role_of(one), one.text].append(str(one.id))
    # Newest first, since a long memory is then rarely read to its start.
    newest_first = snippets.in_spoken_order(snapshot, user, within, backwards=True)
    while missing and (old := next(newest_first, None)):
        missing.pop((role_of(snippets.as_snippet(old)), old.text), None)
    return {str(one.id) for one in messages}.difference(*missing.values())


class ImportWriter:
    """One user's messages during one import. What the user took back is not stored again."""

    def __init__(
        self, tx: Transaction, name: str, report: Report, *, moves_zone: bool, restore: bool
    ) -> None:
        self.tx, self.report, self._moves_zone, self.restores = tx, report, moves_zone, restore
        self.user = tx.ensure_user(name)
        self.traces = Tombstones(taken_back.load(tx, self.user))
        self.first_key = self.last_key() + 1  # all that this import adds has such a key or more
        self.other_text: dict[str, str] = {}  # the file's texts, by ids that hold another
        self.facts: list[str] = []  # for `ImportRecord`
        self._past = past_imports.load(tx, self.user).values()
        self._seen: set[str | None] = set()

    def last_key(self) -> int:
        return (self.tx.last_passage(self.user) or 0) >> PART_BITS

    def stored(self, ids: Iterable[str | None]) -> dict[str, StoredMessage]:
        keys = self.tx.keys_by_id(self.user, [str(id_) for id_ in ids]).values()
        return {one.id: one for one in self.tx.messages_by_key(self.user, keys).values()}

    def in_session(
        self, name: str | None, most: int = _ALL, after: StoredMessage | None = None
    ) -> list[StoredMessage]:
        return self.tx.messages(self.user, Filter.in_session(name), most, after)

    def was_taken_back(self, id_: str | None) -> bool:
        return bool(self.traces and self.traces.by_id.get(fingerprint(id_)))

    def write(self, messages: Iterable[Message], file: "FileLog") -> None:
        for batch in batches(messages):
            stored = self.stored(message.id for message in batch)
            if self._moves_zone or file.day_first is not None:
                self._retime(batch, stored)
            new: dict[str, Message] = {}
            for message in batch:
                self._sort(message, stored, new, file.format)
            if new:
                self.tx.add_messages(self.user, list(new.values()))
                self.report.added += len(new)
                if file.format != "memr3":
                    self.report.secrets += sum(one.text.count(MASK) for one in new.values())

    def complete(self, old: StoredMessage, row: Message, session: str | None) -> None:
        """Give a stored message the speaker, time and session that its table's row now has."""
        if row.time and old.time != row.time.isoformat():
            self.tx.retime(self.user, {old.key: row.time})
        if (old.speaker, old.session) != (row.speaker, session):
            self.tx.relabel(self.user, old, row.speaker, session)
        self.report.completed += 1

    def _sort(
        self,
        message: Message,
        stored: dict[str, StoredMessage],
        new: dict[str, Message],
        format_name: str,
    ) -> None:
        """Put a message among the `new`, or count why it is left out."""
        id_, report = str(message.id), self.report
        held = stored.get(id_) or new.get(id_)
        if held and held.text == message.text:
            report.duplicates += 1
            return
        is_section = format_name == "document"
        trace = self.traces.of(message, is_section=is_section) if self.traces else None
        if held:
            self.other_text[id_] = message.text
        if trace and self.traces.is_corrected(trace):
            report.corrections_kept += 1
        elif trace and not self.restores:
            report.forgotten += 1
        elif not held:
            new[id_] = message
            if trace:
                taken_back.remove(self.tx, self.user, self.traces.by_id[trace.id])
                report.restored += 1
        elif self._may_be_newer(held, message, is_backup=format_name == "memr3"):
            report.conflicts.append(id_)
        else:  # another message with the same id, or an edit of this one: both are kept
            beside = message._replace(id=f"{id_}~{fingerprint(message.text)[:6]}")
            self._sort(beside, self.stored([beside.id]), new, format_name)

    def _may_be_newer(self, held: StoredMessage | Message, given: Message, is_backup: bool) -> bool:
        """Whether the held text may be a program's, or a correction that left no mark."""
        if isinstance(held, Message) or held.session != given.session:
            return False
        is_imported = held.key >= self.first_key or any(i.among([held.key]) for i in self._past)
        return is_backup or not is_imported

    def _retime(self, batch: list[Message], stored: dict[str, StoredMessage]) -> None:
        """Take the file's time where a zone was given, or the day and month had been misread."""
        times = {}
        for message in batch:
            old, time = stored.get(str(message.id)), message.time
            is_first = message.id not in self._seen  # of a repeated id, the first counts
            self._seen.add(message.id)
            if old and time and is_first and (old.text == message.text or self.traces.of(message)):
                is_moved = time.isoformat() != old.time
                if is_moved and (self._moves_zone or far_apart(time, old.time)):
                    times[old.key] = time
        if times:
            self.tx.retime(self.user, times)
            self.report.retimed += len(times)


def far_apart(time: datetime | None, stored: str | None) -> bool:
    """Whether both are times that differ by more than zones do, as a swapped day and month do."""
    if not (time and stored):
        return False
    return abs(instant(time) - instant(datetime.fromisoformat(stored))) > 2 * DAY


def batches(messages: Iterable[Message]) -> Iterator[list[Message]]:
    rest = iter(messages)
    while batch := list(islice(rest, _BATCH)):
        yield batch


def _texts_by_id(snapshot: Snapshot, user: User, messages: Sequence[Message]) -> dict[str, str]:
    keys = snapshot.keys_by_id(user, [str(one.id) for one in messages]).values()
    return {one.id: one.text for one in snapshot.messages_by_key(user, keys).values()}
