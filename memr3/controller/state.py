"""The graph's state. It is JSON only; the model and the backend travel beside it.

Every key lasts for one step. So a question on a checkpointed thread meets nothing of the one
before: not its `user`, its answer, or the run that it left unfinished.
"""

from typing import Annotated, Any

from langgraph.channels import EphemeralValue
from pydantic import BaseModel
from typing_extensions import TypedDict

from memr3.controller.question import Question
from memr3.core.types import Action, Move, Snippet, Step, StopReason
from memr3.text.intents import Intent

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
    may_miss: bool  # stopping now may leave evidence unread that one search would have found


START = Progress(
    open_gaps=1,
    rounds=0,
    empty_searches=0,
    reflections=0,
    spent=None,
    proposal="retrieve",
    may_miss=False,
)


class Plan(BaseModel):
    """What a reading leaves for the step after it."""

    moves: list[Move] = []  # with none, the opening moves read on
    draft: str | None = None  # a sound draft, which can serve as the answer
    lists: dict[str, list[str]] = {}  # gaps that this evidence closes, if no more is found
    leading: list[str] = []  # ids of the snippets whose quotes come first in a quoted answer


class Run(BaseModel, frozen=True):
    """A run between two steps. Its snippets, evidence and gaps all follow from `steps`."""

    question: Question
    intent: Intent  # what the question seems to ask, read once for each run
    own: list[str] | None = []  # the speakers whom its "I" means; None if that is unknown
    gather: bool = False
    steps: list[Step] = []
    plan: Plan = Plan()
    progress: Progress = START

    @property
    def snippets(self) -> list[Snippet]:
        return [snippet for step in self.steps for snippet in step.snippets]


class Route(TypedDict):
    """The Router's rule that chose the next step."""

    reason: str
    stop_reason: StopReason | None


class State(Input, Output, total=False):
    run: Annotated[Json, EphemeralValue]  # a `Run`
    route: Annotated[Route, EphemeralValue]
