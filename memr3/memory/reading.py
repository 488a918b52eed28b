"""Stored rows, as snippets."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from memr3.memory.passages import PART_BITS, PART_MASK
from memr3.text.dates import resolved
from memr3.types import Snippet

_COLUMNS = "m.id, m.text, m.speaker, m.time, m.session, m.metadata"


def whole_messages(db: sqlite3.Connection, user: int, session: str | None) -> Iterator[Snippet]:
    """By time, ties in the order added. Those with no time come first."""
    where, values = ("", [user]) if session is None else ("AND session = ?", [user, session])
    query = f"SELECT {_COLUMNS} FROM messages m WHERE user = ? {where} ORDER BY instant, key"
    return (_snippet(*row) for row in db.execute(query, values))


def passages(db: sqlite3.Connection, user: int, keys: Sequence[int]) -> list[Snippet]:
    """In the order of `keys`, with their relative dates resolved in the metadata."""
    rows = db.execute(
        f"""SELECT p.key, p.start, p.stop, {_COLUMNS} FROM json_each(?) wanted
            CROSS JOIN passages p ON p.user = ? AND p.key = wanted.value
            CROSS JOIN messages m ON m.key = p.key >> {PART_BITS} ORDER BY wanted.key""",
        (json.dumps(keys), user),
    )
    found = []
    for key, start, stop, id_, text, *rest in rows:
        part = key & PART_MASK
        snippet = _snippet(f"{id_}#{part}" if part else id_, text[start:stop], *rest)
        if part:
            snippet.metadata["message_id"] = id_
        if dates := resolved(snippet.text, snippet.time):
            snippet.metadata.setdefault("dates", dates)
        found.append(snippet)
    return found


def key_ranges(db: sqlite3.Connection, user: int, ids: Iterable[str]) -> list[tuple[int, int]]:
    """The first and last passage key that each id stands for: a whole message, or one passage."""
    ids = list(ids)
    parts = [(id_, *id_.rpartition("#")[::2]) for id_ in ids if "#" in id_]
    keys = dict(
        db.execute(
            """SELECT m.id, m.key FROM json_each(?) wanted
               CROSS JOIN messages m ON m.user = ? AND m.id = wanted.value""",
            (json.dumps(ids + [parent for _, parent, _ in parts]), user),
        )
    )
    ranges = [(keys[i] << PART_BITS, keys[i] << PART_BITS | PART_MASK) for i in ids if i in keys]
    for id_, parent, part in parts:
        if id_ not in keys and parent in keys and part.isdecimal() and int(part) <= PART_MASK:
            key = keys[parent] << PART_BITS | int(part)
            ranges.append((key, key))
    return ranges


def _snippet(id_: str, text: str, *rest: Any) -> Snippet:
    speaker, time, session, metadata = rest
    return Snippet(
        id=id_,
        text=text,
        speaker=speaker,
        time=time and datetime.fromisoformat(time),
        session=session,
        metadata=json.loads(metadata) if metadata else {},
    )
