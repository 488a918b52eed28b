"""`evaluate`: asks each method each question, scores the trials and writes the reports."""

import json
import threading
import time
import weakref
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from math import ceil
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from memr3.chat.client import ChatClient
from memr3.core.calls import in_thread
from memr3.core.errors import MemR3Error, ModelError
from memr3.core.extras import require
from memr3.core.types import Snippet
from memr3.eval.files import cache_folder, digest
from memr3.eval.methods import METHODS, Answerer, Haystack
from memr3.eval.plan import Options, make_plan, read_options, server_digest
from memr3.eval.records import REPORTS, EvalQuestion, RunFolder, Trial, Trials, Variant
from memr3.eval.results import Results
from memr3.eval.scoring import running_costs, score_answer, score_context, stemmer

T = TypeVar("T")
OnProgress = Callable[[int, int], None]  # done, total

_MODEL_CONCURRENCY = 4
_MOST_FAILURES_IN_A_ROW = 20  # by then the server is down, and every further call waits in vain
_MOST_OPEN = 64  # retrievers; each store holds three files open
_LONG_HIT_TOKENS = 2000


def evaluate(
    source: str | PathLike[str],
    /,
    *,
    progress: OnProgress | None = None,
    parent: Path | None = None,
    **given: Any,
) -> Results:
    """Score methods on a data set. The keywords are the options of `memr3 eval`.

    Args:
        source: "locomo", "longmemeval", "beam", "musique", "hotpotqa", "qmsum", or the path of
            your own .jsonl file or of a .toml experiment.
        data: The data set's file or folder. Without it, LoCoMo is downloaded.
        methods: Names such as "memr3", "bm25" or "memr3:retriever=bm25,k=2".
        split, limit, seed: The "tune" or "test" half; a seeded sample of the questions.
        even, categories: Sample as many of each category; ask only these categories.
        k, max_rounds, token_budget: A number, or a list of them for a sweep.
        retriever: What `single` and the loops search: a name, or your own function from a list
            of messages to a backend.
        embeddings, reranker: None, a name or an `Embeddings`; True, a name or a function.
        model, judge: The chat models that answer and grade, as names or LangChain objects.
            `judge=False` skips grading, and `equal_tokens=False` the loops' baselines.
        out: A folder for the records and the report. A run that it holds is resumed.
        parent: With no `out`, the run gets a folder in this one, named after its settings.
        progress: Called with the trials done and their total.
    """
    options = read_options(source, given)
    require("scipy.special", "eval")  # a missing package should stop the run before it costs
    if options.out or parent:
        require("matplotlib", "eval")
    if options.model is not None:
        stemmer()
    with _Evaluation(options, progress) as evaluation:
        run, out = evaluation.run, options.out
        if out is None and parent:
            out = parent / f"{options.dataset}-{digest(run.conditions)[:8]}"
        folder = RunFolder(out) if out else None
        results = Results(run, evaluation.finish(folder), folder.path if folder else None)
    if folder:
        folder.write_run(run)
        figures = (json.dumps(each, indent=2) for each in (results.summary, results.latency))
        texts = *figures, results.to_markdown(), results.to_html()
        for name, text in zip(REPORTS, texts, strict=True):
            folder.write(name, text)
    return results


@dataclass
class _OpenRetriever:
    haystack: Haystack
    messages: dict[str, Snippet]  # by id
    answerers: dict[Variant, Answerer]


