"""With no model, the graph is names and the messages that mention them. The word index holds it."""

import sqlite3
from collections.abc import Iterator, Sequence

from memr3.memory import reading
from memr3.memory.layers.scores import best_first, scored
from memr3.memory.passages import term_prefix
from memr3.text.names import names
from memr3.text.words import key_terms, terms
from memr3.times import instant
from memr3.types import Request, Snippet

_HOPS = 2
_FOLLOWED = 3  # hits in each hop
_MOST_NAMES = 6  # of one hit
_MOST_MENTIONS = 12  # a name that is everywhere links nothing
_PASSED_ON = 0.2  # of a hit's score, shared by the mentions of each of its names

# A row of `passages p` is within a request's filters.
IN_SCOPE = """(:session IS NULL OR p.session = :session)
    AND (:since IS NULL OR p.instant >= :since) AND (:until IS NULL OR p.instant <= :until)"""


def scope(user: int, request: Request) -> dict[str, object]:
    since, until = (instant(at) if at else None for at in (request.since, request.until))
    return {"user": user, "session": request.session, "since": since, "until": until}


def linked(
    db: sqlite3.Connection, user: int, request: Request, hits: list[Snippet]
) -> list[Snippet]:
    """The hits, and the messages that share a rare name with the best of them."""
    found = {hit.id: hit for hit in hits}
    asked = frozenset(key_terms(request.query))
    followed = {term for hit in hits for term in terms(hit.speaker or "")} | asked
    front = [(hit, hit.score or 0) for hit in hits]
    for _ in range(_HOPS):
        reached = []
        for hit, score in front[:_FOLLOWED]:
            missing = asked.difference(terms(f"{hit.speaker} {hit.text}"))
            for name, others in _mentions(db, user, request, hit, followed):
                for other in others:
                    gain = score * _PASSED_ON / len(others)
                    gain *= 2 if missing.intersection(terms(other.text)) else 0.5
                    other = found.setdefault(other.id, other)
                    other.metadata.setdefault("linked_by", name)
                    if other.score is None:
                        scored(other, 0)
                    other.score = min((other.score or 0) + gain, max(score, other.score or 0))
                    if other.match:
                        other.match.worth = other.score
                    reached.append((other, gain))
        front = sorted(reached, key=lambda pair: -pair[1])
    return best_first(found.values())


def _mentions(
    db: sqlite3.Connection, user: int, request: Request, hit: Snippet, followed: set[str]
) -> Iterator[tuple[str, Sequence[Snippet]]]:
    for name in names(hit.text, addressed=False)[:_MOST_NAMES]:
        if followed.issuperset(its := key_terms(name)):
            continue
        followed.update(its)
        phrase = " ".join(term_prefix(user) + term for term in terms(name))
        rows = db.execute(
            f"""SELECT p.key FROM words CROSS JOIN passages p
                ON p.user = :user AND p.key = words.rowid
                WHERE words MATCH :phrase AND {IN_SCOPE} LIMIT {_MOST_MENTIONS + 1}""",
            {"phrase": f'"{phrase}"', **scope(user, request)},
        ).fetchall()
        if len(rows) <= _MOST_MENTIONS:
            others = reading.passages(db, user, [key for (key,) in rows])
            yield name, [o for o in others if o.id != hit.id and o.id not in request.exclude]
