"""The summary as tables, and tables as Markdown."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memr3.eval.records import Manifest
from memr3.eval.summary import QUOTES, Figures
from memr3.eval.variants import SWEPT
from memr3.printable import one_line

TITLES = {
    "all_evidence": "all-evidence %",
    "recall": "recall %",
    "whole_history_recall": "whole-history recall %",
    "standing": "standing %",
    "first_quote": "first quote is gold %",
    "three_quotes": "one of three is %",
    "complete": "complete %",
    "right_when_complete": "right when complete %",
    "rubric_points": "rubric points %",
    "context_tokens": "context tokens",
    "rounds": "rounds",
    "judged_lenient": "lenient judge %",
    "judged_strict": "strict judge %",
    "f1": "F1",
    "bleu1": "BLEU-1",
    "abstained": "abstained %",
    "calls": "calls",
    "input_tokens": "input tokens",
    "output_tokens": "output tokens",
}
_SCORES = ("all_evidence", "judged_lenient", "judged_strict", "f1")
_MARKUP = re.compile(r"[\\`*\[\]<>|&]|\b_|_\b")


class Table(NamedTuple):
    name: str
    title: str
    head: list[str]
    rows: list[list[str]]
    note: str = ""

    def markdown(self) -> str:
        lines = [[escape(cell) for cell in row] for row in (self.head, *self.rows)]
        lines.insert(1, ["---", *["---:"] * (len(self.head) - 1)])
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"{table}\n\n{escape(self.note)}" if self.note else table


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def cell(figures: Figures, name: str, *, signed: bool = False) -> str:
    """A figure and its interval, as in "58.6 (54.1 to 63.0)"."""
    if (value := figures.get(name)) is None:
        return ""
    places = 0 if name.endswith("tokens") else 2 if name in ("rounds", "calls") else 1
    form = f"{'+' * signed}z,.{places}f"
    if not (interval := figures[f"{name}_ci"]) or interval[0] == interval[1]:
        return f"{value:{form}}"
    return f"{value:{form}} ({interval[0]:{form}} to {interval[1]:{form}})"


def scores_of(summary: Sequence[Figures]) -> list[str]:
    """The measures of quality that this run has, the leading one first."""
    return [name for name in _SCORES if any(entry.get(name) is not None for entry in summary)]


def make_tables(summary: Sequence[Figures], latency: Sequence[Figures]) -> list[Table]:
    """The tables that this run has rows for."""
    scores = scores_of(summary)
    tables = [
        _evidence(summary),
        _quotes(summary),
        *_answers(summary),
        _equal_tokens(summary, scores),
        *(_categories(summary, name) for name in scores),
        _audit(summary, scores),
        _differences(summary, scores, "versus_unablated", "ablations", "Ablations"),
        _sweep(summary, scores),
        _rounds(summary),
        _differences(summary, scores, "versus_first", "paired", "Paired differences"),
        _latency(latency),
    ]
    return [table for table in tables if table.rows]


def notes(run: Manifest, summary: Sequence[Figures]) -> list[str]:
    """What a reader must know to compare these figures with others."""
    settings, first = run.settings, summary[0]
    scope = "" if settings["split"] == "all" else f", {settings['split']} split"
    scope += "".join(f", {category}" for category in settings.get("categories", []))
    evenly = " evenly over the categories" if settings.get("even") else ""
    drawn = f", sampled{evenly} with seed {settings['seed']}" if settings["limit"] else ""
    unit = first["clustered_by"]
    judges_itself = settings["judge"] is not None and settings["judge"] == settings["model"]
    lines = [
        f"{settings['dataset']}{scope}: {first['questions']:,} questions{drawn}.",
        f"Brackets hold 95% intervals, clustered by {unit} ({first['clusters']:,} clusters).",
        f"Model: {settings['model'] or 'none'}. Embeddings: {settings['embeddings'] or 'none'}.",
        f"Reranker: {settings['reranker']}." if settings["reranker"] else "",
        f"Judge: {settings['judge']}." if settings["judge"] else "",
        "The model judged its own answers." * judges_itself,
        "Token counts are cl100k's."
        if settings["exact_token_counts"]
        else "Token counts are estimates: tiktoken's cl100k vocabulary was not on disk.",
        *run.notes,
    ]
    return [line for line in lines if line]


def _with_baselines(summary: Sequence[Figures]) -> Iterator[tuple[str, Figures]]:
    for entry in summary:
        yield entry["method"], entry
        if "equal_tokens" in entry:
            yield "↳ one search, equal tokens", entry["equal_tokens"]


def _plain(summary: Sequence[Figures], names: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    rows = [[label, *(cell(e, name) for name in names)] for label, e in _with_baselines(summary)]
    return ["method", *(TITLES[name] for name in names)], rows


def _evidence(summary: Sequence[Figures]) -> Table:
    beam = [name for name in ("whole_history_recall", "standing") if name in summary[0]]
    head, rows = _plain(summary, ["all_evidence", "recall", *beam, "context_tokens", "rounds"])
    failed = [entry["failed"] for _, entry in _with_baselines(summary)]
    if not any(failed):
        return Table("evidence", "Evidence", head, rows)
    rows = [[*row, str(count)] for row, count in zip(rows, failed, strict=True)]
    note = "A question that failed with an error counts as a miss, and as wrong."
    return Table("evidence", "Evidence", [*head, "failed"], rows, note)


def _quotes(summary: Sequence[Figures]) -> Table:
    loops = [entry for entry in summary if entry.get("first_quote") is not None]
    head = ["method", *(TITLES[name] for name in QUOTES)]
    rows = [[entry["method"], *(cell(entry, name) for name in QUOTES)] for entry in loops]
    if loops and "unanswerable" in loops[0]:
        head.append(f"false premises caught % ({loops[0]['unanswerable']['questions']:,})")
        for row, entry in zip(rows, loops, strict=True):
            row.append(cell(entry["unanswerable"], "false_premises_caught"))
    return Table("quotes", "Quotes", head, rows)


def _answers(summary: Sequence[Figures]) -> Iterator[Table]:
    if "f1" not in summary[0]:
        return
    entries = list(_with_baselines(summary))
    judged = [name for name in ("judged_lenient", "judged_strict") if name in summary[0]]
    points = ["rubric_points"] if "rubric_points" in summary[0] else []
    head, rows = _plain(summary, [*judged, *points, "f1", "bleu1"])
    if judged:
        head.append("unscored (lenient / strict)")
        for row, (_, entry) in zip(rows, entries, strict=True):
            row.append(" / ".join(str(entry[f"{name}_unscored"]) for name in judged))
    yield Table("answers", "Answers", head, rows)

    apart = summary[0].get("unanswerable", {"questions": 0})["questions"]
    head = ["method", f"unanswerable ({apart:,})", f"answerable ({summary[0]['questions']:,})"]
    rows = [
        [label, cell(entry.get("unanswerable", {}), "abstained"), cell(entry, "abstained")]
        for label, entry in entries
    ]
    note = "Abstaining is right on the left and wrong on the right."
    yield Table("abstention", "Abstention, %", head, rows, note)

    head, rows = _plain(summary, ["calls", "input_tokens", "output_tokens"])
    for key, title in ("total", "total cost"), ("judge_total", "judging cost"):
        if summary[0][key]["cost"] is not None:
            head.append(title)
            for row, (_, entry) in zip(rows, entries, strict=True):
                row.append(f"{entry[key]['cost']:,.4f}")
    yield Table("cost", "Cost", head, rows, "Calls and tokens are per question, without judging.")


def _equal_tokens(summary: Sequence[Figures], scores: Sequence[str]) -> Table:
    rows = [
        [
            entry["method"],
            *(f"{e['context_tokens'] or 0:,.0f}" for e in (entry, entry["equal_tokens"])),
            *(cell(entry["versus_equal_tokens"], name, signed=True) for name in scores),
        ]
        for entry in summary
        if "equal_tokens" in entry
    ]
    head = ["loop", "its tokens", "one search's tokens", *(f"Δ {TITLES[name]}" for name in scores)]
    note = "Δ is the loop minus one search of the same retriever, paired by question."
    return Table("equal_tokens", "The loop against one search", head, rows, note)


def _categories(summary: Sequence[Figures], name: str) -> Table:
    groups = summary[0]["by_category"]
    head = ["method", *(f"{group} ({part['questions']:,})" for group, part in groups.items())]
    rows = [
        [label, *(cell(part, name) for part in entry["by_category"].values())]
        for label, entry in _with_baselines(summary)
    ]
    key = "categories" if name == "all_evidence" else f"categories_{name}"
    return Table(key, f"By category: {TITLES[name]}", head, rows if len(groups) > 1 else [])


def _audit(summary: Sequence[Figures], scores: Sequence[str]) -> Table:
    rows = [
        [label, f"{entry['undisputed']['questions']:,}"]
        + [cell(entry["undisputed"], name) for name in scores]
        for label, entry in _with_baselines(summary)
        if "undisputed" in entry
    ]
    head = ["method", "questions", *(TITLES[name] for name in scores)]
    return Table("audit", "Without the gold answers that the audit found wrong", head, rows)


def _differences(
    summary: Sequence[Figures], scores: Sequence[str], key: str, name: str, title: str
) -> Table:
    names = [*scores, "context_tokens", "rounds"]
    rows = [
        [entry["method"], entry[key]["method"], *(cell(entry[key], n, signed=True) for n in names)]
        for entry in summary
        if key in entry
    ]
    return Table(name, title, ["method", "minus", *(f"Δ {TITLES[n]}" for n in names)], rows)


def families(summary: Sequence[Figures]) -> list[list[Figures]]:
    """Group the entries that differ only in settings that can be swept."""
    groups: dict[str, list[Figures]] = {}
    for entry in summary:
        others = {name: value for name, value in entry["settings"].items() if name not in SWEPT}
        groups.setdefault(repr(others), []).append(entry)
    return list(groups.values())


def swept(family: Sequence[Figures]) -> list[str]:
    return [name for name in SWEPT if len({entry["settings"].get(name) for entry in family}) > 1]


def _sweep(summary: Sequence[Figures], scores: Sequence[str]) -> Table:
    groups = [family for family in families(summary) if swept(family)]
    entries = [entry for family in groups for entry in family]
    varied = [name for name in SWEPT if any(name in swept(family) for family in groups)]
    names = [*scores, "context_tokens", "rounds"]
    gains = scores[:1] if any("equal_tokens" in entry for entry in entries) else []
    head = ["method", "retriever", *varied, *(TITLES[name] for name in names)]
    rows = [
        [entry["method"].partition(":")[0], entry["settings"]["retriever"]]
        + [str(entry["settings"].get(setting, "")) for setting in varied]
        + [cell(entry, name) for name in names]
        + [cell(entry.get("versus_equal_tokens", {}), name, signed=True) for name in gains]
        for entry in entries
    ]
    return Table("sweep", "Sweep", head + [f"Δ {TITLES[n]} on one search" for n in gains], rows)


def _rounds(summary: Sequence[Figures]) -> Table:
    loops = [entry for entry in summary if entry["stop_reasons"]]
    counts = range(1, 1 + max((int(n) for e in loops for n in e["rounds_histogram"]), default=0))
    reasons = sorted({reason for entry in loops for reason in entry["stop_reasons"]})
    rows = [
        [entry["method"]]
        + [f"{entry['rounds_histogram'].get(str(n), 0):,}" for n in counts]
        + [f"{entry['stop_reasons'].get(reason, 0):,}" for reason in reasons]
        for entry in loops
    ]
    head = ["method", *(f"{n} round{'s' * (n > 1)}" for n in counts), *reasons]
    return Table("rounds", "Questions by rounds, and by stop reason", head, rows)


def _latency(latency: Sequence[Figures]) -> Table:
    rows = [
        [e["method"], cell(e, "latency_ms"), f"{e['median_ms']:,.1f}", f"{e['p95_ms']:,.1f}"]
        for e in latency
        if e["median_ms"] is not None
    ]
    return Table("latency", "Milliseconds per question", ["method", "mean", "median", "p95"], rows)
