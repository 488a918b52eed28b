"""A chat model reads the tail into the notes: one call after a turn, or all of a backlog."""

import logging
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from memr3.core.arguments import user_name
from memr3.core.calls import compute
from memr3.core.filters import Filter
from memr3.core.locks import ProcessLock
from memr3.core.types import Usage
from memr3.memory import snippets
from memr3.memory.access import Access
from memr3.memory.storage.protocol import StoredMessage, Transaction
from memr3.notes import records
from memr3.notes.records import Body, Dismissal, Gloss, Read, Replacement
from memr3.notes.standing.ledger import best_first
from memr3.notes.standing.notebook import Notebook
from memr3.notes.standing.reading import (
    INSTRUCTIONS,
    NOTES_TOKENS,
    SCHEMA,
    TURN_TOKENS,
    Changes,
    Reading,
)
from memr3.notes.standing.sources import Sources, from_sources
from memr3.prompts.budget import Budget
from memr3.prompts.tokens import estimate_tokens

if TYPE_CHECKING:
    from memr3.chat.client import ChatClient

# A call is due when the tail has this many turns and tokens, or fills a call.
_DUE_TURNS, _DUE_TOKENS = 30, 1000
_CALL_TOKENS = 2500
_LINE_TOKENS = 10  # a turn's label and date
_LONGEST_PAUSE = 30  # turns

_log = logging.getLogger(__name__)


class Upkeep:
    """Keeps the notes of any user of one store. `usage` is what its calls have cost."""

    def __init__(self, access: Access, within: Filter | None = None) -> None:
        self._access, self._within, self.usage = access, within or Filter(), Usage()
        self._pauses: dict[str, tuple[int, int]] = {}  # after a failure: turns left, and the next
        self._busy: dict[str, Usage] = {}  # the users for whom a call is under way
        self._adding = ProcessLock()

    async def after_turn(self, model: Any, user: str | None) -> Usage:
        """Make one call if it is due, and return its cost. After a failure the tail just stays."""
        name, cost = user_name(user), Usage()
        left, pause = self._pauses.get(name, (0, 0))
        if left:
            self._pauses[name] = left - 1, pause
        if left or self._busy.setdefault(name, cost) is not cost:
            return cost
        try:
            if turns := await compute(from_sources, self._access, name, self._within, None, _due):
                await compute(self._access.check_writable)
                await self.read(await compute(_client, model), name, turns, cost, once=True)
                stuck = partial(_is_stuck, turns)
                if await compute(from_sources, self._access, name, self._within, None, stuck):
                    raise ValueError("the reply left most of the turns unread")
            self._pauses.pop(name, None)
        except Exception as error:
            self._pauses[name] = pause, min(2 * pause + 1, _LONGEST_PAUSE)
            # An error's own words may quote a stored text, so they are for debugging only.
            kind = type(error).__name__
            _log.warning("could not keep the notes (%s); nothing is lost. DEBUG logs why.", kind)
            _log.debug("the cause:", exc_info=True)
        finally:
            del self._busy[name]
        if cost.calls:
            with self._adding:
                self.usage += cost
            _log.info("upkeep took %d tokens in and %d out", cost.input_tokens, cost.output_tokens)
        return cost

    def backlog(self, name: str) -> list[Sequence[StoredMessage]]:
        """Return all of a user's unread turns, oldest first, in runs that each fit one call."""

        def unread(sources: Sources) -> list[StoredMessage]:
            said = snippets.in_spoken_order(sources.view.snapshot, sources.view.user, self._within)
            return [one for one in said if sources.is_unread(one) and sources.counts(one)]

        return [*_batches(from_sources(self._access, name, self._within, None, unread) or [])]

    async def read(
        self,
        client: "ChatClient",
        name: str,
        turns: Sequence[StoredMessage],
        usage: Usage,
        *,
        once: bool = False,
    ) -> int:
        """Have the model read these turns, and return how many notes it made."""
        prepare = partial(_prepared, turns)
        found = await compute(from_sources, self._access, name, self._within, None, prepare)
        if not found:
            return 0
        reading, shown = found
        asked = reading.prompt()
        changes = await client.structured(asked, SCHEMA, reading.parse, usage=usage, once=once)
        return await compute(self._access.write, partial(_save, name, reading, shown, changes))


