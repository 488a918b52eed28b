"""Storing messages, once each."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from itertools import groupby, islice
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field, PrivateAttr

from memr3.memory.storage.protocol import StoredMessage, Transaction, User
from memr3.messages import Message

if TYPE_CHECKING:
    from memr3.memory.ingest.earlier_imports import EarlierImports

_BATCH = 2000


class Report(BaseModel):
    """What `add` or `import_file` did."""

    added: int = 0
    duplicates: int = 0  # already present
    retimed: int = 0  # of those, how many got another time from `day_first` or `timezone`
    records: int = 0  # facts, summaries and profile lines, from an export
    conflicts: list[str] = Field(default_factory=list)  # known ids with other text; not stored
    skipped: int = 0
    skip_reasons: dict[str, int] = Field(default_factory=dict)
    users: list[str] = Field(default_factory=list)
    ids: list[str] = Field(default_factory=list)  # from `add` only: each message's id, in order
    formats: list[str] = Field(default_factory=list)
    encodings: list[str] = Field(default_factory=list)  # those met that are not UTF-8
    warnings: list[str] = Field(default_factory=list)
    _conflicting: set[tuple[int, str]] = PrivateAttr(default_factory=set)  # each user and id

    def count_skipped(self, reasons: Counter[str]) -> None:
        self.skipped, self.skip_reasons = reasons.total(), dict(reasons)


def write_messages(
    tx: Transaction,
    messages: Iterable[Message],
    default_user: str,
    *,
    retime: bool = False,
    earlier: "EarlierImports | None" = None,
) -> Report:
    """Each message has an id. It goes to its own user if it names one."""
    report = Report()
    users: dict[str, None] = {}
    seen: set[tuple[int, str | None]] = set()

    def user_and_file(message: Message) -> tuple[str, int]:
        """A file is stored before the next is matched with the store."""
        return message.user or default_user, earlier.log.files_begun if earlier else 0

    for (name, _), group in groupby(messages, user_and_file):
        users[name] = None
        user = tx.ensure_user(name)
        theirs = earlier.matched(user, group) if earlier else group  # noqa: B031
        while batch := list(islice(theirs, _BATCH)):
            keys = tx.keys_by_id(user, [str(message.id) for message in batch]).values()
            stored = {one.id: one for one in tx.messages_by_key(user, keys).values()}
            if earlier:
                earlier.complete(user, batch, stored)
            if retime and (times := _other_times(user, batch, stored, seen)):
                tx.retime(user, times)
                report.retimed += len(times)
            if new := _new_messages(user, batch, stored, report):
                tx.add_messages(user, new)
                report.added += len(new)
    report.users = list(users)
    return report


def _other_times(
    user: User,
    batch: list[Message],
    stored: dict[str, StoredMessage],
    seen: set[tuple[int, str | None]],
) -> dict[int, datetime]:
    """By key, the times that differ from the stored ones. Of a repeated id, the first counts."""
    times = {}
    for text, id_, _, time, *_ in batch:
        old = None if (user.key, id_) in seen else stored.get(str(id_))
        if old and time and old.text == text and old.time != time.isoformat():
            times[old.key] = time
        seen.add((user.key, id_))
    return times


def _new_messages(
    user: User, batch: list[Message], stored: dict[str, StoredMessage], report: Report
) -> list[Message]:
    """Those whose ids are new. The others are counted in the report."""
    texts, new = {id_: message.text for id_, message in stored.items()}, []
    for message in batch:
        if (id_ := str(message.id)) not in texts:
            texts[id_] = message.text
            new.append(message)
        elif texts[id_] == message.text:
            report.duplicates += 1
        else:
            report.conflicts.append(id_)
            report._conflicting.add((user.key, id_))
    return new
