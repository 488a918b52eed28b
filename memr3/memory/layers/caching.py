"""The answer cache, as `MemR3` sees it."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from memr3 import __version__
from memr3.errors import InputError
from memr3.memory.layers.answers import Entry, identity
from memr3.memory.layers.clues import Clues
from memr3.memory.layers.front import LayeredMemory
from memr3.memory.users import user_name
from memr3.times import instant


class AnswerCache:
    def __init__(self, backend: Any, models: Iterable[Any], hints: Any) -> None:
        if not isinstance(backend, LayeredMemory):
            raise InputError(
                "cache=True needs a Memory as the backend: no other tells when it has changed. "
                "Leave cache out."
            )
        self._stack = backend._stack
        self._clues = hints if isinstance(hints, Clues) else None
        seeding = self._clues._identity if self._clues else identity(hints)
        self._identity = [__version__, self._stack.identity, seeding, *map(identity, models)]

    def entry(self, user: str | None, now: datetime | None, asked: object) -> Entry:
        """Of `now`, what counts is its day and which facts have begun by then."""
        name, now, stack = user_name(user), now or datetime.now().astimezone(), self._stack
        if self._clues:
            self._clues._digest(user)  # it may store a summary, which would outdate this entry
        begun = stack.access.read(
            lambda db: (graph := stack.graphs.of(db, name)) and graph.stated_by(instant(now))
        )
        return Entry(stack.access, name, [self._identity, now.date(), begun, asked])
