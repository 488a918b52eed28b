"""Stored messages and passages, found by id or in spoken order, as snippets."""

import json
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from memr3.core.arguments import no_such_message
from memr3.core.filters import Filter
from memr3.core.messages import NO_TEXT, fingerprint
from memr3.core.sources import lost_by_cutting
from memr3.core.types import Snippet
from memr3.memory.storage.protocol import (
    FORMER_ID,
    PART_BITS,
    PART_MASK,
    Snapshot,
    StoredMessage,
    StoredPassage,
    User,
    passage_range,
)
from memr3.text.dates import resolved

_FIRST_PAGE, _LARGEST_PAGE = 32, 1024


def as_snippet(message: StoredMessage) -> Snippet:
    return Snippet(
        id=message.id,
        text="" if message.text == NO_TEXT else message.text,
        speaker=message.speaker,
        time=datetime.fromisoformat(message.time) if message.time else None,
        session=message.session,
        metadata=metadata_of(message),
    )


def metadata_of(message: StoredMessage) -> dict[str, Any]:
    return json.loads(message.metadata) if message.metadata else {}


def passages(snapshot: Snapshot, user: User, keys: Sequence[int]) -> list[Snippet]:
    """In the order of `keys`, with their relative dates resolved in the metadata."""
    found, stored = [], snapshot.passages(user, keys)
    ids = _passage_ids(snapshot, user, [one for one in stored if one.key & PART_MASK])
    for key, text, message in stored:
        snippet = as_snippet(message)
        if key in ids:
            snippet.metadata = lost_by_cutting(snippet, snippet.text.find(text)) | snippet.metadata
            snippet.id, snippet.text = ids[key], text
            snippet.metadata["message_id"] = message.id
        if dates := resolved(text, snippet.time):
            snippet.metadata.setdefault("dates", dates)
        found.append(snippet)
    return found


def _passage_ids(snapshot: Snapshot, user: User, parts: list[StoredPassage]) -> dict[int, str]:
    """Return ids such as "m1#2", by key. Where a caller has used that id, it is "m1#02"."""
    ids: dict[int, str] = {}
    zeros = ""
    while parts:
        ids |= {one.key: f"{one.message.id}#{zeros}{one.key & PART_MASK}" for one in parts}
        tried = [ids[one.key] for one in parts]
        taken = snapshot.keys_by_id(user, tried).keys() | _former_ids(snapshot, user, tried)
        parts, zeros = [one for one in parts if ids[one.key] in taken], f"{zeros}0"
    return ids


def _former_ids(snapshot: Snapshot, user: User, ids: Collection[str]) -> set[str]:
    named = {fingerprint(id_): id_ for id_ in ids}
    return {named[name] for name in snapshot.marks(user, FORMER_ID, named)} if named else set()


def message_id(hit: Snippet) -> str:
    """The id of the message that a hit is, or is a passage of."""
    whole = hit.metadata.get("message_id")
    return whole if isinstance(whole, str) and hit.id.startswith(f"{whole}#") else hit.id


def in_spoken_order(
    snapshot: Snapshot,
    user: User,
    within: Filter,
    after: StoredMessage | None = None,
    *,
    backwards: bool = False,
) -> Iterator[StoredMessage]:
    """The messages that pass the filter. It reads only as far as it is asked."""
    size = _FIRST_PAGE
    while True:
        page = snapshot.messages(user, within, size, after, backwards=backwards)
        yield from (message for message in page if within.keeps(message))
        if len(page) < size:
            return
        after, size = page[-1], min(4 * size, _LARGEST_PAGE)


def by_key(snapshot: Snapshot, user: User, keys: Sequence[int]) -> Iterator[StoredMessage]:
    """In the order of `keys`, read a page at a time."""
    for start in range(0, len(keys), _LARGEST_PAGE):
        page = keys[start : start + _LARGEST_PAGE]
        yield from filter(None, map(snapshot.messages_by_key(user, page).get, page))


def in_order_added(snapshot: Snapshot, user: User) -> Iterator[StoredMessage]:
    return by_key(snapshot, user, snapshot.message_keys(user, Filter()))


def matching_keys(
    snapshot: Snapshot, user: User, within: Filter, ids: Collection[str] | None = None
) -> list[int]:
    """The ascending keys of the messages that pass the filter and, given `ids`, have one."""
    if ids is None:
        keys = snapshot.message_keys(user, within)
    else:
        keys = sorted(set(message_keys(snapshot, user, ids).values()))
        if within:
            keys = sorted(set(snapshot.message_keys(user, within)).intersection(keys))
    if within.where:
        return [one.key for one in by_key(snapshot, user, keys) if within.keeps(one)]
    return keys


def passage_ranges(
    snapshot: Snapshot, user: User, ids: Collection[str]
) -> dict[str, tuple[int, int]]:
    """The first and last passage key that each id stands for: a whole message, or one passage."""
    parts = {}
    for id_ in ids:
        whole, mark, part = id_.rpartition("#")
        if mark and part.isdecimal() and len(part) < 8 and 0 < int(part) <= PART_MASK:
            parts[id_] = whole, int(part)
    keys = snapshot.keys_by_id(user, {*ids, *(whole for whole, _ in parts.values())}) if ids else {}
    ranges = {}
    for id_ in ids:
        if id_ in keys:
            ranges[id_] = passage_range(keys[id_])
        elif id_ in parts and parts[id_][0] in keys:
            key = keys[parts[id_][0]] << PART_BITS | parts[id_][1]
            ranges[id_] = key, key
    return ranges


def message_keys(snapshot: Snapshot, user: User, ids: Collection[str]) -> dict[str, int]:
    """For each id, the key of the message that has it, or that has a passage with it."""
    ranges = passage_ranges(snapshot, user, ids)
    parts = [first for first, last in ranges.values() if first == last]
    real = {passage.key for passage in snapshot.passages(user, parts)} if parts else set()
    former = _former_ids(snapshot, user, [id_ for id_, (a, b) in ranges.items() if a == b])
    return {
        id_: first >> PART_BITS
        for id_, (first, last) in ranges.items()
        if first != last or (first in real and id_ not in former)
    }


def find(snapshot: Snapshot, user: User, id_: str) -> StoredMessage | None:
    keys = list(message_keys(snapshot, user, [id_]).values())
    return next(by_key(snapshot, user, keys), None)


def page(
    snapshot: Snapshot,
    user: User,
    within: Filter,
    ids: Collection[str] | None,
    limit: int | None,
    after: str | None,
) -> list[Snippet]:
    start = None if after is None else find(snapshot, user, after)
    if after is not None and start is None:
        raise no_such_message(user.name, after)
    if ids is None:
        return [*map(as_snippet, islice(in_spoken_order(snapshot, user, within, start), limit))]
    named = by_key(snapshot, user, matching_keys(snapshot, user, within, ids))
    later = [one for one in named if not start or one.place > start.place]
    return [*map(as_snippet, sorted(later, key=lambda one: one.place)[:limit])]


def around(snapshot: Snapshot, user: User, id_: str, before: int, after: int) -> list[Snippet]:
    """A message between its neighbours in its own session. Empty if there is no such message."""
    if (message := find(snapshot, user, id_)) is None:
        return []
    within = Filter.in_session(message.session)
    earlier = list(islice(in_spoken_order(snapshot, user, within, message, backwards=True), before))
    later = islice(in_spoken_order(snapshot, user, within, message), after)
    return [*map(as_snippet, [*earlier[::-1], message, *later])]
