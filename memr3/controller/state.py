"""The graph's state. It is JSON only; the model and the backend travel beside it.

Every key lasts for one step. So a question on a checkpointed thread meets nothing of the one
before: not its `user`, its answer, or the run that it left unfinished.
"""

from typing import Annotated, Any

from langgraph.channels import EphemeralValue
from typing_extensions import TypedDict

from memr3.types import Action, StopReason

Json = dict[str, Any]


class Input(TypedDict, total=False):
    question: Annotated[str, EphemeralValue]
    user: Annotated[str | None, EphemeralValue]
    session: Annotated[str | int | None, EphemeralValue]
    speaker: Annotated[str | None, EphemeralValue]
    where: Annotated[Json | None, EphemeralValue]
    me: Annotated[str | None, EphemeralValue]
    since: Annotated[str | None, EphemeralValue]
    until: Annotated[str | None, EphemeralValue]
    now: Annotated[str | None, EphemeralValue]
    history: Annotated[list[Any] | None, EphemeralValue]
    gather: Annotated[bool | None, EphemeralValue]  # leave out the model's final wording


class Output(TypedDict, total=False):
    answer: Annotated[Json, EphemeralValue]  # an `Answer`


class Progress(TypedDict):
    """All that the Router needs to know."""

    open_gaps: int
    rounds: int
    empty_searches: int  # in a row, whatever reflections lie between
    reflections: int  # in a row
    spent: str | None  # "token" or "time", once that budget has run out
    proposal: Action


class RunState(TypedDict):
    question: Json  # a `ScopedQuestion`
    gather: bool
    steps: list[Json]  # each a `Step`; snippets, evidence and gaps all follow from them
    progress: Progress
    # What the last step's reading left for the next step:
    moves: list[Json]  # each a `Move`
    draft: str | None  # a sound draft, which can serve as the answer
    lists: dict[str, list[str]]  # gaps that this evidence closes, if no more is found
    reason: str  # the rule that chose the next step
    stop_reason: StopReason | None


class State(Input, Output, total=False):
    run: Annotated[RunState, EphemeralValue]
