"""A question and its scope, checked."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from memr3.errors import InputError
from memr3.messages import ROLES, mended
from memr3.times import parse_period, parse_time


class Question(BaseModel):
    text: str
    user: str | None = None
    session: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    now: datetime | None = None
    history: list[tuple[str, str]] = []


def read_question(given: Mapping[str, Any]) -> Question:
    """From the graph's input, which holds the arguments of `ask`."""
    text = given.get("question")
    if not isinstance(text, str) or not text.strip():
        problem = "empty" if text is None or isinstance(text, str) else f"a {type(text).__name__}"
        raise InputError(f'the question is {problem}. Ask in words, as in "Where does Ana live?"')
    for name in "user", "session":
        value = given.get(name)
        if value is not None and not (isinstance(value, str) and value):
            raise InputError(f"{name} is {value!r}. Give a name as a string, or leave it out.")
    since, until = parse_period(given.get("since"), given.get("until"))
    return Question(
        text=mended(text.strip()),
        user=given.get("user"),
        session=given.get("session"),
        since=since,
        until=until,
        now=parse_time(given.get("now"), "now"),
        history=_history(given.get("history") or []),
    )


def _history(history: Any) -> list[tuple[str, str]]:
    is_one_turn = isinstance(history, str) or not isinstance(history, Sequence)
    return [
        (mended(speaker), mended(text))
        for speaker, text in map(_turn, [history] if is_one_turn else history)
        if text and speaker not in ("system", "developer", "tool")
    ]


def _turn(turn: Any) -> tuple[str, str]:
    """One turn of the history, as (speaker, text)."""
    if isinstance(turn, str):
        return "user", turn
    if isinstance(turn, Mapping) and ("text" in turn or "content" in turn):
        speaker = turn.get("speaker") or turn.get("role") or turn.get("type")
        content = turn.get("text") or turn.get("content")
    elif isinstance(turn, tuple | list) and len(turn) == 2:
        speaker, content = turn
    elif hasattr(turn, "text"):  # a LangChain message or a snippet
        speaker, content = getattr(turn, "speaker", None) or getattr(turn, "type", None), turn.text
    else:
        raise InputError(
            f"history holds {turn!r:.60}. Give a list of LangChain messages, (speaker, text) "
            'pairs, strings, or dicts with "role" and "content".'
        )
    if isinstance(content, list):
        content = " ".join(b.get("text", "") if isinstance(b, Mapping) else str(b) for b in content)
    return ROLES.get(str(speaker), str(speaker or "user")), str(content or "")
