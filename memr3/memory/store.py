"""`Memory`: the embedded store's front."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self

from memr3.errors import InputError, MemR3Warning
from memr3.memory import backlog, reading
from memr3.memory.database import Database
from memr3.memory.embedder import Embedder
from memr3.memory.intake import read_batch
from memr3.memory.searching import Reranker, Searcher
from memr3.memory.users import find_user, user_name
from memr3.memory.writing import Report, write_messages
from memr3.times import When, parse_period, parse_time
from memr3.types import Request, Snippet

Progress = Callable[[int, int], None]  # done, total


class Memory:
    """Messages in one SQLite file, searched by words and by meaning. Safe from several threads.

    Args:
        path: The file, which is made if need be. With none, the store is in RAM.
        embeddings: "auto" (what the file was made with, else the default model), None for words
            only, "multilingual", or any LangChain `Embeddings`.
        reranker: A function from a query and texts to scores, such as `models.CrossEncoder()`.

    Wherever `user` is left out, it is the one user named "default", never all users.
    """

    round_tokens = 1280  # it serves single turns, so five of them would be a thin round

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        *,
        embeddings: Any = "auto",
        reranker: Reranker | None = None,
    ) -> None:
        in_ram = path is None or path == ":memory:"
        self._database = Database(None if in_ram else Path(path or "").expanduser())
        try:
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
        with self._database.write() as db:
            report = write_messages(db, batch, name)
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

        source = Path(path).expanduser()
        return _warn_of(import_messages(self._database, source, user, dry_run, progress, options))

    def index(self, *, progress: Progress | None = None) -> int:
        """Embed the passages that have no vector yet, and return how many. It can be resumed."""
        with self._database.read() as db:
            pending = backlog.pending(db)
        if not pending or not self._embedder.ready(asked_to_index=True):
            return 0
        return backlog.embed(self._database, self._embedder, pending, progress)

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
        return self._searcher.search(request)

    def messages(self, *, user: str | None = None, session: str | None = None) -> list[Snippet]:
        """Whole messages, by time, ties in the order added."""
        with self._database.read() as db:
            found = find_user(db, user_name(user))
            return list(reading.whole_messages(db, found.key, session)) if found else []

    def users(self) -> list[str]:
        """The names of the users who have something stored."""
        with self._database.read() as db:
            return [name for (name,) in db.execute("SELECT name FROM users ORDER BY name")]

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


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
