"""Keeps an agent's request, which is stored like any message, from being found as its answer."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage

from memr3.backends.masking import MaskedBackend
from memr3.memory.snippets import message_id
from memr3.text.names import names
from memr3.text.requests import asked_terms, is_request
from memr3.text.sentences import sentences
from memr3.text.words import key_terms, wording
from memr3.types import Request, Snippet

_MOST_SEARCHES = 4
_WANTING = frozenset(key_terms("need want like know"))
_NO_ANSWER = re.compile(
    r"(?:n['’]t|not|unable to|never) (?:\w+ ){0,3}?(?:find|found|locate|see|have|know|recall"
    r"|remember|access|told|given|shared|mentioned|stored|saved|sure|in (?:my )?memory)\b"
    r"|\b(?:no|any) (?:record|information|mention|memory|idea|note)|\bfound no"
    r"|\bnothing (?:about|on)|\b(?:let me|I['’]ll|I will) (?:check|look|search)",
    re.IGNORECASE,
)
_MOST_PADDING = 20  # key terms around such words, as in an offer of other help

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
    """Leaves out the turn being answered, earlier requests for the same, and empty replies."""

    async def search(self, request: Request, *limits: Any, **named: Any) -> list[Snippet]:
        turn = _turn.get()
        ids = {message.id for message in turn}
        asked = asked_terms(" ".join([request.query, *(message.text for message in turn[:1])]))
        sent = {wording(message.text) for message in turn[:1]}

        def is_echo(hit: Snippet) -> bool:
            role, text = hit.metadata.get("role", hit.speaker), hit.text
            if message_id(hit) in ids:
                return True
            if role == "user":
                only_asks = is_request(text) and asked_terms(text) - _WANTING <= asked
                return only_asks or wording(text) in sent
            return role == "assistant" and _has_no_answer(text, asked)

        for _ in range(_MOST_SEARCHES):
            hits = await super().search(request, *limits, **named)
            echoes = {hit.id for hit in hits if is_echo(hit)}
            if 2 * len(echoes) < len(hits) or len(hits) < request.k:
                break
            request = replace(request, exclude=request.exclude | echoes)
        return [hit for hit in hits if hit.id not in echoes]


def _has_no_answer(reply: str, asked: set[str]) -> bool:
    """Return whether a reply says that what was asked is not known, and gives no value."""
    if not _NO_ANSWER.search(reply):
        return False
    parts = [part for one in sentences(reply) for part in re.split(r"\bbut\b|[;:]", one)]
    empty = [part for part in parts if _NO_ANSWER.search(part)]
    rest = " ".join(part for part in parts if part not in empty)
    values = " ".join([*names(reply), *re.findall(r"\w*\d\w*", reply)])
    return (
        not asked.isdisjoint(key_terms(" ".join(empty)))
        and asked.issuperset(asked_terms(values))
        and len(key_terms(rest)) <= _MOST_PADDING
    )
