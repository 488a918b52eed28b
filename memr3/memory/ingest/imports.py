"""A file's messages, into the store in one transaction."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from memr3.errors import InputError
from memr3.importers import ImportLog, ImportOptions, read_messages
from memr3.memory.arguments import user_name
from memr3.memory.ingest.earlier_imports import EarlierImports
from memr3.memory.ingest.writer import Report, write_messages
from memr3.memory.storage.protocol import Storage, Transaction
from memr3.messages import Message
from memr3.text.languages import mostly_english
from memr3.text.words import ordered_terms

# Stores an export's other lines, and returns how many it left out: `layers.backup.restore`.
Restore = Callable[[Transaction, Sequence[dict[str, Any]], str | None, bool, Report], int]

_REPORT_EVERY = 500
_SAMPLED_MESSAGES, _SAMPLED_CHARACTERS = 100, 500
_FEWEST_WORDS = 20  # distinct ones, to tell a language by


def import_messages(
    storage: Storage,
    restore: Restore,
    path: Path,
    user: str | None,
    dry_run: bool,
    progress: Callable[[int, int], None] | None,
    options: dict[str, Any],
    embeds_english_only: bool,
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
    sample = _LanguageSample()
    messages = sample.taking_from(messages)
    with storage.write(several_users=user is None) as tx:
        settles_times = any(options.get(key) is not None for key in ("day_first", "timezone"))
        earlier = EarlierImports(tx, log)
        report = write_messages(tx, messages, name, retime=settles_times, earlier=earlier)
        if name in report.users:
            earlier.drop_documents(tx.ensure_user(name))
        qualify_ids = user is not None and log.names_many_users
        if left_out := restore(tx, log.records, user, qualify_ids, report):
            log.skipped["record of an unknown kind, or whose messages are not here"] += left_out
        if dry_run:
            tx.rollback()
    report.count_skipped(log.skipped)
    report.formats, report.warnings, report.encodings = log.formats, log.warnings, log.encodings
    if embeds_english_only and report.added and sample.is_foreign():
        report.warnings.append(
            "most of this text is not English, and the multilingual embedder would search it "
            "better. To switch, run: memr3 index --rebuild --embeddings multilingual "
            f"--db {shlex.quote(storage.name)}"
        )
    return report


class _LanguageSample:
    """The starts of some messages, evenly spaced over an import of any length."""

    def __init__(self) -> None:
        self._texts: list[str] = []

    def taking_from(self, messages: Iterable[Message]) -> Iterator[Message]:
        step = 1
        for count, message in enumerate(messages):
            if count % step == 0:
                self._texts.append(message.text[:_SAMPLED_CHARACTERS])
                if len(self._texts) == 2 * _SAMPLED_MESSAGES:
                    self._texts, step = self._texts[::2], 2 * step
            yield message

    def is_foreign(self) -> bool:
        found = ordered_terms(" ".join(self._texts))
        words = {term for term in found if term.isalpha()}
        return len(words) >= _FEWEST_WORDS and not mostly_english(found)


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
