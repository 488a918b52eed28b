"""Keeps an agent's request, which is stored like any message, from being found as its answer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage

from memr3.backends.masking import MaskedBackend
from memr3.memory.snippets import message_id
from memr3.text.requests import asked_terms, is_request
from memr3.types import Request, Snippet

_MOST_SEARCHES = 4

_turn: ContextVar[Sequence[BaseMessage]] = ContextVar("memr3_turn", default=())


@contextmanager
def answering(turn: Sequence[BaseMessage]) -> Iterator[None]:
    """Hide these messages, the user's latest and what followed it, from searches in the block."""
    token = _turn.set(turn)
    try:
        yield
    finally:
        _turn.reset(token)


class EchoFreeBackend(MaskedBackend):
    """Leaves out the turn being answered, and earlier requests that only ask the same."""

    async def search(self, request: Request, *limits: Any, **named: Any) -> list[Snippet]:
        turn = _turn.get()
        ids = {message.id for message in turn}
        asked = asked_terms(" ".join([request.query, *(message.text for message in turn[:1])]))

        def is_echo(hit: Snippet) -> bool:
            is_users = hit.metadata.get("role", hit.speaker) == "user"
            only_asks = is_users and is_request(hit.text) and asked_terms(hit.text) <= asked
            return only_asks or message_id(hit) in ids

        for _ in range(_MOST_SEARCHES):
            hits = await super().search(request, *limits, **named)
            echoes = {hit.id for hit in hits if is_echo(hit)}
            if 2 * len(echoes) < len(hits) or len(hits) < request.k:
                break
            request = replace(request, exclude=request.exclude | echoes)
        return [hit for hit in hits if hit.id not in echoes]
