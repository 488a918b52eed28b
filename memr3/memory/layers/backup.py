"""Records and strengths as lines of an export, and back. Cached answers are left out."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from memr3.errors import InputError
from memr3.memory import snippets
from memr3.memory.arguments import user_name
from memr3.memory.ingest.writer import Report
from memr3.memory.layers import records
from memr3.memory.storage.protocol import Snapshot, Strength, Transaction, User

_Known = dict[tuple[str, frozenset[int]], Any]  # bodies, by their JSON and their messages


class _Line(BaseModel, defer_build=True):
    kind: str
    user: str | None = None
    sources: list[str] = []


class _Strength(BaseModel, defer_build=True):
    recalls: int = Field(0, ge=0, lt=2**62)
    recalled: float | None = Field(None, allow_inf_nan=False)
    pinned: bool = False


def lines(snapshot: Snapshot, user: User) -> Iterator[dict[str, Any]]:
    for kind, body in records.KINDS.items():
        for record in records.load(snapshot, user, body):
            head = {"kind": kind, "user": user.name, "sources": [s.id for s in record.sources]}
            yield head | record.body.model_dump(mode="json")
    strengths = snapshot.strengths(user, None)
    for message in snippets.by_key(snapshot, user, sorted(strengths)):
        head = {"kind": "strength", "user": user.name, "sources": [message.id]}
        yield head | strengths[message.key]._asdict()


def restore(
    tx: Transaction,
    given: Sequence[dict[str, Any]],
    into: str | None,
    qualify_ids: bool,
    report: Report,
) -> int:
    """Store the lines whose messages are here as they were exported. Return how many are not."""
    known: dict[tuple[str, str], _Known] = {}
    left_out = 0
    for fields in given:
        line = _checked(_Line, fields)
        name = user_name(into or line.user)
        ids = [f"{line.user}/{id_}" if qualify_ids and line.user else id_ for id_ in line.sources]
        keys = _message_keys(tx, name, ids, report._conflicting)
        is_known = line.kind == "strength" or line.kind in records.KINDS
        if keys is None or not is_known or not (keys or line.kind == records.Claim.kind):
            left_out += 1
            continue
        user = tx.ensure_user(name)
        if name not in report.users:
            report.users.append(name)
        if line.kind == "strength":
            strength = Strength(**_checked(_Strength, fields).model_dump())
            if not tx.strengths(user, keys[:1]):
                tx.save_strengths(user, {keys[0]: strength})
                tx.drop_answers(user)
            continue
        body = _checked(records.KINDS[line.kind], fields)
        if (name, line.kind) not in known:
            known[name, line.kind] = {
                (one.body.model_dump_json(), frozenset(s.key for s in one.sources)): one.body
                for one in records.load(tx, user, type(body))
            }
        if _is_new(body, frozenset(keys), known[name, line.kind]):
            if line.kind == records.Summary.kind:
                records.drop_drawn_from(tx, user, keys, [line.kind])
            records.add(tx, user, [(body, keys)])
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
    snapshot: Snapshot, name: str, ids: Sequence[str], conflicts: Collection[tuple[int, str]]
) -> list[int] | None:
    """None unless every one of them is stored, with the text that it was exported with."""
    if (user := snapshot.user(name)) is None:
        return None if ids else []
    keys = snapshot.keys_by_id(user, ids)
    is_whole = all(id_ in keys and (user.key, id_) not in conflicts for id_ in ids)
    return [keys[id_] for id_ in ids] if is_whole else None
