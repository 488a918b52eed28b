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

_LABELS = {"correct": True, "wrong": False, "incorrect": False}
_BARE_LABEL = re.compile(r"\W*(?:(?:label|verdict)\W+)?(correct|wrong|incorrect)[\s.*\"'`]*", re.I)


@cache
def instructions(judge: str) -> str:
    return (files("memr3.eval") / "prompts" / f"{judge}.txt").read_text("utf-8").strip()


def judge_prompt(judge: str, question: Question, answer: str) -> list[tuple[str, str]]:
    gold = " or ".join(map(quoted, question.answers))
    case = f"Question: {quoted(question.text)}\nGold answer: {gold}\nAnswer: {quoted(answer)}"
    return [("system", instructions(judge)), ("user", case)]


def grade(client: ChatClient, judge: str, question: Question, answer: str, usage: Usage) -> Verdict:
    # As text, so that an unreadable reply is kept and cached too, and a replay matches.
    try:
        reply = run_blocking(client.text(judge_prompt(judge, question, answer), usage=usage))
    except ModelError as error:
        return Verdict(correct=None, reason=str(error))
    return read_verdict(reply)


def read_verdict(reply: str) -> Verdict:
    def parse(fields: Json) -> Verdict:
        correct = _LABELS[str(fields["label"]).strip().lower()]
        return Verdict(correct=correct, reason=str(fields.get("reason", "")), raw=reply)

    with suppress(BadReplyError):
        return read_json(reply, parse)
    if bare := _BARE_LABEL.fullmatch(reply.splitlines()[-1]):
        return Verdict(correct=_LABELS[bare[1].lower()], raw=reply)
    return Verdict(correct=None, reason="the judge gave no label", raw=reply)
