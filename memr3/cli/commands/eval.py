import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from memr3.cli import options
from memr3.cli.terminal import progress_bar, say, warn
from memr3.core.errors import InputError
from memr3.core.printable import one_line

if TYPE_CHECKING:
    from memr3.eval import Results

_SOURCE = (
    "locomo, longmemeval, beam, musique, hotpotqa, qmsum, lives, your FILE.jsonl, "
    "or an EXPERIMENT.toml."
)
_METHOD = (
    "full-context, bm25, rag, rag-rerank, single, memr3, memr3-paper, no-mask, no-refinement, "
    "no-reflect, facts, links, summaries, profile, forgetting or clues, with settings if you like: "
    "memr3:k=2. Repeat it. By default, memr3 and bm25."
)
_RETRIEVER = "What single and the loops search: store, bm25, rag, rag-rerank or module:function."
_PRICE = "IN OUT"
_MOST_COLUMNS = 8  # a wider table is turned on its side


def command(
    source: Annotated[str, Argument(help=_SOURCE)],
    data: Annotated[
        Path | None, Option(help="Its file or folder. Without it, LoCoMo is downloaded.")
    ] = None,
    methods: Annotated[list[str] | None, Option("--method", help=_METHOD)] = None,
    retriever: Annotated[str | None, Option("--retriever", "--backend", help=_RETRIEVER)] = None,
    split: Annotated[
        str | None, Option(help="Of LoCoMo, BEAM or lives: tune, test or all (default).")
    ] = None,
    limit: Annotated[int | None, Option(help="Sample so many questions across categories.")] = None,
    seed: Annotated[int | None, Option(help="Of that sample. By default, 0.")] = None,
    even: Annotated[bool, Option("--even", help="Sample as many of each category.")] = False,
    categories: Annotated[
        list[str] | None, Option("--category", help="Ask only this category. May be repeated.")
    ] = None,
    token_budget: Annotated[
        list[int] | None, Option(help="The most context tokens. Repeat it to sweep.")
    ] = None,
    k: Annotated[
        list[int] | None, Option("--k", "-k", help="Snippets per search. Repeat it to sweep.")
    ] = None,
    max_rounds: Annotated[
        list[int] | None, Option(help="The most searches in a loop. Repeat it to sweep.")
    ] = None,
    no_equal_tokens: Annotated[
        bool, Option("--no-equal-tokens", help="Skip each loop's one-search baseline.")
    ] = False,
    no_embeddings: options.NoEmbeddings = False,
    embeddings: Annotated[str | None, Option(help="multilingual, or a model's name.")] = None,
    rerank: Annotated[bool, Option("--rerank", help="Give the store a cross-encoder.")] = False,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    judge: Annotated[
        str | None, Option("--judge", "--judge-model", help="The grader. By default, --model.")
    ] = None,
    judge_base_url: Annotated[str | None, Option(help="By default, --base-url.")] = None,
    no_judge: Annotated[bool, Option("--no-judge", help="Score answers by words only.")] = False,
    price: Annotated[
        tuple[float, float] | None, Option(metavar=_PRICE, help="For a million tokens of --model.")
    ] = None,
    judge_price: Annotated[
        tuple[float, float] | None, Option(metavar=_PRICE, help="The same for --judge.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="The run's folder; a run in it resumes. By default, under runs/.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Discard the run in --out.")] = False,
    replies: Annotated[Path | None, Option(help="Keep the models' replies in this folder.")] = None,
    concurrency: Annotated[
        int | None, Option(help="Questions at once. By default 1, or 4 with a model.")
    ] = None,
    timeout: options.Timeout = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Estimate calls and tokens, and run nothing.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Score retrieval methods on a benchmark or on your own data."""
    given: dict[str, Any] = dict(locals())  # the options, under the names that `evaluate` takes
    from memr3.eval import estimate, evaluate
    from memr3.eval.plan import Options

    given = {n: v for n, v in given.items() if n in Options.model_fields and v not in (None, [])}
    if not even:  # an experiment file may have set it
        del given["even"]
    given |= {"embeddings": None} if no_embeddings else {}
    given |= {"judge": False} if no_judge else {}
    given |= {"equal_tokens": False} if no_equal_tokens else {}
    given |= {"reranker": True} if rerank else {}
    if source == "lives":
        _score_lives(given, dry_run, as_json)
        return
    if dry_run:
        _show_estimates(estimate(source, **given), as_json)
        return
    with progress_bar("Evaluating") as progress:
        results = evaluate(source, progress=progress, parent=Path("runs"), **given)
    if as_json:
        print(json.dumps(results.summary, indent=2))
    else:
        _show(results)
    say(f"The report is {results.folder}/report.html", err=True)
    _warn_of_failures(results)


def _score_lives(given: dict[str, Any], dry_run: bool, as_json: bool) -> None:
    from memr3.eval.lives import FIGURES, evaluate_lives

    if dry_run:
        raise InputError("lives need no model, so they cost nothing. Leave --dry-run out.")
    given = {name: value for name, value in given.items() if value is not False}
    with progress_bar("Evaluating") as progress:
        summary = evaluate_lives(given.pop("data", None), progress=progress, **given)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    rows = [
        [name.replace("_", " "), *("" if e[name] is None else str(e[name]) for e in summary)]
        for name in FIGURES
    ]
    _show_table("Lives, in percent", [["", *(entry["lives"] for entry in summary)], *rows])


def _show(results: "Results") -> None:
    for table in results.tables.values():
        if table.name not in ("audit", "latency") and not table.name.startswith("categories_"):
            _show_table(table.title, table.lines, table.note)
    say(results.notes)


def _show_estimates(estimates: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print(json.dumps(estimates, indent=2))
        return
    forms = {"calls": ",", "input_tokens": ",", "output_tokens": ",", "cost": ",.2f"}
    forms = {name: form for name, form in forms.items() if any(e[name] for e in estimates)}
    rows = [
        [entry["method"], f"{entry['questions']:,}"]
        + [
            " to ".join(dict.fromkeys(f"{end:{form}}" for end in entry[name] or ()))
            for name, form in forms.items()
        ]
        for entry in estimates
    ]
    head = ["method", "questions", *(name.replace("_", " ") for name in forms)]
    _show_table("Estimates for the whole run. Nothing was run or sent.", [head, *rows])


def _show_table(title: str, rows: list[list[str]], note: str = "") -> None:
    from rich.cells import cell_len, set_cell_size  # a Chinese character is two columns wide

    lines = [[one_line(cell) for cell in row] for row in rows]
    if len(lines[0]) > max(_MOST_COLUMNS, len(lines)):
        lines = [list(column) for column in zip(*lines, strict=True)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    say(title, bold=True)
    for line in lines:
        print("  ".join(map(set_cell_size, line, widths)).rstrip())
    if note:
        say(note)
    print()


def _warn_of_failures(results: "Results") -> None:
    if problems := results.problems:
        warn(
            f"{len(problems):,} trials failed or went ungraded, the first with: {problems[0]} "
            "The same command tries them again."
        )
    if any(entry["failed"] == entry["questions"] for entry in results.summary):
        raise Exit(1)
