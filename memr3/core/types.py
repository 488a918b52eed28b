"""What goes into a search and what comes out of a run. All of it round-trips through JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, WithJsonSchema

from memr3.core.printable import printable

Action = Literal["retrieve", "reflect", "answer"]
Order = Literal["relevance", "oldest", "newest"]
StopReason = Literal["complete", "budget", "exhausted", "unresolved"]
# JSON Schema's "date-time" requires an offset, which a stored time may lack.
IsoTime = Annotated[
    datetime, WithJsonSchema({"type": "string", "description": "ISO 8601. It may have no offset."})
]


@dataclass(frozen=True)
class Request:
    """One search: the best `k` snippets that pass the filters and are not in `exclude`."""

    query: str
    k: int = 5
    exclude: frozenset[str] = frozenset()
    user: str | None = None
    session: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    now: datetime | None = None  # the time of asking: a hint for ranking, not a filter
    me: str | None = field(default=None, kw_only=True)  # the speaker whom "I" means: a hint too
    # Where `k` is generous: with this many hits, a service need not be called again for more.
    enough: int | None = field(default=None, kw_only=True)
    # A backend gets the fields below only if it names them in its `supports`.
    speaker: str | None = None
    where: Mapping[str, Any] | None = field(default=None, hash=False)  # conditions on metadata
    order: Order = "relevance"
    around: str | None = None  # a snippet's id: give its neighbours and the rest of its message
    spread: bool = False  # spread the hits over the topic's history and sessions


class Match(BaseModel):
    """What the store knows of a hit. Unlike `score`, it keeps its meaning through a fusion."""

    chance: float  # that this hit is the evidence, if any hit of its search is
    worth: float  # that chance, lowered for a long shot by the tokens that it costs
    relevance: float = 0.0  # that it answers the query; low for every hit if memory does not
    cosine: float | None = None  # with the query, where both have a vector
    place: int | None = None  # among the user's passages, in the order stored
    looked_up: bool = False  # a layer gave it, and no ranking
    dated: bool = False  # it was chosen for a date in the query
    corrected: dict[str, str] = Field(default_factory=dict)  # words as typed: near spellings it has
    echo_of: str | None = None  # a corrected message whose old text this reply seems to repeat
    unread: int | None = None  # real matches of its search that were neither excluded nor returned


class Snippet(BaseModel):
    """A piece of stored text, verbatim."""

    id: str
    text: str
    score: float | None = None
    speaker: str | None = None
    time: IsoTime | None = None
    session: str | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    # Set on hits that memr3 has ranked.
    match: Match | None = Field(default=None, exclude_if=lambda match: match is None)
    # Set on a line of an outline whose `text` is only a part: the whole text, which was not shown.
    cut_from: str | None = Field(default=None, exclude_if=lambda text: text is None)


class Evidence(BaseModel):
    """Something established: a quote from a snippet, or an inference from other evidence."""

    id: str
    claim: str
    quote: str | None = None
    snippet_id: str | None = None
    speaker: str | None = None
    time: IsoTime | None = None
    based_on: list[str] = Field(default_factory=list)
    supersedes: list[str] = Field(default_factory=list)  # earlier evidence that no longer holds
    # Of a quote from a document: its file with the page or heading, and its table's header.
    source: str | None = Field(default=None, exclude_if=lambda source: source is None)
    header: str | None = Field(default=None, exclude_if=lambda header: header is None)


class Gap(BaseModel):
    """Something missing. It is open until `closed_by` names evidence."""

    id: str
    text: str
    parent: str | None = None
    closed_by: list[str] = Field(default_factory=list)


class Usage(BaseModel):
    """What a run or a step cost. `context_tokens` counts snippets; the other tokens, the model.

    `cached_tokens` is the part of `input_tokens` that the server read from its prompt cache.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    context_tokens: int = 0
    seconds: float = 0.0
    cached_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            context_tokens=self.context_tokens + other.context_tokens,
            seconds=self.seconds + other.seconds,
            cached_tokens=self.cached_tokens + other.cached_tokens,
        )


class Move(BaseModel):
    """A search that a reasoner asks for. It can only narrow the caller's scope."""

    query: str = ""  # if empty, all that the other fields select
    speaker: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    order: Order = "relevance"
    around: str | None = None  # the id of a snippet that the run has taken
    spread: bool = False
    outline: bool = False  # one short line for each stretch of the topic


class MoveRecord(Move):
    """A move that was made, and what came of it."""

    ignored: list[str] = Field(default_factory=list)  # its fields that could not be applied
    snippet_ids: list[str] = Field(default_factory=list)  # its hits that the round took
    unread: int | None = None  # its real matches that are still unread, if the store can say
    exhausted: bool = False  # the run has taken every hit that it has, however weak

    @property
    def is_listing(self) -> bool:
        """Whether its hits came by time or by position, so that each of them was asked for."""
        by_time = self.order != "relevance" and "order" not in self.ignored
        return by_time or (self.around is not None and "around" not in self.ignored)

    @property
    def is_outline(self) -> bool:
        return self.outline and "outline" not in self.ignored

    @property
    def limits(self) -> str:
        """All but its query, in words: "by Ana, oldest first (not applied)"."""
        words = {
            "around": self.around and f"around {self.around}",
            "speaker": self.speaker and f"by {self.speaker}",
            "since": self.since and f"from {self.since:%Y-%m-%d %H:%M}".removesuffix(" 00:00"),
            "until": self.until and f"to {self.until:%Y-%m-%d %H:%M}".removesuffix(" 23:59"),
            "order": self.order != "relevance" and f"{self.order} first",
            "spread": self.spread and "spread over time",
            "outline": self.outline and "outline",
        }
        return ", ".join(
            f"{text}{' (not applied)' * (name in self.ignored)}"
            for name, text in words.items()
            if text
        )


class Step(BaseModel):
    """One action of a run, and what it changed."""

    action: Action
    reason: str  # the Router's rule that chose this action
    query: str | None = None  # the queries of its moves, joined by "; "
    moves: list[MoveRecord] = Field(default_factory=list)
    snippets: list[Snippet] = Field(default_factory=list)
    masked: int = 0  # snippets kept out of this search because the run had them already
    evidence: list[Evidence] = Field(default_factory=list)
    dropped: int = 0  # evidence that was refused because it had no source
    gaps: list[Gap] = Field(default_factory=list)  # opened or closed here, as they stood after
    usage: Usage = Field(default_factory=Usage)
    # Set on the last step of a stream.
    answer: "Answer | None" = Field(default=None, exclude=True, repr=False)


class Answer(BaseModel):
    """The result of a run. `text` cites evidence by id, as in "Porto [e1]"."""

    question: str = ""
    text: str
    evidence: list[Evidence] = Field(default_factory=list)
    gaps: list[Gap] = Field(default_factory=list)  # those still open
    snippets: list[Snippet] = Field(default_factory=list)
    steps: list[Step] = Field(default_factory=list)
    stop_reason: StopReason
    usage: Usage = Field(default_factory=Usage)
    extractive: bool = False  # the text is quotes, not a model's wording

    def __str__(self) -> str:
        return printable(self.text)

    def _repr_html_(self) -> str:
        from memr3.viz.pages import answer_html

        return answer_html(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython's text form. The full `repr` would put every snippet in a notebook twice more."""
        printer.text(f"{self}\n(stop_reason: {self.stop_reason})")


Step.model_rebuild()
