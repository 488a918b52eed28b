"""A reasoner's moves, made as searches within the caller's scope."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from memr3.backends.masking import MaskedBackend
from memr3.backends.protocol import UnsupportedError
from memr3.times import instant
from memr3.types import Move, MoveRecord, Request, Snippet

_REAL_MATCH = 0.5  # of a hit's relevance
_ANCHOR_CHARACTERS = 300
_WISHES = [(name, unset) for name, unset in Move() if name != "query"]


@dataclass(frozen=True)
class RoundSearcher:
    """Makes one round's searches. `scope` has the caller's filters, and the question as query."""

    backend: MaskedBackend
    scope: Request
    seen: Sequence[Snippet]
    timeout: float | None
    deadline: float | None

    async def search(self, move: MoveRecord) -> list[Snippet]:
        """Return the move's hits, and note in it what could not be applied."""
        anchor = next((snippet for snippet in self.seen if snippet.id == move.around), None)
        wishes = {name: wish for name, unset in _WISHES if (wish := getattr(move, name)) != unset}
        granted = {name: wishes[name] for name in wishes if self._allows(name, move, anchor)}
        move.ignored = [name for name in wishes if name not in granted]
        plain = move.query or (anchor.text[:_ANCHOR_CHARACTERS] if anchor else self.scope.query)
        if granted:
            # Only a backend that can list or read around is sent an empty query.
            can_list = "around" in granted or not self.backend.supports.isdisjoint(
                {"order", "spread"}
            )
            request = self._narrowed(move.query if can_list else plain, granted)
            with suppress(UnsupportedError):
                return await self._send(request)
            move.ignored = list(wishes)
        return await self._send(replace(self.scope, query=plain))

    def _allows(self, wish: str, move: Move, anchor: Snippet | None) -> bool:
        if wish == "speaker" and self.scope.speaker not in (None, move.speaker):
            return False
        return wish in self.backend.supports and (wish != "around" or anchor is not None)

    def _narrowed(self, query: str, granted: dict[str, Any]) -> Request:
        for name, tighter in ("since", max), ("until", min):
            if name in granted and (bound := getattr(self.scope, name)):
                granted[name] = tighter(granted[name], bound, key=instant)
        return replace(self.scope, query=query, **granted)

    async def _send(self, request: Request) -> list[Snippet]:
        if request.since and request.until and instant(request.since) > instant(request.until):
            return []
        return await self.backend.search(request, self.timeout, self.deadline)


def count_unread(move: MoveRecord, hits: Sequence[Snippet], taken: Container[str]) -> int | None:
    """Return how many real matches of a search the round left, or None if the store cannot say."""
    if not hits or not (match := hits[-1].match) or match.unread is None:
        return None
    left = [hit.match for hit in hits if hit.match and hit.id not in taken]
    all_count = move.is_listing or move.spread  # such a search returns no padding
    return match.unread + sum(all_count or m.relevance >= _REAL_MATCH for m in left)
