"""The store with one part of its reader left out."""

from dataclasses import dataclass, replace

from memr3.memory.search.scope import Search
from memr3.memory.store import Memory
from memr3.types import Request, Snippet

READER_PARTS = {"no-token-matching": "keys", "no-lstm": "lstm"}  # by method


@dataclass
class WithoutPart:
    store: Memory
    part: str

    round_tokens = Memory.round_tokens
    supports = Memory.supports

    def retrieve(self, request: Request) -> list[Snippet]:
        return self.store._search(replace(Search.of(request), without=self.part))
