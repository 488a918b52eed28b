"""A file's messages, into the store in one transaction."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from memr3.errors import InputError
from memr3.importers import ImportLog, ImportOptions, read_messages
from memr3.memory.database import Database
from memr3.memory.layers import backup
from memr3.memory.users import user_name
from memr3.memory.writing import Report, write_messages
from memr3.messages import Message

_REPORT_EVERY = 500


def import_messages(
    database: Database,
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
    with database.apart() as own, own.write() as db:
        settles_times = any(options.get(key) is not None for key in ("day_first", "timezone"))
        report = write_messages(db, messages, name, retime=settles_times)
        qualify_ids = user is not None and log.names_many_users
        if left_out := backup.restore(db, log.records, user, qualify_ids, report):
            log.skipped["record of an unknown kind, or whose messages are not here"] += left_out
        if dry_run:
            db.rollback()
    report.count_skipped(log.skipped)
    report.formats, report.warnings = log.formats, log.warnings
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
