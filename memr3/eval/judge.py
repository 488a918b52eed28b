"""A chat model grades an answer twice: leniently, as published work does, and strictly."""

import re
from contextlib import suppress
from functools import cache
from importlib.resources import files

from memr3.calls import run_blocking
from memr3.errors import ModelError
from memr3.eval.data import Question
from memr3.eval.records import Verdict
from memr3.llm.client import ChatClient
from memr3.llm.replies import BadReplyError, Json, read_json
from memr3.reasoners.model_prompt import quoted
from memr3.types import Usage

JUDGES = ("lenient", "strict")

_LABELS = {"correct": True, "wrong": False, "incorrect": False, "true": True, "false": False}
_BARE_LABEL = re.compile(r"\W*(?:(?:label|verdict)\W+)?(correct|wrong|incorrect)[\s.*\"'`]*", re.I)


@cache
def instructions(judge: str) -> str:
    return (files("memr3.eval") / "prompts" / f"{judge}.txt").read_text("utf-8").strip()


def judges_for(question: Question) -> tuple[str, ...]:
    """The prompts that grade an answer to this question, one call each."""
    return ("rubric",) if question.rubric else JUDGES if question.answers else ()


def judge_prompt(judge: str, question: Question, answer: str) -> list[tuple[str, str]]:
    points = "".join(f"\n{n}. {quoted(point)}" for n, point in enumerate(question.rubric, 1))
    answers = " or ".join(map(quoted, question.answers))
    gold = f"Rubric:{points}" if points else f"Gold answer: {answers}"
    case = f"Question: {quoted(question.text)}\n{gold}\nAnswer: {quoted(answer)}"
    return [("system", instructions(judge)), ("user", case)]


def grade(client: ChatClient, question: Question, answer: str, usage: Usage) -> dict[str, Verdict]:
    """A verdict for each of `JUDGES`. A rubric passes strictly if whole, and leniently if half."""

    def ask(judge: str) -> Verdict:
        # As text, so that an unreadable reply is kept and cached too, and a replay matches.
        try:
            reply = run_blocking(client.text(judge_prompt(judge, question, answer), usage=usage))
        except ModelError as error:
            return Verdict(correct=None, reason=str(error))
        return read_points(reply, len(question.rubric)) if question.rubric else read_verdict(reply)

    if not question.rubric:
        return {judge: ask(judge) for judge in JUDGES}
    strict = ask("rubric")
    half_met = 2 * sum(strict.points) >= len(strict.points) if strict.points else None
    return {"lenient": strict.model_copy(update={"correct": half_met}), "strict": strict}


def read_points(reply: str, count: int) -> Verdict:
    def parse(fields: Json) -> Verdict:
        met = [_LABELS[str(point).strip().lower()] for point in fields["met"]]
        return Verdict(
            correct=all(met), points=met, reason=str(fields.get("reason", "")), raw=reply
        )

    with suppress(BadReplyError):
        if len((verdict := read_json(reply, parse)).points) == count:
            return verdict
    return Verdict(correct=None, reason="the judge did not grade each point", raw=reply)


def read_verdict(reply: str) -> Verdict:
    def parse(fields: Json) -> Verdict:
        correct = _LABELS[str(fields["label"]).strip().lower()]
        return Verdict(correct=correct, reason=str(fields.get("reason", "")), raw=reply)

    with suppress(BadReplyError):
        return read_json(reply, parse)
    if bare := _BARE_LABEL.fullmatch(reply.splitlines()[-1]):
        return Verdict(correct=_LABELS[bare[1].lower()], raw=reply)
    return Verdict(correct=None, reason="the judge gave no label", raw=reply)
