"""The user's own turns that may go into the tail: the latest, and the likeliest to last.

A history is scored from its end backwards, a step at a time, so that a long one delays no turn.
The store keeps a bookmark of how far that got. It has keys and no text, so `forget` leaves it.
"""

import json
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from memr3.core.filters import Filter
from memr3.core.messages import fingerprint
from memr3.memory import snippets
from memr3.memory.storage.protocol import (
    BOOKMARK,
    PART_BITS,
    PART_MASK,
    Snapshot,
    StoredMessage,
    Transaction,
    User,
)
from memr3.models.lasting import Lasting, lasting
from memr3.notes.standing.lines import LINE_TOKENS, Line, Marks, excerpt
from memr3.prompts.lines import times_said
from memr3.prompts.tokens import estimate_tokens

STEP = 1000  # messages
_LATEST, _LIKELIEST = 400, 400  # turns that are kept
_CONSTRAINT = 1.15  # to miss an allergy costs more than to miss a taste
# When not all turns fit, one above the first size keeps only its best sentences, up to the second.
_UNCUT, _SHORT, _LEAST_SHARE = 15, 60, 0.5
_MOST_SCORED = 4000  # characters at each end of a message
_BOOKMARK_EVERY = 500  # messages
_NAME = "tail"


class Turn:
    def __init__(self, message: StoredMessage, score: Lasting, **metadata: Any) -> None:
        self.message, self.chance, self.kind = message, score.chance, score.kind
        self.priority = self.chance * (_CONSTRAINT if self.kind == "constraint" else 1)
        self.metadata = metadata

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.message.text[: 4 * _MOST_SCORED])

    @cached_property
    def full(self) -> Line:
        return self._line(excerpt(self.message.text, LINE_TOKENS))

    @cached_property
    def short(self) -> Line:
        if self.tokens <= _UNCUT:
            return self.full
        cuts = (excerpt(self.message.text, most, _LEAST_SHARE) for most in (_SHORT, LINE_TOKENS))
        return self._line(next(filter(None, cuts), ""))

    @cached_property
    def to_others(self) -> "Turn":
        """It as said to other people: with its speaker's name, and no instruction."""
        return Turn(self.message, Lasting(self.chance, "about"), **self.metadata | {"named": True})

    def _line(self, text: str) -> Line:
        return Line.of(
            self.message, text, self.chance, kind=self.kind, noted=False, **self.metadata
        )


def distinct(turns: Iterable[Turn]) -> list[Turn]:
    """Return only the latest of the turns that have one text, with the days of them all."""
    copies: dict[str, list[Turn]] = {}
    for turn in turns:
        copies[turn.message.text] = [*copies.pop(turn.message.text, ()), turn]
    return [same[0] if len(same) == 1 else _repeated(same) for same in copies.values()]


def _repeated(copies: list[Turn]) -> Turn:
    last, days = copies[-1], times_said([snippets.as_snippet(one.message) for one in copies])
    return Turn(last.message, Lasting(last.chance, last.kind), **last.metadata, times_said=days)