def prompt_tokens(turns: Sequence[StoredMessage]) -> int:
    """Estimate the prompt of the call that reads these turns, with the notes half full."""
    return estimate_tokens(INSTRUCTIONS) + NOTES_TOKENS // 2 + sum(map(_size, turns))


def _client(model: Any) -> "ChatClient":
    from memr3.chat.client import ChatClient

    return model if isinstance(model, ChatClient) else ChatClient(model)


def _due(sources: Sources) -> Sequence[StoredMessage]:
    tail = sources.tail()
    tokens = sum(min(turn.tokens, TURN_TOKENS) for turn in tail)
    is_full = tokens + _LINE_TOKENS * len(tail) >= _CALL_TOKENS
    if is_full or (len(tail) >= _DUE_TURNS and tokens >= _DUE_TOKENS):
        return next(_batches([turn.message for turn in tail]))
    return []


def _is_stuck(turns: Sequence[StoredMessage], sources: Sources) -> bool:
    """Return whether the next call would be mostly about the same turns again."""
    return 2 * sum(map(_size, filter(sources.is_unread, turns))) > sum(map(_size, turns))


def _size(turn: StoredMessage) -> int:
    return min(estimate_tokens(turn.text), TURN_TOKENS) + _LINE_TOKENS


def _batches(turns: Sequence[StoredMessage]) -> Iterator[Sequence[StoredMessage]]:
    batch: list[StoredMessage] = []
    tokens = 0
    for turn in turns:
        batch.append(turn)
        tokens += _size(turn)
        if tokens >= _CALL_TOKENS:
            yield batch
            batch, tokens = [], 0
    if batch:
        yield batch


def _prepared(
    turns: Sequence[StoredMessage], sources: Sources
) -> tuple[Reading, list[StoredMessage]] | None:
    """Return what to show of the turns that are still unread, and the messages behind it."""
    by_key = partial(snippets.by_key, sources.view.snapshot, sources.view.user)
    if not (unread := [*filter(sources.is_unread, by_key([turn.key for turn in turns]))]):
        return None
    notes, said = sources.notes().holding, " ".join(turn.text[:TURN_TOKENS] for turn in unread)
    best = best_first([entry.line for entry in notes], said)
    fitting = set(Budget(2 * NOTES_TOKENS).fill(best, lambda line: line.cost))
    reading = Reading([entry for entry in notes if entry.line in fitting], unread, sources.marks)
    return reading, [*by_key(sorted(reading.sources))]


def _save(
    name: str, reading: Reading, shown: list[StoredMessage], changes: Changes, tx: Transaction
) -> int:
    """Store nothing if a message changed during the call, or another process read the turns."""
    keys, turns = [one.key for one in shown], {turn.key for turn in reading.turns}
    if not (user := tx.user(name)) or [*snippets.by_key(tx, user, keys)] != shown:
        return 0
    if not {Read.kind, Dismissal.kind}.isdisjoint(tx.records_drawn_from(user, turns).values()):
        return 0
    book = Notebook()
    book.load_notes(tx, user)
    new = [one for name, one in changes.notes.items() if book.key_of(name) is None]
    made: list[tuple[Body, Collection[int]]] = [(one.note, [one.message.key]) for one in new]
    made += [(Gloss(note=note, text=text), its) for note, (text, its) in changes.glosses.items()]
    key_of = {name: one.message.key for name, one in changes.notes.items()}
    known = [(one.old, one.new) for one in book.replacements]
    for old, by in _closed(known, changes.replaced):
        both = [key_of.get(note) or book.key_of(note) for note in (old, by or old)]
        made.append((Replacement(old=old, new=by), {key for key in both if key}))
    made += [(Read(), [key]) for key in sorted(turns - changes.misquoted)]
    records.add(tx, user, made)
    return len(new)


def _closed(
    known: Sequence[tuple[str, str | None]], new: Sequence[tuple[str, str | None]]
) -> list[tuple[str, str | None]]:
    """Return the new replacements with those that follow from them.

    If B replaced A and C replaces B, then C replaces A too, so that A stays out if B is forgotten.
    """
    pairs = dict.fromkeys(known)
    for old, by in new:
        olds = [old, *(first for first, then in pairs if then == old and by)]
        laters = [by, *(then for first, then in pairs if first == by and then)]
        pairs |= dict.fromkeys((first, then) for first in olds for then in laters if first != then)
    return list(pairs)[len(set(known)) :]
