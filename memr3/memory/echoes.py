"""The assistant's replies that repeat a message, and so outlive its forgetting or correction.

Which replies those are is a guess. So they are named and ranked lower, but never erased unasked.
"""

import json
from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from memr3.core.types import Snippet
from memr3.memory import snippets
from memr3.memory.access import Access
from memr3.memory.storage.protocol import (
    ECHO,
    PART_BITS,
    NewRecord,
    Snapshot,
    StoredMessage,
    Transaction,
    User,
)
from memr3.text.words import key_terms

if TYPE_CHECKING:
    from memr3.memory.search.scope import Search

_MOST_SOURCES = 1000  # of one call: the latest
_RAREST_TERMS, _MOST_HOLDERS = 8, 200  # the passages that are read for each source
_RUN = 3  # key terms in a row
_ECHO_SHARE = 0.3  # of its score, that a reply keeps beside the correction


class _Link(NamedTuple):
    corrected: int
    reply: int


def repeating(
    snapshot: Snapshot, user: User, sources: Sequence[StoredMessage], correction: str | None = None
) -> list[StoredMessage]:
    """Return the later replies that repeat a source, or the part that `correction` changes."""
    said = {one: key_terms(one.text) for one in sources[-_MOST_SOURCES:]}
    wanted = {term for terms in said.values() for term in terms}
    latest = snapshot.latest_holders(user, wanted, _MOST_HOLDERS)
    # Of two common terms, the rarer is the one whose latest holders reach further back.
    rarity = {t: (len(keys), int(keys[0]), t) for t, keys in latest.items() if len(keys) > 1}
    holders: dict[StoredMessage, set[int]] = {}
    for source, terms in said.items():
        rarest = sorted(rarity.keys() & terms, key=rarity.__getitem__)[:_RAREST_TERMS]
        holders[source] = {key for t in rarest for key in (latest[t] >> PART_BITS).tolist()}
    others = set[int]().union(*holders.values()) - {one.key for one in sources}
    read = snippets.by_key(snapshot, user, sorted(others))
    replies = {m.key: (m, key_terms(m.text)) for m in read if _is_reply(m)}
    found = set()
    for source, terms in said.items():
        changed = set(terms).difference(key_terms(correction or ""))
        for reply, its in (replies[key] for key in holders[source] & replies.keys()):
            if reply.place > source.place and not changed.isdisjoint(its) and _repeats(terms, its):
                found.add(reply)
    return sorted(found, key=lambda one: one.place)


def left_by(snapshot: Snapshot, user: User, erased: Sequence[StoredMessage]) -> list[str]:
    """Return the ids of the other replies that repeat these messages, or an old text of theirs."""
    keys = {one.key for one in erased}
    linked = snippets.by_key(snapshot, user, [*linked_replies(snapshot, user, keys) - keys])
    replies = {*linked, *repeating(snapshot, user, erased)}
    return [one.id for one in sorted(replies, key=lambda one: one.place)]


def linked_replies(snapshot: Snapshot, user: User, corrected: Collection[int]) -> set[int]:
    return {link.reply for link in _links(snapshot, user) if link.corrected in corrected}


def link(tx: Transaction, user: User, corrected: int, replies: Collection[int]) -> None:
    """Note that these replies have a message's old text. A record's sources have no order."""
    bodies = {key: json.dumps({"reply_first": key < corrected}) for key in sorted(replies)}
    tx.add_records(user, [NewRecord(ECHO, body, [corrected, key]) for key, body in bodies.items()])


def corrections_first(access: Access, hits: list[Snippet], search: "Search") -> list[Snippet]:
    """Put a corrected message, with the same scores, in the place of a reply that has its old text.

    The reply is marked and scored lower. A listing keeps its hits and their order.
    """
    if not (access.may_have(search.user, ECHO) and any(map(_is_reply, hits))):
        return hits
    reordered = access.read_user(search.user, partial(_reordered, hits, search))
    return (reordered or [])[: search.request.k]


def _reordered(
    hits: list[Snippet], search: "Search", snapshot: Snapshot, user: User
) -> list[Snippet]:
    if not (links := _links(snapshot, user)):
        return hits
    keys = snapshot.keys_by_id(user, {*map(snippets.message_id, hits)})
    sources = snapshot.messages_by_key(user, {link.corrected for link in links})
    ordered: dict[str, Snippet] = {}
    for hit in hits:
        own_key = keys.get(snippets.message_id(hit))
        for source in (sources[link.corrected] for link in links if link.reply == own_key):
            if search.within.keeps(source) and source.id not in {*search.request.exclude, *ordered}:
                lead = snippets.as_snippet(source)
                lead.score, lead.match = hit.score, hit.match and hit.match.model_copy()
                ordered[lead.id] = lead
            hit.score = (hit.score or 0) * _ECHO_SHARE
            if hit.match:
                hit.match.echo_of = source.id
            for figure in ("chance", "worth", "relevance") if hit.match else ():
                setattr(hit.match, figure, getattr(hit.match, figure) * _ECHO_SHARE)
        ordered.setdefault(hit.id, hit)
    return hits if search.is_listing else sorted(ordered.values(), key=lambda h: -(h.score or 0))


def _links(snapshot: Snapshot, user: User) -> list[_Link]:
    return [
        _Link(*sorted((one.key for one in sources), reverse=json.loads(body)["reply_first"]))
        for _, body, sources in snapshot.records(user, ECHO)
    ]


def _is_reply(message: Snippet | StoredMessage) -> bool:
    metadata = message.metadata if isinstance(message, Snippet) else snippets.metadata_of(message)
    return metadata.get("role", message.speaker) in ("assistant", "tool")


def _repeats(source: list[str], reply: list[str]) -> bool:
    """Whether the reply has half of the source's terms, a run of them, or one of its numbers."""

    def runs(terms: list[str], size: int) -> set[tuple[str, ...]]:
        return set(zip(*(terms[start:] for start in range(size)), strict=False))

    shared = set(source).intersection(reply)
    numbers = {term for term in shared if any(map(str.isdigit, term))}
    return (
        2 * len(shared) >= len(set(source))
        or any(len(number) > 2 for number in numbers)
        or any(numbers.intersection(pair) for pair in runs(source, 2) & runs(reply, 2))
        or bool(runs(source, _RUN) & runs(reply, _RUN))
    )
