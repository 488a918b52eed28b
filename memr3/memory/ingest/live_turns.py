"""A coding agent's turn is stored once, though it comes from a hook and later from the log.

A hook cannot know the log's id for a turn. So it makes an id from the turn's session and words, and
a mark later ties the log's id to that one.
"""

from collections.abc import Iterator, Sequence
from itertools import count

from memr3.core.filters import Filter
from memr3.core.messages import Message, fingerprint
from memr3.memory import masking, snippets
from memr3.memory.ingest.writer import ImportWriter, batches
from memr3.memory.storage.protocol import StoredMessage
from memr3.memory.taken_back import text_digest
from memr3.text.credentials import MASK, masked

_LOG_ID = "log id"  # a kind of mark


def add_live(writer: ImportWriter, turn: Message) -> None:
    """Store a hook's turn, unless its session ends with that turn already."""
    within = Filter.in_session(turn.session)
    earlier = snippets.in_spoken_order(writer.tx, writer.user, within, backwards=True)
    last = next((one for one in earlier if one.speaker != "tool"), None)
    if last and last.speaker == turn.speaker:
        old, new = "".join(last.text.split()), "".join(turn.text.split())
        # Gemini CLI gives its hook all of a turn's replies as one.
        if new == old or (turn.speaker == "assistant" and new.endswith(old)):
            return
    free = next(id_ for id_ in _live_ids(turn) if not _is_used(writer, id_))
    writer.tx.add_messages(writer.user, [turn._replace(id=free)])


def as_known(writer: ImportWriter, logged: Sequence[Message]) -> Iterator[Message]:
    """Give a log's messages the ids that they are stored under, and update the stored ones."""
    tx, user = writer.tx, writer.user
    tied = tx.marks(user, _LOG_ID, [str(one.id) for one in logged])
    taken = set(tied.values())
    for batch in batches(logged):
        firsts = [next(_live_ids(one)) for one in batch]
        stored = writer.stored([*firsts, *(tied.get(str(one.id), one.id) for one in batch)])
        ties = {}
        for one, first in zip(batch, firsts, strict=True):
            own = str(one.id)
            is_new = not (own in tied or own in stored or writer.was_taken_back(own))
            if is_new and (first in stored or writer.was_taken_back(first)):
                live = next(id_ for id_ in _live_ids(one) if id_ not in taken)
                if _is_used(writer, live):
                    tied[own] = ties[own] = live
                    taken.add(live)
        tx.save_marks(user, _LOG_ID, ties)
        stored |= writer.stored(ties.values())
        for one in batch:
            known = one._replace(id=tied.get(str(one.id), one.id))
            yield _updating(writer, old, known) if (old := stored.get(str(known.id))) else known


def _updating(writer: ImportWriter, old: StoredMessage, new: Message) -> Message:
    """Give a stored message what it lacks: its project, its masks, or a command's outcome."""
    tx, user, report = writer.tx, writer.user, writer.report
    metadata = snippets.metadata_of(old)
    # A project stays as it is, since a worktree that is gone no longer tells its repository.
    if (new.metadata or {}).keys() - metadata.keys():
        tx.replace_metadata(user, {old.key: (new.metadata or {}) | metadata})
        report.placed += 1
    if old.text == new.text:
        return new
    if text_digest(old.text) == text_digest(new.text):
        return new._replace(text=old.text)
    if masked(old.text) == new.text:
        masking.mask(tx, user.name, [old.key])
        report.secrets += new.text.count(MASK) - old.text.count(MASK)
    elif new.speaker == "tool" and not writer.was_taken_back(old.id):
        tx.replace_text(user, old.key, new.text)
    return new


def _live_ids(turn: Message) -> Iterator[str]:
    """The same words may be said several times in a session."""
    name = fingerprint(f"{turn.session} {turn.speaker} {text_digest(turn.text)}")
    return (f"live-{name}-{number}" for number in count(1))


def _is_used(writer: ImportWriter, id_: str) -> bool:
    return bool(writer.stored([id_])) or writer.was_taken_back(id_)
