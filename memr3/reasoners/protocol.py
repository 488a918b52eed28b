"""What the controller shows a reasoner, and what it takes back.

Nothing that a reasoner returns is trusted: the tracker checks every quote, label and gap.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from memr3.core.types import Action, Evidence, Gap, Move, MoveRecord, Snippet, Usage
from memr3.text.intents import Intent

MOST_MOVES = 3  # that a reading may ask for


@dataclass
class Situation:
    """The run so far."""

    question: str
    now: datetime | None = None
    intent: Intent = field(default_factory=lambda: Intent(meanings=()))
    me: str | None = None  # the speaker whom "I" means
    own: Sequence[str] | None = ()  # with no `me`, the backend's word on that; None if unknown
    history: Sequence[tuple[str, str]] = ()  # the recent chat, as (speaker, text)
    filters: Sequence[str] = ()  # the caller's, in words
    evidence: Sequence[Evidence] = ()
    gaps: Sequence[Gap] = ()  # the open ones
    rounds: Sequence[Sequence[MoveRecord]] = ()  # the moves so far, those being read included
    seen: Sequence[Snippet] = ()  # taken by earlier steps
    standing: Sequence[Snippet] = ()  # what always applies, for a step that may word the answer
    last_round: bool = False  # no further search will be made
    deadline: float | None = None  # on `time.monotonic`; past it, raise `OutOfTimeError`
    usage: Usage = field(default_factory=Usage)  # add each model call here, failed ones too

    @property
    def queries(self) -> list[str]:
        return [move.query for moves in self.rounds for move in moves if move.query]


@dataclass
class Finding:
    """Proposed evidence: a quote from a snippet, or an inference `based_on` other evidence.

    `label` names it within this reading. Wherever a reading refers to evidence, it may use such a
    label or the id of earlier evidence; a label wins over an id that is spelled the same.
    """

    label: str
    claim: str = ""
    snippet_id: str | None = None
    quote: str | None = None
    based_on: Sequence[str] = ()
    supersedes: Sequence[str] = ()


@dataclass
class NewGap:
    """Gaps named by the first step replace the question. Later ones go under an open gap."""

    text: str
    parent: str | None = None  # an open gap's id; the first open gap if missing or unknown
    closed_by: Sequence[str] = ()  # for a part of the question that is settled at once
    id: str | None = None  # kept if it is free and has the form g2 or g2.1
    is_list: bool = False  # as in `Reading.lists`


@dataclass
class Reading:
    """A reasoner's reply. A gap that it does not mention stays open."""

    findings: Sequence[Finding] = ()
    closed: dict[str, Sequence[str]] = field(default_factory=dict)  # gap id: evidence
    lists: set[str] = field(default_factory=set)  # of `closed`: only if no more is found
    opened: Sequence[NewGap] = ()
    action: Action = "retrieve"
    moves: Sequence[Move] = ()  # the next round's; with none, the opening moves read on
    draft: str | None = None  # an answer that cites evidence as [label]
    leading: Sequence[str] = ()  # ids of the snippets whose quotes come first in a quoted answer


class Reasoner(Protocol):
    """Its methods wait only through `memr3.core.calls`, so that `ask` needs no event loop.

    With a true attribute `reads_outlines`, a question on a whole history opens with an outline.
    """

    extractive: bool

    async def read(self, situation: Situation, snippets: Sequence[Snippet]) -> Reading:
        """Read the new snippets of one round, best first. There is at least one."""

    async def reflect(self, situation: Situation, reread: Sequence[Snippet]) -> Reading:
        """Think over the evidence. `reread` holds uncited snippets, or nothing."""

    async def answer(self, situation: Situation) -> str:
        """Word the answer from the evidence and open gaps. There is some evidence."""
