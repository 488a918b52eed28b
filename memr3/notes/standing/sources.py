"""Where the lines of standing memory come from: pins, facts set by hand, notes and turns."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import TypeVar

from memr3.core.filters import Filter
from memr3.core.messages import NO_TEXT, fingerprint
from memr3.core.times import moment
from memr3.core.types import Snippet
from memr3.memory import snippets
from memr3.memory.access import Access, UserView
from memr3.memory.ingest.messages import role_of
from memr3.memory.names import MACHINES, Names, name_key, names_of
from memr3.memory.storage.protocol import Snapshot, StoredMessage, User
from memr3.notes.extra_hits import snippet_id
from memr3.notes.relations import relation_key
from memr3.notes.standing.ledger import Ledger
from memr3.notes.standing.lines import Line, Marks
from memr3.notes.standing.notebook import Entry, Notebook, Notes
from memr3.notes.standing.turns import Scan, Turn, distinct, save_bookmark
from memr3.notes.timeline import FactGraph, held

T = TypeVar("T")

# The kind of line that each of these relations makes.
KINDS = {
    relation_key(relation): kind
    for kind, relations in (
        ("home", "lives in"),
        ("work", "works at|works as"),
        ("diet", "diet|eats"),
        ("constraint", "allergic to|intolerant to|medical condition|medication|disability"),
    )
    for relation in relations.split("|")
}

_MOST_SCANS = 8  # for each user: one for each filter


class Scans(dict[tuple[str, str], Scan]):
    """A user's cache of scans. Each catches up when it is used."""

    def catch_up(self, snapshot: Snapshot, user: User) -> None:
        pass


class Sources:
    """`me` is the user's name as a speaker, where that is not "user" or the user's own name."""

    def __init__(self, view: UserView, within: Filter, me: str | None = None) -> None:
        self.view, self._within = view, within
        self.notebook = view.cached(Notebook)
        self._names = names_of(view, me)
        self.marks: Marks = partial(_marks, self._names)
        whose = fingerprint(repr([sorted(self._names.keys), self._names.by_role]))
        scans, key = view.cached(Scans), (repr(within), whose)
        if key not in scans:
            if len(scans) >= _MOST_SCANS:
                scans.clear()
            scans[key] = Scan(within, partial(_is_own, self._names), self.marks, whose)
        self.scan = scans[key]

    def ledger(self, *, whole: bool = False) -> Ledger:
        notes = self.notes()
        replaced = [(old.line, new.line) for old, new in notes.replaced]
        holding = [e.line for e in notes.holding if self._is_for_us(e.message, e.line.kind)]
        tail = [  # a turn's kind is a guess, so it stays
            turn if self._is_for_us(turn.message, turn.kind) else turn.to_others
            for turn in self.tail(whole=whole)
        ]
        return Ledger([*self.pins(), *self._facts()], holding, distinct(tail), replaced)

    def notes(self) -> Notes:
        def marked(entry: Entry) -> Entry:
            return entry._replace(line=entry.line.with_marks(self.marks(entry.message)))

        holding, replaced = self.notebook.notes(self.counts)
        return Notes([*map(marked, holding)], [(old, marked(new)) for old, new in replaced])

    def tail(self, *, whole: bool = False) -> list[Turn]:
        turns = self.scan.turns(self.view.snapshot, self.view.user, whole=whole)
        return [turn for turn in turns if self.is_unread(turn.message)]

    def counts(self, message: StoredMessage) -> bool:
        return _is_own(self._names, message) and self._within.keeps(message)

    def is_unread(self, message: StoredMessage) -> bool:
        return message.key not in self.notebook.read and message.key not in self.notebook.dismissed

    def _is_for_us(self, message: StoredMessage, kind: str) -> bool:
        """What the user tells other people to do is no instruction to the assistant."""
        if kind != "instruction" or not self._names.others:
            return True
        return role_of(snippets.as_snippet(message)) == "user"

    def pins(self) -> Iterator[Line]:
        snapshot, user = self.view.snapshot, self.view.user
        keys = {key for key, its in snapshot.strengths(user, None).items() if its.pinned}
        for message in snippets.by_key(snapshot, user, sorted(keys - self.notebook.dismissed)):
            if self._within.keeps(message):
                yield Line.of(message, message.text, 0.7, kind="pinned")

    def _facts(self) -> Iterator[Line]:
        now = time.time()
        for slot in () if self._within else self.view.cached(FactGraph).select():
            kind = KINDS.get(slot.relation, "fact") if slot.subject in self._names.keys else "fact"
            by_hand = {name_key(one.body.value) for one in slot.statements if not one.sources}
            for fact in slot.facts:
                if name_key(fact.value) in by_hand and held(fact, now, now):
                    text, worth = str(fact), {"constraint": 1, "fact": 0.3}.get(kind, 0.7)
                    snippet = Snippet(
                        id=snippet_id("fact", text),
                        text=text,
                        speaker="fact",
                        time=fact.since,
                        metadata={"layer": "standing", "kind": kind, "message_ids": []},
                    )
                    yield Line(snippet, (moment(fact.since), inf), worth)


def from_sources(
    access: Access, name: str, within: Filter, me: str | None, work: Callable[[Sources], T]
) -> T | None:
    """Return what `work` makes of a user's sources, or None if there is no such user."""

    def run(view: UserView) -> tuple[T, dict[str, str] | None, User]:
        sources = Sources(view, within, me)
        return work(sources), sources.scan.take_bookmark(view.user), view.user

    if (found := access.view(name, run)) is None:
        return None
    result, bookmark, user = found
    if bookmark:
        access.write_if_free(name, partial(save_bookmark, bookmark, user))
    return result


def _is_own(names: Names, message: StoredMessage) -> bool:
    if message.speaker in MACHINES and '"role"' not in (message.metadata or ""):
        return False  # most of a coding history, which is slow to make snippets of
    return message.text != NO_TEXT and names.wrote(snippets.as_snippet(message))


def _marks(names: Names, message: StoredMessage) -> dict[str, bool]:
    """One of several speakers with the role `user` may be someone else, so their name is shown."""
    return (
        {"named": True} if message.speaker and name_key(message.speaker) not in names.keys else {}
    )
