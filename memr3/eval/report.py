"""The HTML report: one page with no script, that asks for nothing outside itself."""

import json
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined, Template

from memr3.eval.data import Question
from memr3.eval.records import Manifest, Trial, Trials
from memr3.eval.tables import Table
from memr3.printable import printable

MOST_MISSES = 200  # for each method; the records hold them all
MOST_LISTED = 2000

# The plot that goes with each table.
_PLOTS = {"evidence": "tokens"} | {n: n for n in ("categories", "rounds", "ablations", "sweep")}


class ReportParts(NamedTuple):
    title: str
    notes: list[str]
    tables: list[Table]
    svgs: dict[str, str]


class Misses(NamedTuple):
    method: str
    total: int
    listed: list[tuple[Question, Trial]]


def fragment(view: ReportParts) -> str:
    return _render(view=view, whole_page=False)


def page(view: ReportParts, run: Manifest, records: Trials) -> str:
    most = max(1, min(MOST_MISSES, MOST_LISTED // len(run.variants)))
    misses = []
    for variant in run.variants:
        trials = [
            (question, records[variant.label, question.id]) for question in run.asked_of(variant)
        ]
        failed = sorted((t for t in trials if _went_wrong(*t)), key=lambda t: not t[1].error)
        misses.append(Misses(variant.label, len(failed), failed[:most]))
    about = json.dumps({**run.settings, "packages": run.packages}, indent=2, ensure_ascii=False)
    return _render(view=view, whole_page=True, misses=misses, about=about)


def _went_wrong(question: Question, record: Trial) -> bool:
    judged_wrong = any(verdict.correct is False for verdict in record.verdicts.values())
    return bool(record.error) or len(record.found) < len(question.gold) or judged_wrong


def _render(**values: Any) -> str:
    return printable(_template().render(values, plots=_PLOTS))


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string((files("memr3.eval") / "report.html").read_text("utf-8"))
