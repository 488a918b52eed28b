"""The commands that fill a store or write it out: import, index, export and copy."""

import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from memr3.cli.options import DryRun, Json, OneUser
from memr3.cli.stores import StoreFlags, UserFlags, require_names
from memr3.cli.terminal import progress_bar, say, say_json, say_result
from memr3.core.errors import InputError
from memr3.core.printable import counted, printable_json, some_of

if TYPE_CHECKING:
    from memr3.memory.ingest.writer import Report
    from memr3.memory.store import Memory

_LONG_EMBEDDING = 500  # passages
_COPIED = "user", "message", "vector", "record", "strength"
_COLUMN = "FIELD=HEADER names a CSV's column for text, speaker, time or session. FIELD= says none."


@dataclass
class ImportFlags:
    dry_run: DryRun = False
    restore: Annotated[bool, Option("--restore", help="Bring back forgotten messages.")] = False
    merge_users: Annotated[
        bool, Option("--merge-users", help="Give all of a file of several users to --user.")
    ] = False
    day_first: Annotated[bool, Option("--day-first", help="Read 1/2 as 1 February.")] = False
    month_first: Annotated[bool, Option("--month-first", help="Read 1/2 as 2 January.")] = False
    timezone: Annotated[str | None, Option(help="Your time zone, such as Europe/Lisbon.")] = None
    encoding: Annotated[str | None, Option(help="Such as gbk. By default, detected.")] = None
    column: Annotated[list[str] | None, Option(help=_COLUMN)] = None

    def given(self) -> dict[str, Any]:
        """Return the arguments for `Memory.import_file`."""
        if self.day_first and self.month_first:
            raise InputError(
                "--day-first and --month-first contradict each other. Give one of them."
            )
        given = vars(self).copy()
        given["day_first"] = False if given.pop("month_first") else self.day_first or None
        given["columns"] = dict(map(_column, given.pop("column") or ())) or None
        return given


def _column(pair: str) -> tuple[str, str]:
    from memr3.importers.options import COLUMN_FIELDS

    field, equals, header = pair.partition("=")
    if field not in COLUMN_FIELDS or not equals or pair == "text=":
        advice = f"The fields are {', '.join(COLUMN_FIELDS)}, as in --column text=Body."
        raise InputError(f"--column {pair} is not FIELD=HEADER. {advice}")
    return field, header


def import_(
    file: Annotated[Path, Argument(help="A chat export: a file, a zip or a folder.")],
    store: UserFlags,
    flags: ImportFlags,
    as_json: Json = False,
) -> None:
    """Store the messages of a chat export.

    Reads ChatGPT, Claude, Gemini, DeepSeek and Grok exports; Claude Code, Codex and Gemini CLI
    logs; WhatsApp, Telegram, Slack, Messenger, Instagram, Discord and LINE; OpenAI-style, ShareGPT
    and LangChain JSON; CSV, text and Markdown; and memr3's own export. Importing again adds only
    what is new.
    """
    options = flags.given()
    if not os.path.lexists(file.expanduser()):  # before a typo leaves an empty store behind
        raise InputError(f"there is no file or folder at {file}. Check the path.")
    with ExitStack() as stack:
        if flags.dry_run and store.is_missing:  # nor must a preview leave one
            preview = Path(stack.enter_context(TemporaryDirectory()), "preview.db")
            store = replace(store, db=str(preview), no_embeddings=True)
        memory = stack.enter_context(store.open(create=True))
        with progress_bar("Reading") as progress:
            report = memory.import_file(file, user=store.user, progress=progress, **options)
        if as_json:
            say_json(report.model_dump(exclude={"ids"}), indent=None)
        else:
            _show_report(report, flags.dry_run)
            if report.import_id:
                whose = report.users[0] if len(report.users) == 1 else "NAME"
                undo = store.command("forget", "--import", report.import_id, user=whose)
                say(f"To undo it{', for each user' * (whose == 'NAME')}: {undo}", err=True)
        if not flags.dry_run:
            _embed(memory)


