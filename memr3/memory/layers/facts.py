"""`memory.facts`."""

import sqlite3
from datetime import UTC, datetime
from numbers import Integral
from typing import Any

from memr3.errors import InputError
from memr3.memory.layers import answers, records
from memr3.memory.layers.lookup import Lookup
from memr3.memory.layers.records import Access, Claim, Mode
from memr3.memory.layers.relations import name_key
from memr3.memory.layers.timeline import Fact, Graph, Slot, held
from memr3.memory.layers.views import View
from memr3.memory.scrubbing import mark_for_scrub
from memr3.memory.users import (
    drop_if_empty,
    ensure_user,
    find_user,
    is_unicode,
    mark_changed,
    user_name,
)
from memr3.times import When, instant, parse_time
from memr3.types import Request


class Facts:
    """Subject, relation and value, with the time they held. Nothing is overwritten."""

    def __init__(self, access: Access, graphs: View[Graph]) -> None:
        self._access, self._graphs = access, graphs

    def set(
        self,
        subject: str,
        relation: str,
        value: str | float,
        time: When | None = None,
        user: str | None = None,
    ) -> None:
        """From `time` on, by default now, this is the relation's only value."""
        self._state("set", subject, relation, value, time, user)

    def add(
        self,
        subject: str,
        relation: str,
        value: str | float,
        time: When | None = None,
        user: str | None = None,
    ) -> None:
        """From `time` on, this value stands beside the others."""
        self._state("add", subject, relation, value, time, user)

    def get(
        self,
        subject: str | None = None,
        relation: str | None = None,
        as_of: When | None = None,
        user: str | None = None,
    ) -> list[Fact]:
        """The facts that held at `as_of`, by default now. A bare date means that day's end."""
        at = instant(_as_of(as_of))
        return [fact for fact in self.history(subject, relation, user=user) if held(fact, at, at)]

    def history(
        self, subject: str | None = None, relation: str | None = None, *, user: str | None = None
    ) -> list[Fact]:
        """Every value there has been, oldest first within each relation."""

        def copies(db: sqlite3.Connection) -> list[Fact]:
            slots = self._slots(db, subject, relation, user)
            return [fact.model_copy(deep=True) for slot in slots for fact in slot.facts]

        return self._access.read(copies)

    def search(
        self, query: str, *, as_of: When | None = None, k: int = 10, user: str | None = None
    ) -> list[Fact]:
        """The facts of `as_of` that a question leads to: from a name in it, over two links."""
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k is {k!r}. Give a whole number, 1 or more.")
        now = _as_of(as_of)
        request = Request(_words(query, "the query"), user=user, now=now)

        def copies(db: sqlite3.Connection) -> list[Fact]:
            if (graph := self._graphs.of(db, user_name(user))) is None:
                return []
            lookup = Lookup(graph, request)
            period = lookup.period if as_of is None else (instant(now), instant(now))
            found = {id(f): f for path in lookup.paths for _, facts in path.steps for f in facts}
            return [f.model_copy(deep=True) for f in found.values() if held(f, *period)][:k]

        return self._access.read(copies)

    def forget(
        self,
        subject: str,
        relation: str | None = None,
        value: str | float | None = None,
        *,
        user: str | None = None,
    ) -> int:
        """Erase facts with their history, and return how many statements. Messages stay."""
        whom = _words(subject, "the subject")
        only = None if value is None else name_key(_words(value, "the value"))

        def delete(db: sqlite3.Connection) -> int:
            keys = [
                statement.key
                for slot in self._slots(db, whom, relation, user)
                for statement in slot.statements
                if only in (None, name_key(statement.body.value))
            ]
            if keys and (owner := find_user(db, user_name(user))):
                records.delete(db, keys)
                answers.drop(db, owner.key)
                mark_changed(db, owner.key, appended=False)
                mark_for_scrub(db)
                drop_if_empty(db, owner.key)
            return len(keys)

        count = self._access.write(delete)
        self._access.erase()
        return count

    def _slots(
        self, db: sqlite3.Connection, subject: Any, relation: Any, user: str | None
    ) -> list[Slot]:
        subject = None if subject is None else _words(subject, "the subject")
        relation = None if relation is None else _words(relation, "the relation")
        graph = self._graphs.of(db, user_name(user))
        return graph.select(subject, relation) if graph else []

    def _state(
        self, mode: Mode, subject: Any, relation: Any, value: Any, time: Any, user: str | None
    ) -> None:
        name, now = user_name(user), datetime.now().astimezone()
        claim = Claim(
            subject=_words(subject, "the subject"),
            relation=_words(relation, "the relation"),
            value=_words(value, "the value"),
            mode=mode,
            time=parse_time(time) or now,
            learned=now,
        )
        self._access.write(lambda db: records.insert(db, ensure_user(db, name), claim))


def _as_of(given: When | None) -> datetime:
    return parse_time(given, "as_of", day_end=True) or datetime.now(UTC)


def _words(given: Any, what: str) -> str:
    text = str(given) if isinstance(given, int | float) else given
    if not (isinstance(text, str) and text.strip() and is_unicode(text)):
        raise InputError(f"{what} is {given!r:.60}. Give some words.")
    return text.strip()