class _Evaluation(ExitStack):
    """Runs the trials that have no record yet, then each loop's baseline at equal tokens."""

    def __init__(self, options: Options, progress: OnProgress | None) -> None:
        super().__init__()
        self._options, self._progress = options, progress or (lambda done, total: None)
        self._model = _client(options.model, options.base_url, options)
        self._judge = _client(*options.grader, options)
        plan = make_plan(options, load_models=True)
        self.run, self._dataset, self._builders, self._embeddings = plan
        # Haystack by haystack, so that its retrievers are built once.
        self._questions = sorted(self.run.questions, key=lambda question: question.haystack)
        self._lock, self._recent = threading.Lock(), lru_cache(_MOST_OPEN)(self._build)

    def finish(self, folder: RunFolder | None) -> Trials:
        run = self.run
        records = folder.begin(run, overwrite=self._options.overwrite) if folder else {}
        loops = [
            variant for variant in run.variants if variant.loops and self._options.equal_tokens
        ]
        planned = [*run.variants, *(_baseline(loop, 1) for loop in loops)]
        total = sum(len(run.asked_of(variant)) for variant in planned)
        self._fill(records, run.variants, folder, total)
        run.baselines = self._baselines(loops, records)
        self._fill(records, run.all_variants[len(run.variants) :], folder, total)
        self._progress(total, total)
        run.finished = True
        return records

    def _fill(
        self, records: Trials, variants: Sequence[Variant], folder: RunFolder | None, total: int
    ) -> None:
        """Run and save each trial that is missing from `records`, or that failed."""
        asked = {(variant.label, q.id) for variant in variants for q in self.run.asked_of(variant)}
        asked -= {key for key, trial in records.items() if not trial.problem}
        pairs = ((variant, question) for question in self._questions for variant in variants)
        todo = [partial(self._trial, v, q) for v, q in pairs if (v.label, q.id) in asked]
        planned = sum(len(self.run.asked_of(variant)) for variant in self.run.all_variants)
        self._progress(planned - len(todo), total)
        failures = 0
        for done, trial in enumerate(self._each(todo), planned - len(todo) + 1):
            if folder:
                folder.append(trial)
            is_retry = (key := (trial.method, trial.question_id)) in records
            records[key] = trial
            self._progress(done, total)
            failures = failures + (not is_retry) if trial.problem and self._model else 0
            if failures >= _MOST_FAILURES_IN_A_ROW:
                raise ModelError(
                    f"{failures} questions failed in a row, the last with: {trial.problem} "
                    "Mend that, and the same command resumes the run."
                )

    def _trial(self, variant: Variant, question: EvalQuestion) -> Trial:
        """Ask and score. A failed question is recorded; a retriever that fails to build raises."""
        trial = Trial(method=variant.label, question_id=question.id)
        opened = self._open(variant.retriever, question.haystack)
        if variant not in opened.answerers:
            opened.answerers[variant] = METHODS[variant.method].start(variant, opened.haystack)
        began = time.perf_counter()
        try:
            answer = opened.answerers[variant](question.text, question.now)
        except Exception as error:
            trial.error = f"{type(error).__name__}: {error}"
            if isinstance(error, MemR3Error) and error.partial:
                trial.usage = error.partial.usage
            return trial
        trial.usage = answer.usage.model_copy(update={"seconds": time.perf_counter() - began})
        score_context(trial, variant, answer, question.gold, opened.messages)
        if self._model:
            score_answer(trial, answer.text, question, self._options.dataset, self._judge)
        return trial

    def _baselines(self, loops: Sequence[Variant], records: Trials) -> dict[str, Variant]:
        """For each loop, one search at the least budget that spends as much on average."""
        questions, baselines = [q for q in self._questions if not q.unanswerable], {}
        spent: dict[str | None, dict[Variant, dict[str, int]]] = {}  # by retriever, loop, question
        for loop in loops:
            trials = (records[loop.label, question.id] for question in questions)
            if tokens := {t.question_id: t.context_tokens for t in trials if not t.error}:
                spent.setdefault(loop.retriever, {})[loop] = tokens
        for retriever, by_loop in spent.items():
            most = ceil(max(sum(each.values()) / len(each) for each in by_loop.values()))
            jobs = [partial(self._costs, retriever, q, most + _LONG_HIT_TOKENS) for q in questions]
            costs = dict(self._each(jobs))
            for loop, tokens in by_loop.items():
                budget = least_budget([costs[id_] for id_ in tokens], sum(tokens.values()))
                baselines[loop.label] = _baseline(loop, budget)
        return baselines

    def _costs(
        self, retriever: str | None, asked: EvalQuestion, budget: int
    ) -> tuple[str, list[int]]:
        """The question's id, and what one search spends on it, hit by hit, within `budget`."""
        opened = self._open(retriever, asked.haystack)
        with suppress(MemR3Error):  # the baseline's own trial records it
            hits = opened.haystack.search(asked.text, asked.now, None, budget)
            return asked.id, running_costs(hits)
        return asked.id, []

    def _open(self, retriever: str | None, name: str) -> _OpenRetriever:
        """It is built when first needed, and shared by all methods and threads."""
        with self._lock:
            return self._recent(retriever, name)

    def _build(self, retriever: str | None, name: str) -> _OpenRetriever:
        messages = self._dataset.haystacks[name]
        backend = self._builders[retriever](messages) if retriever else None
        haystack = Haystack(messages, backend, self._model, self._options.timeout, self._embeddings)
        opened = _OpenRetriever(haystack, {message.id: message for message in messages}, {})
        if close := getattr(backend, "close", None):
            # Once it has left `_recent` and no trial holds it, or else when the run ends.
            self.callback(weakref.finalize(opened, close))
        return opened

    def _each(self, jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
        """Results as they come. The threads are daemons, so Ctrl-C does not wait for a server."""
        at_once = self._options.concurrency or (_MODEL_CONCURRENCY if self._model else 1)
        if at_once == 1:
            yield from (job() for job in jobs)
            return
        running: set[Future[T]] = set()
        for number, job in enumerate(jobs, 1):
            running.add(in_thread(job))
            while len(running) >= (at_once if number < len(jobs) else 1):
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in finished)


def least_budget(costs_by_question: Sequence[Sequence[int]], total: int) -> int:
    """The least budget at which the questions spend `total`, or else one that fits every hit."""
    hits = ((to, to - at) for costs in costs_by_question for at, to in pairwise([0, *costs]))
    budgets, prices = zip((1, 0), *sorted(hits), strict=True)
    return int(budgets[min(bisect_left([*accumulate(prices)], total), len(budgets) - 1)])


def _baseline(loop: Variant, budget: int) -> Variant:
    label = f"single:retriever={loop.retriever},token_budget={budget}"
    return Variant(label=label, method="single", retriever=loop.retriever, token_budget=budget)


def _client(model: Any, base_url: str | None, options: Options) -> ChatClient | None:
    if model is None or isinstance(model, ChatClient):
        return model
    kept = options.replies or cache_folder("replies", server_digest(model, base_url))
    return ChatClient(
        model, base_url=base_url, timeout=options.timeout, cache_dir=kept.expanduser()
    )
