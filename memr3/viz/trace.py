"""A run, arranged for showing. The templates only lay out what is worked out here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from secrets import token_hex
from typing import NamedTuple

from memr3.types import Answer, Evidence, Gap, Snippet, Step, Usage
from memr3.viz.diagram import Diagram, failed, of_run
from memr3.viz.marking import Piece, citations, excerpt, highlight

_MOST_EXHIBITS = 12
_MOST_TICKS = 7


class Status(NamedTuple):
    label: str
    tone: str
    note: str


RUNNING = Status("running", "busy", "The answer comes when the run ends.")
INTERRUPTED = Status("interrupted", "bad", "This is what the run had when it was stopped.")
_FAILED = Status("failed", "bad", "An error ended the run. This is what it had by then.")
_STOPS = {
    "complete": ("good", "Evidence closed every gap."),
    "budget": ("open", "The budget ended with a gap still open."),
    "exhausted": ("open", "There was nothing new to find."),
    "unresolved": ("open", "The reasoner gave up with a gap still open."),
}


class Row(NamedTuple):
    step: Step
    round: int  # the latest search, counted from 1

    @property
    def when(self) -> str:
        searched = self.step.action == "retrieve"
        return f"in round {self.round}" if searched else f"on reflection after round {self.round}"


@dataclass
class GapLife:
    """A gap, with the positions of the steps that opened and closed it."""

    gap: Gap
    opened: int
    closed: int | None = None
    depth: int = 0


class Exhibit(NamedTuple):
    item: Evidence
    source: Snippet | None
    excerpt: list[Piece]
    is_cut: bool
    row: Row | None
    superseded_by: list[str]


class Trace:
    """What the templates show of a run. Pass `status` for one that has no answer yet.

    `links` gives, by evidence id, where a citation leads in place of the evidence table.
    """

    def __init__(
        self, answer: Answer, status: Status | None = None, links: Mapping[str, str] | None = None
    ) -> None:
        self.answer, self.links = answer, links or {}
        self.is_unfinished = status is not None
        self.status = status or _status(answer)
        self.anchor = f"memr3-{token_hex(4)}"  # new each time: a page may show one answer twice
        self.evidence = {item.id: item for item in answer.evidence}
        self.rounds = 0
        self.rows: list[Row] = []
        for step in answer.steps:
            self.rounds += step.action == "retrieve"
            self.rows.append(Row(step, self.rounds))

    @property
    def diagram(self) -> Diagram:
        return of_run(self.answer)

    @property
    def lines(self) -> list[list[Piece]]:
        return [
            citations(line, self.evidence, extractive=self.answer.extractive)
            for line in self.answer.text.splitlines()
            if line.strip()
        ]

    @property
    def exhibits(self) -> tuple[list[Exhibit], list[Exhibit]]:
        """Return the shown and the folded evidence. Cited items stay shown, for their links."""
        exhibits = list(self._exhibits())
        if len(exhibits) <= _MOST_EXHIBITS:
            return exhibits, []
        shown = {piece.text for line in self.lines for piece in line if piece.marked}
        shown.update(list(self.evidence)[: _MOST_EXHIBITS // 2])
        return (
            [exhibit for exhibit in exhibits if exhibit.item.id in shown],
            [exhibit for exhibit in exhibits if exhibit.item.id not in shown],
        )

    def _exhibits(self) -> Iterator[Exhibit]:
        sources = {snippet.id: snippet for snippet in self.answer.snippets}
        rows = {item.id: row for row in self.rows for item in row.step.evidence}
        for item in self.answer.evidence:
            source = sources.get(item.snippet_id or "")
            pieces = excerpt(source.text if source else "", item.quote) if item.quote else []
            is_cut = source is not None and "".join(p.text for p in pieces) != source.text
            later = [other.id for other in self.answer.evidence if item.id in other.supersedes]
            yield Exhibit(item, source, pieces, is_cut, rows.get(item.id), later)

    def quoted_from(self, snippet: Snippet) -> list[Evidence]:
        return [item for item in self.answer.evidence if item.snippet_id == snippet.id]

    def highlighted(self, snippet: Snippet) -> list[Piece]:
        return highlight(snippet.text, (item.quote or "" for item in self.quoted_from(snippet)))

    @cached_property
    def gaps(self) -> list[GapLife]:
        """Every gap of the run, each followed by its sub-gaps."""
        lives: dict[str, GapLife] = {}
        for place, step in enumerate(self.answer.steps):
            for gap in step.gaps:
                life = lives.setdefault(gap.id, GapLife(gap, place))
                life.gap, life.closed = gap, place if gap.closed_by else None
        return list(_family_order(list(lives.values())))

    @property
    def ticks(self) -> list[tuple[int, int]]:
        """The place and number of the rounds that the gaps' time line labels."""
        every = -(-len(self.rows) // _MOST_TICKS)
        return [
            (place, row.round)
            for place, row in enumerate(self.rows)
            if row.step.action == "retrieve" and (row.round - 1) % every == 0
        ]


def answer_so_far(steps: list[Step], question: str = "") -> Answer:
    """What a run that has not ended has found."""
    gaps = {gap.id: gap for step in steps for gap in step.gaps}
    return Answer(
        question=question or next((step.query for step in steps if step.query), ""),
        text="",
        evidence=[item for step in steps for item in step.evidence],
        gaps=[gap for gap in gaps.values() if not gap.closed_by],
        snippets=[snippet for step in steps for snippet in step.snippets],
        steps=steps,
        stop_reason="unresolved",
        usage=sum((step.usage for step in steps), Usage()),
    )


def _status(answer: Answer) -> Status:
    if failed(answer):
        return _FAILED
    tone, note = _STOPS[answer.stop_reason]
    if answer.stop_reason == "budget" and answer.steps:
        note = note.replace("budget", answer.steps[-1].reason.removesuffix(" spent"))
    return Status(answer.stop_reason, tone, note)


def _family_order(lives: Sequence[GapLife]) -> Iterator[GapLife]:
    # A parent opens before its sub-gaps, so one pass gives each gap its line of ancestors.
    lines: dict[str | None, tuple[int, ...]] = {}
    for place, life in enumerate(lives):
        lines[life.gap.id] = (*lines.get(life.gap.parent, ()), place)
    for line in sorted(lines.values()):
        lives[line[-1]].depth = len(line) - 1
        yield lives[line[-1]]