def _show_report(report: "Report", dry_run: bool) -> None:
    add, correct, gain = "Added", "corrected", "gained"
    if dry_run:
        add, correct, gain = "Would add", "to correct", "to gain"
    counts = [
        f"{add} {counted(report.added, 'message')}",
        f"{report.duplicates:,} already present",
        f"{report.skipped:,} skipped",
        report.retimed and f"{counted(report.retimed, 'time')} {correct}",
        report.completed and f"{report.completed:,} {gain} the new columns",
        report.placed and f"{report.placed:,} {gain} a project or branch",
        report.records and f"{report.records:,} facts and summaries",
        report.conflicts and f"{counted(len(report.conflicts), 'conflict')} not stored",
    ]
    say("; ".join(str(part) for part in counts if part) + ".")
    for note in report.notes("--restore"):
        say(note)
    for reason, count in sorted(report.skip_reasons.items(), key=lambda pair: -pair[1]):
        say(f"skipped {count:,}: {reason}", indent=2)
    formats = ", ".join(report.formats).replace("document", "document (no chat format matched)")
    say(f"Read as: {formats}")
    if report.encodings:
        say(f"Encoding: {', '.join(report.encodings)}")
    if report.users:
        say(f"{'Users' if len(report.users) > 1 else 'User'}: {some_of(report.users)}")
    if dry_run:
        say("Nothing was stored. Leave out --dry-run to import.")


def index(
    store: StoreFlags,
    rebuild: Annotated[bool, Option("--rebuild", help="Index and embed all afresh.")] = False,
    embeddings: Annotated[
        Literal["default", "multilingual"] | None, Option(help="With --rebuild: the new embedder.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Embed what is not embedded yet, the newest first. It can be stopped and resumed."""
    if embeddings and not rebuild:
        raise InputError("--embeddings means embedding afresh. Add --rebuild.")
    with replace(store, no_embeddings=store.no_embeddings and not embeddings).open() as memory:
        count = _embed(memory, rebuild=rebuild, embeddings=embeddings or "auto")
    words = f"{'Rebuilt the word index. ' if rebuild else ''}Embedded {counted(count, 'passage')}."
    say_result(as_json, {"embedded": count, "rebuilt": rebuild}, words)


def _embed(memory: "Memory", **options: Any) -> int:
    """Run `Memory.index` under a progress bar. Before a long job, say that nobody need wait."""
    with progress_bar("Embedding") as update:

        def progress(done: int, total: int) -> None:
            if not done and total > _LONG_EMBEDDING:
                job = f"{total:,} passages are being embedded, the newest first."
                safe = "Ctrl-C is safe, and memr3 index goes on from there."
                say(f"You can search already. {job} {safe}", err=True)
            update(done, total)

        return memory.index(progress=progress, **options)


def export(
    store: StoreFlags,
    file: Annotated[Path | None, Argument(help="Where to write. By default, stdout.")] = None,
    user: OneUser = None,
    as_json: Json = False,
) -> None:
    """Write all users' messages as JSONL, which `memr3 import` reads back."""
    with store.open() as memory:
        if user is not None and not memory.knows(user):
            require_names(memory, user)
        users = [user] if user else memory.users()
        whose = f'user "{user}"' if user else counted(len(users), "user")
        if file and str(file) != "-":
            count = memory.export(file, user=user)
            words = f"Exported {counted(count, 'message')} of {whose}."
            say_result(as_json, {"exported": count, "users": users}, words)
            return
        with TemporaryDirectory() as folder:  # so that a slow pipe does not hold the store
            count = memory.export(whole := Path(folder, "export.jsonl"), user=user)
            with whole.open(encoding="utf-8", newline="\n") as lines:
                sys.stdout.buffer.writelines(printable_json(line).encode() for line in lines)
    say(f"Exported {counted(count, 'message')} of {whose}.", err=True)


def copy(
    source: Annotated[str, Argument(help="A store's file or postgresql:// URL.")],
    target: Annotated[str, Argument(help="Another, which is made if need be.")],
    as_json: Json = False,
) -> None:
    """Copy a store into another, without embedding again.

    It checks the counts. If it is interrupted, run it again.
    """
    from memr3.memory.transfer import copy_store

    if (store := StoreFlags(source)).is_missing:
        raise InputError(f"no store at {store.name}. Give the source first.")
    with (
        store.open_storage() as origin,
        StoreFlags(target).open_storage(create=True) as destination,
        progress_bar("Copying") as progress,
    ):
        report = copy_store(origin, destination, progress)
    counts = {f"{kind}s": report.in_target[f"{kind}s"] for kind in _COPIED}
    listed = ", ".join(counted(count, kinds[:-1]) for kinds, count in counts.items() if count)
    words = f"Copied to {destination.name}, and found there: {listed or 'the keys'}."
    say_result(as_json, counts, words)
    if report.erased:
        say(f"Erased there, as in the source: {counted(report.erased, 'old message')}.", err=True)
    if report.left_out:
        left_out = counted(report.left_out, "message")
        say(f"Left out, as forgotten or corrected in the target: {left_out}.", err=True)
