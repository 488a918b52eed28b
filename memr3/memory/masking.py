"""Masking the secrets that a store already holds."""

from collections.abc import Iterable

from memr3.memory import snippets, taken_back
from memr3.memory.storage.protocol import Snapshot, Transaction, User
from memr3.memory.taken_back import Tombstone
from memr3.text.credentials import MASK, masked, masked_json


def with_secrets(snapshot: Snapshot, user: User) -> dict[int, int]:
    """Return how many secrets each message has that has any, by its key."""
    found = {}
    for one in snippets.in_order_added(snapshot, user):
        text, metadata = masked(one.text), snippets.metadata_of(one)
        if text != one.text or masked_json(metadata) != metadata:
            found[one.key] = max(1, text.count(MASK) - one.text.count(MASK))
    return found


def mask(tx: Transaction, name: str, keys: Iterable[int]) -> None:
    """Each counts as corrected, so that importing its file again brings no secret back."""
    if (user := tx.user(name)) is None:
        return
    for one in [*snippets.by_key(tx, user, [*keys])]:
        if (text := masked(one.text)) != one.text:
            taken_back.add(tx, user, [Tombstone.of(one, was_corrected=True)])
            tx.replace_text(user, one.key, text)
        if one.metadata:
            tx.replace_metadata(user, {one.key: masked_json(snippets.metadata_of(one))})
    tx.mark_for_erasure()
