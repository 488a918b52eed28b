"""What a run writes down. Every table can be rebuilt from it with no model call."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from memr3.eval.data import Question
from memr3.types import Usage

FORMAT = 2

Price = tuple[float, float]  # for a million input tokens, and a million output tokens


class Variant(BaseModel):
    """A method with all of its settings."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    label: str
    method: str
    retriever: str | None = None
    k: PositiveInt | None = None
    max_rounds: PositiveInt | None = None  # set for every loop, and only for loops
    token_budget: PositiveInt | None = None
    max_tokens: PositiveInt | None = None  # of the middleware, which counts its own lines
    mask: bool = True
    refine: bool = True
    reflect: bool = True

    @property
    def loops(self) -> bool:
        return self.max_rounds is not None


class Verdict(BaseModel):
    correct: bool | None  # None: unscored
    reason: str = ""
    points: list[bool] = []  # whether each point of a rubric was met
    raw: str | None = None  # None: the judge did not reply


class Trial(BaseModel):
    """A line of records.jsonl: one method on one question."""

    method: str
    question_id: str
    error: str | None = None
    context: list[str] = []  # snippet ids
    context_tokens: int = 0
    found: dict[str, int] = {}  # gold message id: the tokens spent when it had been shown
    queries: list[str] = []
    reflections: int = 0
    stop_reason: str | None = None
    quotes: list[bool] | None = None  # for each quote of a loop's answer: is it from a gold turn?
    answer: str | None = None
    usage: Usage = Usage()
    f1: float | None = None
    bleu1: float | None = None
    verdicts: dict[str, Verdict] = {}
    judge_usage: Usage = Usage()

    @property
    def problem(self) -> str | None:
        """The error of the method or of a judge, if any. A resumed run repeats such a trial."""
        return self.error or next((v.reason for v in self.verdicts.values() if v.raw is None), None)


class Manifest(BaseModel):
    """run.json: what was asked, of which methods, and with which settings."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format: int = FORMAT
    finished: bool = False
    title: str | None = None
    settings: dict[str, Any]  # all that decides a figure; a run resumes only if these are the same
    packages: dict[str, str]
    notes: list[str]
    price: Price | None = None
    judge_price: Price | None = None
    variants: list[Variant] = Field(validation_alias="arms", serialization_alias="arms")
    baselines: dict[str, Variant] = {}  # a loop's label: one search with the same mean tokens
    questions: list[Question]

    def asked_of(self, variant: Variant) -> list[Question]:
        """The questions that a method gets. With no model, only a loop gets unanswerable ones."""
        can_abstain = variant.loops or self.settings["model"]
        return [q for q in self.questions if can_abstain or not q.unanswerable]


Trials = dict[tuple[str, str], Trial]  # by method label and question id