class Scan:
    """For one filter, and one idea of who the user is. `whose` names the two in a bookmark."""

    def __init__(
        self, within: Filter, is_own: Callable[[StoredMessage], bool], marks: Marks, whose: str
    ) -> None:
        self._within, self._is_own, self._marks, self._whose = within, is_own, marks, whose
        self._turns: dict[int, Turn] = {}
        self._last: int | None = None  # later keys are of messages that are new since
        self._oldest: StoredMessage | None = None  # how far back it has scored
        self._is_done = False
        self._unsaved = 0

    def turns(self, snapshot: Snapshot, user: User, *, whole: bool) -> list[Turn]:
        """Return them in spoken order, after one more step back or, with `whole`, all steps."""
        if self._last is None:
            self._resume(snapshot, user)
        self._take_new(snapshot, user)
        while not self._is_done:
            page = snapshot.messages(user, self._within, STEP, self._oldest, backwards=True)
            self._take(page)
            self._unsaved += len(page)
            self._oldest, self._is_done = page[-1] if page else None, len(page) < STEP
            if not whole:
                break
        return sorted(self._turns.values(), key=lambda turn: turn.message.place)

    def take_bookmark(self, user: User) -> dict[str, str] | None:
        """Return a bookmark for `save_bookmark`, if enough was scored since the last."""
        if self._within != Filter(where=self._within.where) or self._unsaved < _BOOKMARK_EVERY:
            return None
        self._unsaved, oldest = 0, self._oldest and self._oldest.key
        name, whose = self._bookmark(user)
        return {name: json.dumps([whose, self._last, oldest, self._is_done, sorted(self._turns)])}

    def _bookmark(self, user: User) -> tuple[str, str]:
        """Return its name and what it holds for. A project's lasts only until a message changes."""
        if not self._within:
            return _NAME, self._whose
        return f"{_NAME} {fingerprint(repr(self._within))}", f"{self._whose} {user.epoch}"

    def _resume(self, snapshot: Snapshot, user: User) -> None:
        name, ours = self._bookmark(user)
        if saved := snapshot.marks(user, BOOKMARK, [name]).get(name):
            whose, last, oldest, is_done, keys = json.loads(saved)
            if whose == ours:
                self._last, self._is_done = last, is_done
                self._oldest = next(snippets.by_key(snapshot, user, [oldest or 0]), None)
                self._take(snippets.by_key(snapshot, user, keys))

    def _take_new(self, snapshot: Snapshot, user: User) -> None:
        """Score the new messages. If they are more than a step, start again from the end."""
        if self._last is not None:
            rows = snapshot.passage_features(user, self._last << PART_BITS | PART_MASK, STEP)
            if len(rows) < STEP:
                keys = sorted({key >> PART_BITS for key, *_ in rows})
                self._take(snippets.by_key(snapshot, user, keys))
                self._last, self._unsaved = max([self._last, *keys]), self._unsaved + len(keys)
                return
        self._last = (snapshot.last_passage(user) or 0) >> PART_BITS
        self._oldest, self._is_done = None, False

    def _take(self, messages: Iterable[StoredMessage]) -> None:
        unseen = (one for one in messages if one.key not in self._turns)
        new = [one for one in unseen if self._is_own(one) and self._within.keeps(one)]
        for one, score in zip(new, lasting([_ends(one.text) for one in new]), strict=True):
            self._turns[one.key] = Turn(one, score, **self._marks(one))
        if len(self._turns) > _LATEST + _LIKELIEST:
            turns = sorted(self._turns.values(), key=lambda turn: turn.message.place, reverse=True)
            older = sorted(turns[_LATEST:], key=lambda turn: -turn.priority)
            self._turns = {t.message.key: t for t in turns[:_LATEST] + older[:_LIKELIEST]}


def save_bookmark(bookmark: dict[str, str], as_of: User, tx: Transaction, user: User) -> None:
    if (user.key, user.epoch) == (as_of.key, as_of.epoch):  # else a message may have changed
        tx.save_marks(user, BOOKMARK, bookmark)


def score_again(tx: Transaction, name: str, id_: str) -> None:
    """Add a corrected message to the bookmark, since it may say something lasting now."""
    if (user := tx.user(name)) and (saved := tx.marks(user, BOOKMARK).get(_NAME)):
        *head, keys = json.loads(saved)
        keys = sorted({*keys, *tx.keys_by_id(user, [id_]).values()})
        tx.save_marks(user, BOOKMARK, {_NAME: json.dumps([*head, keys])})


def _ends(text: str) -> str:
    """What a user says around a long pasted text is before it or after it."""
    is_short = len(text) <= 2 * _MOST_SCORED
    return text if is_short else f"{text[:_MOST_SCORED]}\n{text[-_MOST_SCORED:]}"
