"""`evaluate`: plans a run, runs its trials and writes its reports."""

import os
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from memr3.eval import word_overlap
from memr3.eval.cache import cache_folder
from memr3.eval.data import digest
from memr3.eval.options import Options, read_options
from memr3.eval.plan import judge_of, make_plan
from memr3.eval.results import Results
from memr3.eval.retriever_pool import RetrieverPool
from memr3.eval.run_folder import RunFolder
from memr3.eval.scheduler import Progress, Scheduler
from memr3.eval.trial import TrialRunner
from memr3.extras import require
from memr3.llm.client import ChatClient

_MODEL_CONCURRENCY = 4


def evaluate(
    source: str | PathLike[str], /, *, progress: Progress | None = None, **options: Any
) -> Results:
    """Score methods on a data set. docs/evaluation.md has every option.

    Args:
        source: "locomo", "longmemeval", "beam", "musique", "hotpotqa", or the path of your own
            .jsonl file or of a .toml experiment.
        data: The data set's file or folder. Without it, LoCoMo is downloaded.
        methods: Names such as "memr3", "bm25" or "memr3:retriever=bm25,k=2".
        split, limit, seed: The "tune" or "test" half; a seeded sample of the questions.
        even, categories: Sample as many of each category; ask only these categories.
        k, max_rounds, token_budget: A number, or a list of them for a sweep.
        retriever: What `single` and the loops search: a name, or your own function from a list
            of messages to a backend.
        model, base_url, judge: A chat model that answers, and one that grades.
        out: A folder for the records and the report. A run that it holds is resumed.
        progress: Called with the trials done and their total.
    """
    return run_evaluation(read_options(source, options), progress)


def run_evaluation(
    options: Options, progress: Progress | None, default_parent: Path | None = None
) -> Results:
    """Like `evaluate`. With no `out`, the run is saved in a folder under `default_parent`."""
    require("scipy.special", "eval")  # a missing package should stop the run before it costs
    if options.out or default_parent:
        require("matplotlib", "eval")
    model = _client(options.model, options.base_url, options)
    judge = _client(*judge_of(options), options)
    if model:
        word_overlap.stemmer()
    plan = make_plan(options, load_models=True)
    run, out = plan.run, options.out
    if out is None and default_parent:
        out = default_parent / f"{options.dataset}-{digest(run.settings)[:8]}"
    folder = out and RunFolder(out)
    records = folder.begin(run, overwrite=options.overwrite) if folder else {}
    with closing(RetrieverPool(plan.dataset.haystacks, plan.builders, plan.models)) as pool:
        Scheduler(
            run,
            records,
            TrialRunner(options.dataset, pool, model, judge, options.timeout),
            save=folder.append if folder else lambda record: None,
            concurrency=options.concurrency or (_MODEL_CONCURRENCY if model else 1),
            progress=progress or (lambda done, total: None),
        ).finish()
    results = Results(run, records, folder.path if folder else None)
    if folder:
        folder.write_run(run)
        for name, text in results._reports():
            folder.write(name, text)
    return results


def _client(model: Any, base_url: str | None, options: Options) -> ChatClient | None:
    if model is None or isinstance(model, ChatClient):
        return model
    # A folder for each address: two local servers may serve different models under one name.
    address = base_url or os.environ.get("OPENAI_BASE_URL", "")
    replies = options.replies or cache_folder("replies", digest(address.rstrip("/"))[:16])
    return ChatClient(
        model, base_url=base_url, timeout=options.timeout, cache_dir=replies.expanduser()
    )
