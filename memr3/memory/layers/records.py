"""Facts, summaries and profile lines as rows, each tied to the messages it came from."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel, Field

T = TypeVar("T")
Mode = Literal["set", "add", "end"]


class Body(BaseModel, defer_build=True):
    kind: ClassVar[str]
    time: datetime | None = None


class Claim(Body):
    """One statement of a fact. What holds when is worked out from all of them, in time order."""

    kind = "fact"
    subject: str = Field(min_length=1)
    relation: str = Field(min_length=1)
    value: str = Field(min_length=1)
    mode: Mode
    learned: datetime


class Summary(Body):
    """Of one sitting: a session's messages of one day, or as many of them as one call reads."""

    kind = "summary"
    text: str
    extractive: bool


class Overview(Summary):
    kind = "overview"


class Preference(Body):
    """A speaker's own sentence. A later one on the same topic replaces it."""

    kind = "preference"
    speaker: str
    text: str
    topic: str


KINDS: dict[str, type[Body]] = {body.kind: body for body in (Claim, Summary, Overview, Preference)}
B = TypeVar("B", bound=Body, covariant=True)


class Source(NamedTuple):
    key: int
    id: str
    session: str | None


class Record(NamedTuple, Generic[B]):
    key: int
    body: B
    sources: list[Source]  # none for a fact set by hand


class Transaction(Protocol):
    def __call__(self, work: Callable[[sqlite3.Connection], T]) -> T: ...


class Access(NamedTuple):
    """The store's own ways to read, write and finish an erasure."""

    read: Transaction
    write: Transaction
    write_if_free: Callable[[Callable[[sqlite3.Connection], Any]], None]
    erase: Callable[[], None]


def insert(db: sqlite3.Connection, user: int, body: Body, messages: Iterable[int] = ()) -> None:
    row = (user, body.kind, body.model_dump_json())
    key = db.execute("INSERT INTO records (user, kind, body) VALUES (?, ?, ?)", row).lastrowid
    db.executemany("INSERT INTO sources VALUES (?, ?)", ((key, one) for one in set(messages)))


def load(db: sqlite3.Connection, user: int, body: type[B], after: int = 0) -> list[Record[B]]:
    """In the order made."""
    where = "r.user = ? AND r.kind = ? AND r.key > ?"
    rows = db.execute(f"SELECT key, body FROM records r WHERE {where}", (user, body.kind, after))
    found = {key: Record(key, body.model_validate_json(text), []) for key, text in sorted(rows)}
    for key, *source in db.execute(
        f"""SELECT r.key, m.key, m.id, m.session FROM records r
            CROSS JOIN sources s ON s.record = r.key CROSS JOIN messages m ON m.key = s.message
            WHERE {where} ORDER BY r.key, s.message""",
        (user, body.kind, after),
    ):
        found[key].sources.append(Source(*source))
    return list(found.values())


def delete(db: sqlite3.Connection, keys: Sequence[int]) -> None:
    db.executemany("DELETE FROM sources WHERE record = ?", zip(keys))
    db.executemany("DELETE FROM records WHERE key = ?", zip(keys))


def drop_drawn_from(
    db: sqlite3.Connection, messages: Sequence[int], kinds: Iterable[str] = KINDS
) -> None:
    rows = db.execute(
        """SELECT DISTINCT r.key, r.kind FROM json_each(?) wanted
           CROSS JOIN sources s ON s.message = wanted.value
           CROSS JOIN records r ON r.key = s.record""",
        (json.dumps(messages),),
    )
    wanted = set(kinds)
    delete(db, [key for key, kind in rows if kind in wanted])


def keys_of(db: sqlite3.Connection, user: int) -> list[int]:
    return [key for (key,) in db.execute("SELECT key FROM records WHERE user = ?", (user,))]


def newest(db: sqlite3.Connection, user: int, kind: str) -> int | None:
    query = "SELECT max(key) FROM records WHERE user = ? AND kind = ?"
    key: int | None = db.execute(query, (user, kind)).fetchone()[0]
    return key
