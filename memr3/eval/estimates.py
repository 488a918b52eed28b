"""What a run would cost, from the data's size and the prompts. Nothing is embedded or sent."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from memr3.backends.pool import DEFAULT_K
from memr3.core.types import Usage
from memr3.eval.methods import ONE_ROUND_TOKENS, one_call_instructions
from memr3.eval.plan import make_plan, read_options
from memr3.eval.records import EvalQuestion, Price, Variant
from memr3.eval.retrievers import CHUNK_TOKENS, CHUNKED
from memr3.eval.scoring import judge_prompt, judges_for, running_costs
from memr3.eval.summary import Figures, bill
from memr3.prompts.tokens import count_tokens
from memr3.reasoners.model_prompt import instructions

Range = tuple[Usage, Usage]  # least, most

# Guesses at what models write and what a prompt adds to its parts, in tokens.
_ANSWER, _READING, _VERDICT = 40, 150, 40
_SCHEMA = 200
_LABELS_AND_DATES = 1.1


def estimate(source: str | PathLike[str], /, **given: Any) -> list[Figures]:
    """The calls, tokens and cost of `evaluate` with the same arguments, each as [least, most].

    There is a dict for each method, each baseline and the judges, then one for the total.
    """
    options = read_options(source, given)
    run, dataset, *_ = make_plan(options, load_models=False)
    questions = run.questions
    if options.model is None:
        return [_row(v.label, len(run.asked_of(v)), [], None) for v in run.variants]
    sizes = {}
    for name in {question.haystack for question in questions}:
        costs = running_costs(dataset.haystacks[name]) or [0]
        sizes[name] = costs[-1], costs[-1] / len(costs)
    rows = []
    for variant in run.variants:
        contexts = [(q, _context(variant, *sizes[q.haystack])) for q in questions]
        one_call = [(_one_call(q, least), _one_call(q, most)) for q, (least, most) in contexts]
        loops = [_loop(variant, q, *context) for q, context in contexts if variant.loops]
        rows.append(_row(variant.label, len(questions), loops or one_call, run.price))
        if variant.loops and options.equal_tokens:
            rows.append(_row(f"{variant.label}, one search", len(questions), one_call, run.price))
    if run.settings["judge"]:
        graded = [_judging(question) for question in questions if question.answers] * len(rows)
        rows.append(_row("judges", len(graded), [(u, u) for u in graded], run.judge_price))
    return [*rows, _total(rows, len(questions))]


def _context(variant: Variant, whole: int, per_message: float) -> tuple[float, float]:
    """The context tokens of one round, and of every round."""
    if variant.retriever is None:
        return whole, whole
    most = min(variant.token_budget or whole, whole)
    hit = CHUNK_TOKENS if variant.retriever in CHUNKED else per_message
    if variant.k is None and not variant.loops:
        return most, most
    by_tokens = not variant.k and variant.method != "memr3-paper"
    one_round = ONE_ROUND_TOKENS if by_tokens else (variant.k or DEFAULT_K) * hit
    return min(one_round, most), min(one_round * (variant.max_rounds or 1), most)


def _call(rules: str, question: EvalQuestion, shown: float, reply: int) -> Usage:
    read = count_tokens(rules) + count_tokens(question.text) + round(shown * _LABELS_AND_DATES)
    return Usage(calls=1, input_tokens=read, output_tokens=reply)


def _one_call(question: EvalQuestion, context: float) -> Usage:
    return _call(one_call_instructions(), question, context, _ANSWER)


def _loop(variant: Variant, question: EvalQuestion, first: float, every: float) -> Range:
    """From one round that settles it, to every round with a reflection after each but the last."""
    rounds, paper = variant.max_rounds or 1, variant.method == "memr3-paper"
    steps = rounds if paper or not variant.reflect else 2 * rounds - 1

    def reading(shown: float) -> Usage:
        return _call(instructions("read"), question, shown + _SCHEMA, _READING)

    def wording(readings: int) -> Usage:
        return _call(instructions("answer"), question, readings * _READING / 2, _ANSWER)

    most = sum((reading(every / steps + n * _READING / 2) for n in range(steps)), wording(steps))
    return reading(first) + (wording(1) if paper else Usage()), most


def _judging(question: EvalQuestion) -> Usage:
    judges = judges_for(question)
    said = [text for judge in judges for _, text in judge_prompt(judge, question, "")]
    calls = len(judges)
    read = sum(map(count_tokens, said)) + calls * _ANSWER
    return Usage(calls=calls, input_tokens=read, output_tokens=calls * _VERDICT)


def _row(label: str, questions: int, ranges: Sequence[Range], price: Price | None) -> Figures:
    least, most = (bill((each[end] for each in ranges), price) for end in (0, 1))
    spans = {name: None if least[name] is None else [least[name], most[name]] for name in least}
    return {"method": label, "questions": questions, **spans}


def _total(rows: Sequence[Figures], questions: int) -> Figures:
    total: Figures = {"method": "total", "questions": questions}
    for name in "calls", "input_tokens", "output_tokens", "cost":
        spans = [row[name] for row in rows]
        total[name] = None if None in spans else [sum(ends) for ends in zip(*spans, strict=True)]
    return total
