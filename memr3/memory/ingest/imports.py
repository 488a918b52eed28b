"""A file's messages, into the store in one transaction."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from memr3.core.arguments import user_name
from memr3.core.errors import InputError
from memr3.core.messages import Message, mended
from memr3.core.printable import some_of
from memr3.importers import ImportLog, ImportOptions, read_messages
from memr3.importers.input_files import InputFile
from memr3.memory import past_imports
from memr3.memory.ingest.backlog import Progress
from memr3.memory.ingest.matching import Matcher
from memr3.memory.ingest.preview import Preview
from memr3.memory.ingest.writer import ImportWriter, Report
from memr3.memory.past_imports import ImportRecord
from memr3.memory.storage.protocol import Storage, Transaction

# Stores an export's other lines, and counts those that it left out: `notes.backup.restore`.
Restore = Callable[
    [Transaction, Sequence[dict[str, Any]], Callable[[str | None], ImportWriter], bool, Report],
    Counter[str],
]

_REPORT_EVERY = 500


def import_messages(
    storage: Storage,
    restore_lines: Restore,
    path: Path | InputFile,
    user: str | None,
    merge_users: bool,
    dry_run: bool,
    restore: bool,
    progress: Progress | None,
    options: dict[str, Any],
) -> Report:
    known = [field.name for field in fields(ImportOptions)]
    if unknown := options.keys() - set(known):
        raise InputError(f"import has no option {min(unknown)!r}. It has: {', '.join(known)}.")
    user, log = None if user is None else user_name(user), ImportLog()
    how, report, matchers = ImportOptions(**options), Report(), dict[str, Matcher]()

    def matcher(named: str | None = None) -> Matcher:
        if (whose := user_name(user or named)) not in matchers:
            writer = ImportWriter(tx, whose, report, moves_zone=bool(how.timezone), restore=restore)
            matchers[whose] = Matcher(writer, how)
        return matchers[whose]

    messages = read_messages(path, how, log, lambda *file: matcher().known_order(*file))
    if user is not None:
        messages = _for_one_user(messages, log, path.name, merge_users)
    messages = _watched(messages, log, progress or (lambda *_: None))
    if dry_run:
        report.preview = Preview()
        messages = report.preview.watch(messages, log)
    with storage.write(several_users=user is None) as tx:
        # A file is stored before the next is matched with the store.
        for (named, file), of_file in groupby(messages, lambda one: (one.user, log.file)):
            matcher(named).write(file, of_file)
        qualify_ids = user is not None and log.names_many_users
        log.skipped += restore_lines(
            tx, log.records, lambda name: matcher(name).writer, qualify_ids, report
        )
        writers = [one.writer for one in matchers.values()]
        report.import_id = _record(writers, mended(path.name), log.formats)
        if dry_run:
            report.import_id = None
            tx.rollback()
    report.users = list(matchers)
    report.count_skipped(log.skipped)
    report.formats, report.encodings = log.formats, log.encodings
    report.warnings += log.warnings
    if report.conflicts:
        report.warnings.append(
            f"the store has other text for these messages, and kept it, since it may be newer: "
            f"{some_of(report.conflicts, 3)}. To take the file's text, run: memr3 correct ID TEXT"
        )
    return report


def _record(writers: Iterable[ImportWriter], file: str, formats: list[str]) -> str | None:
    """Record the import for each user who got something, and return its id if any did."""
    id_, now, is_recorded = secrets.token_hex(4), datetime.now().astimezone(), False
    for one in writers:
        first, last = one.first_key, one.last_key()
        spans = [(first, last)] if first <= last else []
        if spans or one.facts:
            made = ImportRecord(time=now, file=file, formats=formats, spans=spans, facts=one.facts)
            past_imports.save(one.tx, one.user, id_, made)
            is_recorded = True
        one.tx.drop_user_if_empty(one.user)
    return id_ if is_recorded else None


def _for_one_user(
    messages: Iterable[Message], log: ImportLog, file: str, merge_users: bool
) -> Iterator[Message]:
    """Take the file's own users off its messages. Refuse several, unless they are to be merged."""
    names: set[str | None] = set()
    for message in messages:
        if log.names_many_users and not merge_users:
            break
        if log.names_many_users and (old := message.user):  # or their ids would collide
            session = message.session and f"{old}/{message.session}"
            message = message._replace(id=f"{old}/{message.id}", session=session)
        names.add(message.user)
        yield message if message.user is None else message._replace(user=None)
    names |= {str(line["user"]) for line in log.records if line.get("user")}
    if not merge_users and (log.names_many_users or len(names - {None}) > 1):
        raise InputError(
            f"{file} holds several users, who would become one. Import each user's own export, or "
            "keep them apart with memr3 import FILE and no --user. To merge them, add "
            "--merge-users, or in Python merge_users=True."
        )


def _watched(messages: Iterable[Message], log: ImportLog, progress: Progress) -> Iterator[Message]:
    for count, message in enumerate(messages):
        if count % _REPORT_EVERY == 0:
            progress(log.bytes_read, log.bytes_total)
        yield message
    progress(log.bytes_total, log.bytes_total)
