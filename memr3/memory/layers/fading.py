"""Ebbinghaus's curve: what is left of a message after `t` days is exp(-t / S).

S starts at the store's `forgetting`, and grows by as much with each recall, which also resets `t`.
"""

import json
import sqlite3
from collections.abc import Sequence
from math import exp
from typing import Any

from memr3.errors import InputError
from memr3.memory.layers.scores import best_first, rescale
from memr3.times import DAY
from memr3.types import Snippet

_FLOOR = 0.2  # of its score, that a wholly faded message keeps
_RECALLED = 0.2  # the score from which a hit counts as recalled
_QUERY = """SELECT m.id, m.instant, s.recalls, s.recalled, s.pinned FROM {} messages m
            LEFT JOIN strengths s ON s.message = m.key WHERE m.user = ? {}"""


def checked_days(given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, int | float) or not 0 < given < 1e9:
        raise InputError(f"forgetting is {given!r:.60}. Give days above 0, such as 30.")
    return float(given)


def strengths(
    db: sqlite3.Connection, user: int, ids: Sequence[str] | None, days: float, now: float
) -> dict[str, float]:
    """From 0 to 1, of these messages or of all. One with no time does not fade."""
    if ids is None:
        rows = db.execute(_QUERY.format("", ""), (user,))
    else:
        query = _QUERY.format("json_each(?) wanted CROSS JOIN", "AND m.id = wanted.value")
        rows = db.execute(query, (json.dumps(ids), user))
    found = {}
    for id_, said, recalls, recalled, pinned in rows:
        age = 0 if pinned or said is None else max(0, now - max(said, recalled or said))
        found[id_] = exp(-age / DAY / (days * (1 + (recalls or 0))))
    return found


def faded(
    db: sqlite3.Connection, user: int, hits: list[Snippet], days: float, now: float
) -> list[Snippet]:
    """Scores fall against the strongest hit's, so that a store of old messages keeps its scale."""
    left = strengths(db, user, [*map(message_id, hits)], days, now)
    factors = [_FLOOR + (1 - _FLOOR) * left.get(message_id(hit), 1) for hit in hits]
    strongest = max(factors, default=1)
    for hit, factor in zip(hits, factors, strict=True):
        hit.metadata.setdefault("strength", left.get(message_id(hit), 1))
        rescale(hit, factor / strongest)
    return best_first(hits)


def recalled(hits: Sequence[Snippet], *, is_first_search: bool) -> list[str]:
    """Only the likely hits: a round's long tail was fetched, not remembered."""
    likely = [hit for hit in hits if (hit.score or 0) >= _RECALLED]
    return list({message_id(hit) for hit in [*hits[:is_first_search], *likely]})


def strengthen(db: sqlite3.Connection, name: str, ids: Sequence[str], now: float) -> None:
    db.executemany(
        """INSERT INTO strengths (message, recalls, recalled) SELECT key, 1, ? FROM messages
           WHERE user = (SELECT key FROM users WHERE name = ?) AND id = ?
           ON CONFLICT (message) DO UPDATE SET recalls = recalls + 1,
               recalled = max(coalesce(recalled, excluded.recalled), excluded.recalled)""",
        [(now, name, id_) for id_ in ids],
    )


def pin(db: sqlite3.Connection, messages: Sequence[int], pinned: bool) -> None:
    db.executemany(
        """INSERT INTO strengths (message, pinned) VALUES (?, ?)
           ON CONFLICT (message) DO UPDATE SET pinned = excluded.pinned""",
        [(key, pinned) for key in messages],
    )


def message_id(hit: Snippet) -> str:
    whole = hit.metadata.get("message_id")
    return whole if isinstance(whole, str) and hit.id.startswith(f"{whole}#") else hit.id
