"""The answer cache, as `MemR3` sees it."""

from collections.abc import Iterable
from typing import Any

from memr3 import __version__
from memr3.errors import InputError
from memr3.memory.layers.answers import Entry, identity
from memr3.memory.layers.clues import Clues
from memr3.memory.layers.front import LayeredMemory
from memr3.memory.users import user_name


class AnswerCache:
    def __init__(self, backend: Any, models: Iterable[Any], hints: Any) -> None:
        if not isinstance(backend, LayeredMemory):
            raise InputError(
                "cache=True needs a Memory as the backend: no other tells when it has changed. "
                "Leave cache out."
            )
        self._stack = backend._stack
        seeding = hints.identity if isinstance(hints, Clues) else identity(hints)
        self._identity = [__version__, self._stack.identity, seeding, *map(identity, models)]

    def entry(self, user: str | None, asked: object) -> Entry:
        return Entry(self._stack.access, user_name(user), [self._identity, asked])
