"""Runs the trials that have no record yet, then each loop's baseline at equal tokens."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from math import ceil
from typing import TypeVar

from memr3.calls import in_thread
from memr3.errors import ModelError
from memr3.eval.data import Question
from memr3.eval.records import Manifest, Trial, Trials, Variant
from memr3.eval.trial import TrialRunner
from memr3.eval.variants import one_search

T = TypeVar("T")
Progress = Callable[[int, int], None]  # done, total

MOST_FAILURES_IN_A_ROW = 20  # by then the server is down, and every further call waits in vain
_LONG_HIT_TOKENS = 2000


class Scheduler:
    def __init__(
        self,
        run: Manifest,
        records: Trials,
        trial_runner: TrialRunner,
        *,
        save: Callable[[Trial], None],
        concurrency: int,
        progress: Progress,
    ) -> None:
        self._run, self._records, self._trial_runner = run, records, trial_runner
        self._save, self._concurrency, self._progress = save, concurrency, progress
        self._loops = [
            variant for variant in run.variants if variant.loops and run.settings["equal_tokens"]
        ]
        variants = [*run.variants, *(one_search(loop, 1) for loop in self._loops)]
        self._done, self._total = 0, sum(len(run.asked_of(variant)) for variant in variants)

    def finish(self) -> None:
        self._trials(self._run.variants)
        self._run.baselines = self._baselines()
        named = {variant.label for variant in self._run.variants}
        self._trials(
            [*{a.label: a for a in self._run.baselines.values() if a.label not in named}.values()]
        )
        self._progress(self._total, self._total)
        self._run.finished = True

    def _trials(self, variants: Sequence[Variant]) -> None:
        # Question by question, so that a haystack's retrievers are built once.
        asked = {(variant.label, q.id) for variant in variants for q in self._run.asked_of(variant)}
        todo = [
            partial(self._trial_runner.trial, variant, question)
            for question in sorted(self._run.questions, key=lambda question: question.haystack)
            for variant in variants
            if (variant.label, question.id) in asked
            if not (record := self._records.get((variant.label, question.id))) or record.problem
        ]
        self._done += len(asked) - len(todo)
        self._progress(self._done, self._total)
        failures = 0
        for record in self._each(todo):
            self._save(record)
            is_retry = (key := (record.method, record.question_id)) in self._records
            self._records[key] = record
            self._done += 1
            self._progress(self._done, self._total)
            failures = (
                failures + (not is_retry) if record.problem and self._trial_runner.model else 0
            )
            if failures >= MOST_FAILURES_IN_A_ROW:
                raise ModelError(
                    f"{failures} questions failed in a row, the last with: {record.problem} "
                    "Mend that, and the same command resumes the run."
                )

    def _baselines(self) -> dict[str, Variant]:
        """For each loop, the least budget at which one search spends as much on average."""
        spent = {variant: tokens for variant in self._loops if (tokens := self._spent(variant))}
        baselines = {}
        for retriever in dict.fromkeys(variant.retriever for variant in spent):
            loops = [variant for variant in spent if variant.retriever == retriever]
            most = max(sum(spent[variant].values()) / len(spent[variant]) for variant in loops)
            costs = self._costs(retriever, ceil(most) + _LONG_HIT_TOKENS)
            for variant in loops:
                costs_by_question = [costs[id_] for id_ in spent[variant]]
                baselines[variant.label] = one_search(
                    variant, least_budget(costs_by_question, sum(spent[variant].values()))
                )
        return baselines

    def _spent(self, variant: Variant) -> dict[str, int]:
        records = [self._records[variant.label, q.id] for q in self._answerable()]
        return {record.question_id: record.context_tokens for record in records if not record.error}

    def _costs(self, retriever: str | None, budget: int) -> dict[str, list[int]]:
        def costs(question: Question) -> tuple[str, list[int]]:
            return question.id, self._trial_runner.costs(retriever, question, budget)

        return dict(self._each([partial(costs, question) for question in self._answerable()]))

    def _answerable(self) -> list[Question]:
        questions = (question for question in self._run.questions if not question.unanswerable)
        return sorted(questions, key=lambda question: question.haystack)

    def _each(self, jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
        """Results as they come. The threads are daemons, so Ctrl-C does not wait for a server."""
        if self._concurrency == 1:
            yield from (job() for job in jobs)
            return
        running: set[Future[T]] = set()
        for number, job in enumerate(jobs, 1):
            running.add(in_thread(job))
            while len(running) >= (self._concurrency if number < len(jobs) else 1):
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in finished)


def least_budget(costs_by_question: Sequence[Sequence[int]], total: int) -> int:
    """The least budget at which the questions spend `total`, or else one that fits every hit."""

    def spent(budget: int) -> int:
        return sum(
            costs[n - 1] for costs in costs_by_question if (n := bisect_right(costs, budget))
        )

    budgets = range(1, max((costs[-1] for costs in costs_by_question if costs), default=1) + 1)
    return budgets[min(bisect_left(budgets, total, key=spent), len(budgets) - 1)]
