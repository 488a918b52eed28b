"""Records and strengths as lines of an export, and back. Cached answers are left out."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from memr3.errors import InputError
from memr3.memory.layers import answers, records
from memr3.memory.users import ensure_user, find_user, user_name
from memr3.memory.writing import Report

_Known = dict[tuple[str, frozenset[int]], Any]  # bodies, by their JSON and their messages


class _Line(BaseModel, defer_build=True):
    kind: str
    user: str | None = None
    sources: list[str] = []


class _Strength(BaseModel, defer_build=True):
    recalls: int = Field(0, ge=0, lt=2**62)
    recalled: float | None = Field(None, allow_inf_nan=False)
    pinned: bool = False


def lines(db: sqlite3.Connection, only: str | None) -> Iterator[dict[str, Any]]:
    query = "SELECT key, name FROM users WHERE :name IS NULL OR name = :name ORDER BY name"
    for user, name in db.execute(query, {"name": only}).fetchall():
        for kind, body in records.KINDS.items():
            for record in records.load(db, user, body):
                head = {"kind": kind, "user": name, "sources": [s.id for s in record.sources]}
                yield head | record.body.model_dump(mode="json")
    for name, id_, recalls, recalled, pinned in db.execute(
        """SELECT u.name, m.id, s.recalls, s.recalled, s.pinned FROM strengths s
           CROSS JOIN messages m ON m.key = s.message CROSS JOIN users u ON u.key = m.user
           WHERE :name IS NULL OR u.name = :name ORDER BY s.message""",
        {"name": only},
    ):
        strength = _Strength(recalls=recalls, recalled=recalled, pinned=pinned)
        yield {"kind": "strength", "user": name, "sources": [id_]} | strength.model_dump()


def restore(
    db: sqlite3.Connection,
    given: Sequence[dict[str, Any]],
    into: str | None,
    qualify_ids: bool,
    report: Report,
) -> int:
    """Store the lines whose messages are here as they were exported. Return how many are not."""
    known: dict[tuple[int, str], _Known] = {}
    left_out = 0
    for fields in given:
        line = _checked(_Line, fields)
        name = user_name(into or line.user)
        ids = [f"{line.user}/{id_}" if qualify_ids and line.user else id_ for id_ in line.sources]
        keys = _message_keys(db, name, ids, report._conflicting)
        is_known = line.kind == "strength" or line.kind in records.KINDS
        if keys is None or not is_known or not (keys or line.kind == records.Claim.kind):
            left_out += 1
            continue
        user = ensure_user(db, name)
        if name not in report.users:
            report.users.append(name)
        if line.kind == "strength":
            strength = _checked(_Strength, fields)
            row = (keys[0], strength.recalls, strength.recalled, strength.pinned)
            if db.execute("INSERT OR IGNORE INTO strengths VALUES (?, ?, ?, ?)", row).rowcount:
                answers.drop(db, user)
            continue
        body = _checked(records.KINDS[line.kind], fields)
        if (user, line.kind) not in known:
            known[user, line.kind] = {
                (one.body.model_dump_json(), frozenset(s.key for s in one.sources)): one.body
                for one in records.load(db, user, type(body))
            }
        if _is_new(body, frozenset(keys), known[user, line.kind]):
            if line.kind == records.Summary.kind:
                records.drop_drawn_from(db, keys, [line.kind])
            records.insert(db, user, body, keys)
            report.records += 1
    return left_out


def _is_new(body: records.Body, keys: frozenset[int], known: _Known) -> bool:
    """An old backup must not put its summaries in the place of fuller ones, or of a model's."""
    if (body.model_dump_json(), keys) in known:
        return False
    return not isinstance(body, records.Summary) or not any(
        keys <= its and (body.extractive or not other.extractive)
        for (_, its), other in known.items()
    )


def _checked(model: Any, fields: dict[str, Any]) -> Any:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"the export has a {fields.get('kind')!r:.30} line with a bad {first['loc'][0]!r}: "
            f"{first['msg']}. Mend that line or export it again."
        ) from None


def _message_keys(
    db: sqlite3.Connection, name: str, ids: Sequence[str], conflicts: Collection[tuple[int, str]]
) -> list[int] | None:
    user = find_user(db, name)
    query = "SELECT key FROM messages WHERE user = ? AND id = ?"
    rows = [
        user and (user.key, id_) not in conflicts and db.execute(query, (user.key, id_)).fetchone()
        for id_ in ids
    ]
    return [row[0] for row in rows if row] if all(rows) else None
