"""Facts, summaries and notes as rows, each tied to the messages it came from."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import ClassVar, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, Field

from memr3.core.times import moment
from memr3.memory.storage.protocol import (
    DISMISSAL,
    ECHO,
    FACT,
    NewRecord,
    Snapshot,
    SourceMessage,
    Transaction,
    User,
)

Mode = Literal["set", "add", "end"]
About = Literal[
    "constraint", "instruction", "home", "work", "diet", "preference", "about", "withdrawal"
]

SYSTEM_MARK = "system"  # a kind of record that exports leave out


class Body(BaseModel, defer_build=True):
    kind: ClassVar[str]
    time: datetime | None = None


class Claim(Body):
    """One statement of a fact. What holds when is worked out from all of them, in time order."""

    kind = FACT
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
    """A line of an earlier release's profile. It is only carried through exports."""

    kind = "preference"
    speaker: str
    text: str
    topic: str


class Note(Body):
    """The user's own words, which a model wrote down. Other records refer to it by `name`."""

    kind = "note"
    name: str
    text: str = Field(min_length=1)
    about: About


class Gloss(Body):
    """A model's few words on a note. Its sources are all that it may have been drawn from."""

    kind = "gloss"
    note: str
    text: str = Field(max_length=200)


class Replacement(Body):
    """One note takes another's place. With no `new`, the old one was dropped to make room."""

    kind = "replacement"
    old: str
    new: str | None


class Read(Body):
    """A model has read this message into the notes, so it has left the tail."""

    kind = "read"


class Dismissal(Body):
    kind = DISMISSAL


class Echo(Body):
    """Ties a corrected message to a reply that has its old text: see `memory.echoes`."""

    kind = ECHO
    reply_first: bool


KINDS: dict[str, type[Body]] = {
    body.kind: body
    for bodies in (
        (Claim, Summary, Overview, Preference, Echo),
        (Note, Gloss, Replacement, Read, Dismissal),
    )
    for body in bodies
}
B = TypeVar("B", bound=Body, covariant=True)


class Record(NamedTuple, Generic[B]):
    key: int
    body: B
    sources: list[SourceMessage]  # none for a fact set by hand


def add(tx: Transaction, user: User, made: Iterable[tuple[Body, Collection[int]]]) -> None:
    """Store each body with the keys of the messages that it was drawn from."""
    tx.add_records(user, [NewRecord(b.kind, b.model_dump_json(), keys) for b, keys in made])


def load(snapshot: Snapshot, user: User, body: type[B], after: int = 0) -> list[Record[B]]:
    """Return the records of one kind, in the order in which they were made."""
    stored = snapshot.records(user, body.kind, after)
    return [Record(key, body.model_validate_json(text), sources) for key, text, sources in stored]


def by_time(loaded: Iterable[Record[B]]) -> list[Record[B]]:
    return sorted(loaded, key=lambda record: moment(record.body.time))


def drop_drawn_from(
    tx: Transaction, user: User, messages: Collection[int], kinds: Collection[str]
) -> None:
    drawn = tx.records_drawn_from(user, messages)
    tx.delete_records(user, [key for key, kind in drawn.items() if kind in kinds])


def mark_system_messages(tx: Transaction, name: str, ids: Collection[str]) -> None:
    """Note that the program itself gave these the system role. No file or metadata can do that."""
    if ids and (user := tx.user(name)):
        marked = {record.sources[0].key for record in tx.records(user, SYSTEM_MARK)}
        keys = set(tx.keys_by_id(user, ids).values()) - marked
        tx.add_records(user, [NewRecord(SYSTEM_MARK, "{}", [key]) for key in sorted(keys)])
