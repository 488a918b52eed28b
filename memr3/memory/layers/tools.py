""" "Which tool worked last time?" is settled by outcome and order, which words do not show."""

import re
import sqlite3

from memr3.memory import reading
from memr3.memory.layers.links import IN_SCOPE, scope
from memr3.memory.layers.scores import scored
from memr3.memory.passages import PART_MASK
from memr3.text.words import key_terms, terms
from memr3.types import Request, Snippet

_TOOL = re.compile(r"\btools?\b|工具", re.IGNORECASE)
_LAST = re.compile(
    r"\b(?:last(?! (?:night|week|month|year|\w+day))|latest|most recent(?:ly)?)\b|上一?次", re.I
)
_FAILED = re.compile(r"\b(?:fail\w*|errors?|broke|(?:not|n't) work)\b|n't work|失败", re.I)
_WORKED = re.compile(r"\b(?:work\w*|succe\w+)\b|成功", re.IGNORECASE)
_NO_TOPIC = frozenset(
    terms("tool last latest time recent recently work succeeded successful failed error use call")
)
_MOST_READ = 200
_SURE = 0.9


def asks_for_last_tool(query: str) -> bool:
    return bool(_TOOL.search(query) and _LAST.search(query))


def last_outcome(db: sqlite3.Connection, user: int, request: Request) -> list[Snippet]:
    """The latest result with the outcome asked for, among those that best fit the other words."""
    query = request.query
    status = "error" if _FAILED.search(query) else "success" if _WORKED.search(query) else None
    rows = db.execute(
        f"""SELECT key FROM passages p WHERE user = :user AND speaker = 'tool' AND {IN_SCOPE}
            AND key & {PART_MASK} <= 1 ORDER BY instant DESC, key DESC LIMIT {_MOST_READ}""",
        scope(user, request),
    )
    results = [
        result
        for result in reading.passages(db, user, [key for (key,) in rows])
        if "tool_call_id" in result.metadata and status in (None, result.metadata.get("status"))
    ]
    topic = set(key_terms(query)) - _NO_TOPIC
    best = max(results, key=lambda r: len(topic.intersection(terms(r.text))), default=None)
    return [scored(best, _SURE)] if best and best.id not in request.exclude else []
