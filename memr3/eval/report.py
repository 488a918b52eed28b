"""The HTML report: one page with no script, that asks for nothing outside itself."""

import json
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined, Template

from memr3.eval.data import Question
from memr3.eval.records import Record, Records, Run
from memr3.eval.tables import Table

MOST_MISSES = 200  # for each method; the records hold them all
MOST_LISTED = 2000

# The plot that goes with each table.
_PLOTS = {"evidence": "tokens"} | {n: n for n in ("categories", "rounds", "ablations", "sweep")}


class View(NamedTuple):
    title: str
    notes: list[str]
    tables: list[Table]
    svgs: dict[str, str]


class Misses(NamedTuple):
    method: str
    total: int
    listed: list[tuple[Question, Record]]


def fragment(view: View) -> str:
    return _template().render(view=view, plots=_PLOTS, whole_page=False)


def page(view: View, run: Run, records: Records) -> str:
    most = max(1, min(MOST_MISSES, MOST_LISTED // len(run.arms)))
    misses = []
    for arm in run.arms:
        trials = [(question, records[arm.label, question.id]) for question in run.asked_of(arm)]
        failed = sorted((t for t in trials if _went_wrong(*t)), key=lambda t: not t[1].error)
        misses.append(Misses(arm.label, len(failed), failed[:most]))
    about = json.dumps({**run.settings, "packages": run.packages}, indent=2, ensure_ascii=False)
    return _template().render(view=view, plots=_PLOTS, whole_page=True, misses=misses, about=about)


def _went_wrong(question: Question, record: Record) -> bool:
    judged_wrong = any(verdict.correct is False for verdict in record.verdicts.values())
    return bool(record.error) or len(record.found) < len(question.gold) or judged_wrong


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string((files("memr3.eval") / "report.html").read_text("utf-8"))
