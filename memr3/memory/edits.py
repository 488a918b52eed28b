"""Forgetting and correcting messages."""

from collections.abc import Collection

from memr3.errors import InputError
from memr3.memory import snippets
from memr3.memory.arguments import is_unicode, no_such_message
from memr3.memory.storage.protocol import Filter, Transaction


def forget(
    tx: Transaction, name: str, within: Filter, ids: Collection[str] | None, *, later: bool = False
) -> int:
    """Delete the messages and return how many. With no filter and no ids, all of the user goes."""
    if (user := tx.user(name)) is None:
        return 0
    keys = snippets.matching_keys(tx, user, within, ids)
    is_whole_user = ids is None and not within
    if keys or is_whole_user:
        tx.delete_messages(user, keys)
        for kind in tx.record_counts(user) if is_whole_user else ():  # the facts set by hand
            tx.delete_records(user, [record.key for record in tx.records(user, kind)])
        tx.drop_user_if_empty(user)
        tx.mark_for_erasure(later=later)
    return len(keys)


def correct(tx: Transaction, name: str, id_: str, text: str) -> None:
    if not (isinstance(text, str) and text.strip() and is_unicode(text)):
        raise InputError(f"the text is {text!r:.60}. Give the new text, or forget the message.")
    user = tx.user(name)
    if not (user and (message := snippets.find(tx, user, id_))):
        raise no_such_message(name, id_)
    if message.id != id_:
        raise InputError(f'"{id_}" is part of a message. Correct all of it, as "{message.id}".')
    if text != message.text:
        tx.replace_text(user, message.key, text)
        tx.mark_for_erasure()
