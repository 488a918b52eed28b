"""From records to figures. Each figure `x` has its 95% interval in `x_ci`."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from memr3.eval import stats
from memr3.eval.ablations import READER_PARTS
from memr3.eval.data import Question
from memr3.eval.datasets import beam
from memr3.eval.judge import JUDGES
from memr3.eval.records import Manifest, Price, Trial, Trials, Variant
from memr3.eval.word_overlap import abstains
from memr3.types import Usage

Figures = dict[str, Any]
Value = Callable[[Question, Trial], float | None]  # None: the question is not part of the figure


class Metric(NamedTuple):
    value: Value
    scale: int = 100
    is_share: bool = False


def _spending(value: Callable[[Trial], float]) -> Metric:
    """A mean cost. Failed questions are left out, since they would make a method look cheap."""
    return Metric(lambda _, record: None if record.error else value(record), scale=1)


def _judged(judge: str) -> Metric:
    def value(question: Question, record: Trial) -> float | None:
        if not question.answers:
            return None
        return False if record.error else record.verdicts[judge].correct

    return Metric(value, is_share=True)


def _all_evidence(question: Question, record: Trial) -> bool | None:
    return len(record.found) == len(question.gold) if question.gold else None


def _whole_history_recall(question: Question, record: Trial) -> float | None:
    own = [turn.id in record.found for turn in question.gold if turn.speaker == "user"]
    return sum(own) / len(own) if own and question.category in beam.WHOLE_HISTORY else None


def _gold_among(first: int) -> Value:
    return lambda question, record: any((record.quotes or [])[:first]) if question.gold else None


def _is_complete(question: Question, record: Trial) -> bool:
    return record.stop_reason == "complete"


def _rubric_points(question: Question, record: Trial) -> float | None:
    if not question.rubric:
        return None
    met = [False] if record.error else record.verdicts["strict"].points
    return sum(met) / len(met) if met else None


METRICS = {
    "all_evidence": Metric(_all_evidence, is_share=True),
    "recall": Metric(lambda q, r: len(r.found) / len(q.gold) if q.gold else None),
    "whole_history_recall": Metric(_whole_history_recall),
    "standing": Metric(
        lambda q, r: _all_evidence(q, r) if q.category in beam.STANDING else None, is_share=True
    ),
    "first_quote": Metric(_gold_among(1), is_share=True),
    "three_quotes": Metric(_gold_among(3), is_share=True),
    "complete": Metric(_is_complete, is_share=True),
    "right_when_complete": Metric(
        lambda q, r: _gold_among(3)(q, r) if _is_complete(q, r) else None, is_share=True
    ),
    "false_premises_caught": Metric(
        lambda q, r: not (r.error or _is_complete(q, r)), is_share=True
    ),
    "context_tokens": _spending(lambda record: record.context_tokens),
    "rounds": _spending(lambda record: len(record.queries)),
    "f1": Metric(lambda q, r: (r.f1 or 0) if q.answers else None),
    "bleu1": Metric(lambda q, r: (r.bleu1 or 0) if q.answers else None),
    "abstained": Metric(lambda _, r: abstains(r.answer or ""), is_share=True),
    "calls": _spending(lambda record: record.usage.calls),
    "input_tokens": _spending(lambda record: record.usage.input_tokens),
    "output_tokens": _spending(lambda record: record.usage.output_tokens),
    "judged_lenient": _judged("lenient"),
    "judged_strict": _judged("strict"),
    "rubric_points": Metric(_rubric_points),
    "latency_ms": _spending(lambda record: 1000 * record.usage.seconds),
}
_RETRIEVAL = ["all_evidence", "recall", "context_tokens", "rounds"]
QUOTES = ["first_quote", "three_quotes", "complete", "right_when_complete"]
_ANSWERS = ["f1", "bleu1", "abstained", "calls", "input_tokens", "output_tokens"]


class Summariser:
    def __init__(self, run: Manifest, records: Trials) -> None:
        self._run, self._records = run, records
        self._answerable = [question for question in run.questions if not question.unanswerable]
        self._names = _RETRIEVAL + _ANSWERS * bool(run.settings["model"])
        self._names += [f"judged_{judge}" for judge in JUDGES if run.settings["judge"]]
        if run.settings["dataset"] == "beam":
            self._names += ["whole_history_recall", "standing"]
            self._names += ["rubric_points"] if run.settings["judge"] else []

    def summary(self) -> list[Figures]:
        """The figures of each method. Timings are left out, so that a rerun gives the same."""
        first, entries = self._run.variants[0], []
        for variant in self._run.variants:
            entry = self._entry(variant)
            if variant != first:
                entry["versus_first"] = self._paired(variant, first)
            if whole := self._unablated(variant):
                entry["versus_unablated"] = self._paired(variant, whole)
            if baseline := self._run.baselines.get(variant.label):
                entry["equal_tokens"] = self._entry(baseline)
                entry["versus_equal_tokens"] = self._paired(variant, baseline)
            entries.append(entry)
        return entries

    def latency(self) -> list[Figures]:
        entries = []
        for variant in [*self._run.variants, *dict.fromkeys(self._run.baselines.values())]:
            times = list(self._values("latency_ms", variant, self._answerable).values())
            entry = {
                "method": variant.label,
                **self._figures(variant, self._answerable, ["latency_ms"]),
            }
            for name, percent in ("median_ms", 50), ("p95_ms", 95):
                entry[name] = round(float(np.percentile(times, percent)), 2) if times else None
            entries.append(entry)
        return entries

    def _entry(self, variant: Variant) -> Figures:
        questions = self._answerable
        records = [self._records[variant.label, question.id] for question in questions]
        names = self._names_of(variant)
        entry = {"method": variant.label, **self._figures(variant, questions, names)}
        haystacks = len({question.haystack for question in questions})
        by_conversation = 1 < haystacks < len(questions)
        entry["clustered_by"] = "conversation" if by_conversation else "question"
        entry["clusters"] = haystacks if by_conversation else len(questions)
        entry["settings"] = variant.model_dump(exclude={"label"}, exclude_defaults=True)
        entry["rounds_histogram"] = _counts(len(r.queries) for r in records if not r.error)
        entry["stop_reasons"] = _counts(r.stop_reason for r in records if r.stop_reason)
        entry["by_category"] = {
            category: self._figures(
                variant, [q for q in questions if q.category == category], names
            )
            for category in sorted({question.category for question in questions})
        }
        if self._run.settings["audit_sha256"]:
            undisputed = [question for question in questions if not question.disputed]
            entry["undisputed"] = self._figures(variant, undisputed, names)
        if unanswerable := [q for q in self._run.asked_of(variant) if q.unanswerable]:
            refusals = ["abstained"] if "abstained" in names else []
            refusals += ["false_premises_caught"] if "complete" in names else []
            entry["unanswerable"] = self._figures(variant, unanswerable, refusals)
        return entry | (self._bill(variant) if self._run.settings["model"] else {})

    def _names_of(self, variant: Variant) -> list[str]:
        """The metrics of a method. Only loops quote, and format 1 did not record their quotes."""
        return self._names + QUOTES if variant.loops and self._run.format > 1 else self._names

    def _figures(
        self, variant: Variant, questions: Sequence[Question], names: Sequence[str]
    ) -> Figures:
        records = [self._records[variant.label, question.id] for question in questions]
        figures: Figures = {
            "questions": len(questions),
            "failed": sum(bool(r.error) for r in records),
        }
        for name in names:
            estimator = stats.share if METRICS[name].is_share else stats.mean
            figures |= _figure(
                name, self._values(name, variant, questions), estimator, bounded=True
            )
            if name.startswith("judged_"):
                verdicts = (record.verdicts.get(name.removeprefix("judged_")) for record in records)
                figures[f"{name}_unscored"] = sum(v.correct is None for v in verdicts if v)
        return figures

    def _paired(self, variant: Variant, other: Variant) -> Figures:
        """`variant` minus `other`, over the questions for which both have a value."""
        figures: Figures = {"method": other.label}
        for name in min(self._names_of(variant), self._names_of(other), key=len):
            mine, theirs = (self._values(name, each, self._answerable) for each in (variant, other))
            differences = {key: value - theirs[key] for key, value in mine.items() if key in theirs}
            figures |= _figure(name, differences, stats.mean, bounded=False)
        return figures

    def _values(
        self, name: str, variant: Variant, questions: Iterable[Question]
    ) -> dict[tuple[str, str], float]:
        """By haystack and question id."""
        values = (
            (q, METRICS[name].value(q, self._records[variant.label, q.id])) for q in questions
        )
        return {(q.haystack, q.id): float(value) for q, value in values if value is not None}

    def _unablated(self, variant: Variant) -> Variant | None:
        whole = variant.model_dump(
            exclude={"label", "mask", "refine", "reflect"}, exclude_defaults=True
        )
        if is_of_reader := variant.method in READER_PARTS:
            whole["method"] = "memr3"
        twins = (a for a in self._run.variants if a == Variant(label=a.label, **whole))
        is_whole = variant.mask and variant.refine and variant.reflect and not is_of_reader
        return None if is_whole else next(twins, None)

    def _bill(self, variant: Variant) -> Figures:
        """Totals over all questions, the failed and the unanswerable too."""
        records = [self._records[variant.label, question.id] for question in self._run.questions]
        return {
            "total": bill(sum((r.usage for r in records), Usage()), self._run.price),
            "judge_total": bill(
                sum((r.judge_usage for r in records), Usage()), self._run.judge_price
            ),
        }


def bill(usage: Usage, price: Price | None) -> Figures:
    cost = price and (usage.input_tokens * price[0] + usage.output_tokens * price[1]) / 1e6
    tokens = usage.model_dump(include={"calls", "input_tokens", "output_tokens"})
    return tokens | {"cost": None if price is None else round(cost or 0.0, 6)}


def _figure(
    name: str,
    values: dict[tuple[str, str], float],
    estimator: Callable[[list[float], list[str]], stats.Estimate],
    *,
    bounded: bool,
) -> Figures:
    if not values:
        return {name: None, f"{name}_ci": None}
    mean, interval = estimator(list(values.values()), [haystack for haystack, _ in values])
    scale = METRICS[name].scale
    if interval and bounded:
        interval = max(interval[0], 0), min(interval[1], 1) if scale == 100 else interval[1]
    return {
        name: round(mean * scale, 2),
        f"{name}_ci": interval and [round(end * scale, 2) for end in interval],
    }


def _counts(values: Iterable[Any]) -> dict[str, int]:
    return {str(value): count for value, count in sorted(Counter(values).items())}
