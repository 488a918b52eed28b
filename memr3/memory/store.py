"""`Memory`: the embedded store's front."""

import os
import sqlite3
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

from memr3.errors import InputError, MemR3Warning, StoreError
from memr3.memory import backlog, changing, exporting, reading, repair
from memr3.memory.backlog import Progress
from memr3.memory.database import LONG_WAIT, SHORT_WAIT, Database
from memr3.memory.embedder import Embedder
from memr3.memory.faults import CannotWriteError, DamagedError
from memr3.memory.intake import read_batch
from memr3.memory.layers.facts import Facts
from memr3.memory.layers.front import LayeredMemory
from memr3.memory.layers.records import Access
from memr3.memory.layers.stack import Stack
from memr3.memory.scrubbing import scrub
from memr3.memory.searching import Reranker, Searcher
from memr3.memory.users import find_user, label, user_name
from memr3.memory.writing import Report, write_messages
from memr3.text import words
from memr3.times import When, parse_period, parse_time
from memr3.types import Request, Snippet

T = TypeVar("T")

_WAIT_FOR_READERS = 30.0  # seconds


class Memory(LayeredMemory):
    """Messages in one SQLite file, searched by words and by meaning. Safe from several threads.

    Args:
        path: The file, which is made if need be. With none, the store is in RAM.
        embeddings: "auto" (what the file was made with, else the default model), None for words
            only, "default", "multilingual", or any LangChain `Embeddings`.
        reranker: A function from a query and texts to scores, such as `models.CrossEncoder()`.
        layers: What a search covers besides messages and the facts set by hand: any of "facts",
            "links", "summaries" and "profile".
        forgetting: The days in which a message that is never recalled fades to 37% of its strength.

    Wherever `user` is left out, it is the one user named "default". Only `export` then
    covers all users.
    """

    round_tokens = 1280  # it serves single turns, so five of them would be a thin round

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        *,
        embeddings: Any = "auto",
        reranker: Reranker | None = None,
        layers: Iterable[str] | str | None = None,
        forgetting: float | None = None,
    ) -> None:
        access = Access(self._read, self._write, self._write_if_free, self._erase)
        self._stack = Stack(access, layers, forgetting, ranking=(embeddings, reranker))
        self.facts = Facts(access, self._stack.graphs)
        in_ram = path is None or path == ":memory:"
        self._database = Database(None if in_ram else _as_path(path))
        try:
            repair.check(self._database)
            self._scrub_if_free()
            self._embedder = Embedder(self._database, embeddings)
        except BaseException:
            self._database.close()
            raise
        self._searcher = Searcher(self._database, self._embedder, reranker)

    def add(
        self,
        messages: Iterable[Any] | Mapping[str, Any] | str,
        *,
        user: str | None = None,
        session: str | None = None,
    ) -> Report:
        """Store messages, all or none. They are searchable by their words at once.

        Each is a string, a LangChain message, or a dict with "text" and any of "id", "speaker",
        "time", "session" and "metadata".
        """
        name = user_name(user)
        skipped: Counter[str] = Counter()
        batch = list(read_batch(messages, session, skipped))
        report = self._write(lambda db: write_messages(db, batch, name))
        report.ids = [str(message.id) for message in batch]
        report.count_skipped(skipped)
        return _warn_of(report)

    def import_file(
        self,
        path: str | PathLike[str],
        *,
        user: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        **options: Any,
    ) -> Report:
        """Store the messages of a chat export, all or none. Importing it again changes nothing."""
        from memr3.memory.importing import import_messages

        work = partial(import_messages, self._database, _as_path(path), user, dry_run, progress)
        return _warn_of(self._mending(lambda: work(options)))

    def index(
        self, *, rebuild: bool = False, embeddings: Any = "auto", progress: Progress | None = None
    ) -> int:
        """Embed the passages that have no vector yet, and return how many. It can be resumed.

        `rebuild` first makes the word index afresh and drops the vectors. With it, `embeddings`
        names the store's embedder from now on.
        """
        if rebuild:
            with self._database.write():  # refuse a read-only store before any work
                pass
            repair.rebuild(self._database)
            self._embedder.start_afresh(embeddings)
            self._scrub_if_free()
        elif not (isinstance(embeddings, str) and embeddings == "auto"):
            raise InputError("another embedder means embedding afresh. Add rebuild=True.")
        if embeddings is None:
            return 0
        return self._mending(lambda: backlog.embed_all(self._database, self._embedder, progress))

    def search(
        self,
        query: str,
        *,
        k: int = 10,
        user: str | None = None,
        session: str | None = None,
        since: When | None = None,
        until: When | None = None,
        now: When | None = None,
    ) -> list[Snippet]:
        """The best `k` passages. Filters apply first. `now` dates a query's "last week"."""
        start, end = parse_period(since, until)
        asked_at = parse_time(now, "now")
        return self.retrieve(Request(query, k, frozenset(), user, session, start, end, asked_at))

    def retrieve(self, request: Request) -> list[Snippet]:
        """The backend protocol: `search`, less the ids in `request.exclude`."""
        if not isinstance(request.query, str):
            raise InputError(f"the query is {request.query!r:.60}. Give a string.")
        if not isinstance(request.k, Integral) or request.k < 1:
            raise InputError(f"k is {request.k!r}. Give a whole number, 1 or more.")
        return self._mending(lambda: self._stack.search(request, self._searcher.search))

    def messages(self, *, user: str | None = None, session: str | None = None) -> list[Snippet]:
        """Whole messages, by time, ties in the order added."""
        session = None if session is None else label(session, "session")

        def whole_messages(db: sqlite3.Connection) -> list[Snippet]:
            found = find_user(db, user_name(user))
            return list(reading.whole_messages(db, found.key, session)) if found else []

        return self._read(whole_messages)

    def users(self) -> list[str]:
        """The names of the users who have something stored."""
        with self._database.read() as db:
            return [name for (name,) in db.execute("SELECT name FROM users ORDER BY name")]

    def sessions(self, *, user: str | None = None) -> list[exporting.Session]:
        """Each session's `name`, count of `messages`, and `first` and `last` time."""
        return self._read(lambda db: exporting.sessions(db, user_name(user)))

    def vectors(self, *, user: str | None = None) -> Iterator[tuple[Snippet, list[float]]]:
        """Each embedded passage with its unit vector, for moving to another engine."""
        return exporting.vectors(self._database, user_name(user))

    def export(self, path: str | PathLike[str], *, user: str | None = None) -> int:
        """Write JSONL that imports back to an equal store, and return how many messages.

        It is a backup: with no `user`, it holds every user.
        """
        name = None if user is None else user_name(user)
        return self._mending(lambda: exporting.export(self._database, _as_path(path), name))

    def correct(self, id: str, text: str, *, user: str | None = None) -> None:
        """Replace a message's text. The old text is erased as by `forget`."""
        name, id_ = user_name(user), label(id, "the id")
        self._write(lambda db: changing.correct(db, name, id_, text))
        self._erase()

    def forget(
        self,
        *,
        ids: Iterable[str] | str | None = None,
        session: str | None = None,
        user: str | None = None,
        since: When | None = None,
        until: When | None = None,
        dry_run: bool = False,
    ) -> int:
        """Erase the user's messages that meet every condition given, and return how many.

        `user` alone means all of that user. A passage's id stands for its whole message. The file
        is rewritten, so that the text leaves its bytes: forget many ids in one call.
        """
        target = changing.Target.of(ids, session, user, since, until)
        if dry_run:
            return len(self._read(lambda db: changing.select(db, target)))
        count = self._write(lambda db: changing.forget(db, target))
        self._erase()
        return count

    def close(self) -> None:
        with suppress(StoreError):
            self._scrub_if_free()
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def attempt() -> T:
            with self._database.read() as db:
                return work(db)

        return self._mending(attempt)

    def _write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def attempt() -> T:
            with self._database.write() as db:
                return work(db)

        return self._mending(attempt)

    def _write_if_free(self, work: Callable[[sqlite3.Connection], object]) -> None:
        """For what a search notes on its way, which must neither fail it nor hold it up."""
        with suppress(CannotWriteError, DamagedError), self._database.write(SHORT_WAIT) as db:
            work(db)

    def _mending(self, work: Callable[[], T]) -> T:
        """If the work meets damage, rebuild the indexes and try once more."""
        with suppress(DamagedError):
            return work()
        repair.rebuild(self._database)
        self._scrub_if_free()
        return work()

    def _erase(self) -> None:
        """Clear what was just deleted out of this process's caches and the file's bytes."""
        self._searcher.clear()
        self._stack.clear()
        words.clear_cache()
        try:
            self._mending(lambda: scrub(self._database, LONG_WAIT, _WAIT_FOR_READERS))
        except CannotWriteError as error:
            raise StoreError(
                f"no search finds the old text now, but it is still in the file's bytes: {error} "
                "The next forget, or opening the store again, erases it."
            ) from error

    def _scrub_if_free(self) -> None:
        """Finish an erasure that was cut short, unless that would mean waiting."""
        with suppress(CannotWriteError, DamagedError):
            scrub(self._database, 0, 0)


def _as_path(given: Any) -> Path:
    with suppress(TypeError, ValueError, RuntimeError):
        if given and b"\0" not in os.fsencode(given):
            return Path(given).expanduser()
    raise InputError(f"the path is {given!r:.60}. Give a file's name.")


def _warn_of(report: Report) -> Report:
    if report.conflicts:
        more = len(report.conflicts) - 3
        report.warnings.append(
            f"the store holds other text under these ids, and kept it: "
            f"{', '.join(report.conflicts[:3])}{f' and {more:,} more' if more > 0 else ''}. "
            "Give the new text a new id, or correct the stored message."
        )
    for message in report.warnings:
        warnings.warn(message, MemR3Warning, stacklevel=3)
    return report
