"""A file's messages, into the store in one transaction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from memr3.errors import InputError
from memr3.importers import ImportLog, ImportOptions, read_messages
from memr3.memory.arguments import user_name
from memr3.memory.ingest.writer import Report, write_messages
from memr3.memory.storage.protocol import Storage, Transaction
from memr3.messages import Message

# Stores an export's other lines, and returns how many it left out: `layers.backup.restore`.
Restore = Callable[[Transaction, Sequence[dict[str, Any]], str | None, bool, Report], int]

_REPORT_EVERY = 500


def import_messages(
    storage: Storage,
    restore: Restore,
    path: Path,
    user: str | None,
    dry_run: bool,
    progress: Callable[[int, int], None] | None,
    options: dict[str, Any],
) -> Report:
    known = [field.name for field in fields(ImportOptions)]
    if unknown := options.keys() - set(known):
        raise InputError(f"import has no option {min(unknown)!r}. It has: {', '.join(known)}.")
    name, log = user_name(user), ImportLog()
    messages = read_messages(path, ImportOptions(**options), log)
    if user is not None:
        messages = _for_one_user(messages, log)
    if progress:
        messages = _reporting(messages, log, progress)
    with storage.write() as tx:
        settles_times = any(options.get(key) is not None for key in ("day_first", "timezone"))
        report = write_messages(tx, messages, name, retime=settles_times)
        qualify_ids = user is not None and log.names_many_users
        if left_out := restore(tx, log.records, user, qualify_ids, report):
            log.skipped["record of an unknown kind, or whose messages are not here"] += left_out
        if dry_run:
            tx.rollback()
    report.count_skipped(log.skipped)
    report.formats, report.warnings, report.encodings = log.formats, log.warnings, log.encodings
    return report


def _for_one_user(messages: Iterable[Message], log: ImportLog) -> Iterator[Message]:
    """Several users' ids and sessions would collide, so each keeps its old user's name in front."""
    for message in messages:
        if message.user is None:
            yield message
        elif log.names_many_users:
            session = message.session and f"{message.user}/{message.session}"
            yield message._replace(user=None, id=f"{message.user}/{message.id}", session=session)
        else:
            yield message._replace(user=None)


def _reporting(
    messages: Iterable[Message], log: ImportLog, progress: Callable[[int, int], None]
) -> Iterator[Message]:
    for count, message in enumerate(messages):
        if count % _REPORT_EVERY == 0:
            progress(log.bytes_read, log.bytes_total)
        yield message
    progress(log.bytes_total, log.bytes_total)
