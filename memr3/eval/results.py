"""`Results`: a finished run, as figures, tables and plots."""

import json
from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from memr3.errors import InputError
from memr3.eval import report
from memr3.eval.records import Manifest, Trials
from memr3.eval.run_folder import RunFolder
from memr3.eval.summary import METRICS, Figures, Summariser
from memr3.eval.tables import Table, escape, make_tables, notes
from memr3.extras import require


class Results:
    """What `evaluate` returns. `folder` is where it is saved, if it is."""

    def __init__(self, run: Manifest, records: Trials, folder: Path | None = None) -> None:
        self._run, self._records, self.folder = run, records, folder

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Open a saved run. It needs no data set, index or model."""
        saved = RunFolder(Path(folder))
        run, records = saved.read_run(), saved.read_records()
        variants = [*run.variants, *run.baselines.values()]
        if not run.finished or any(
            (a.label, q.id) not in records for a in variants for q in run.asked_of(a)
        ):
            raise InputError(f"the run in {folder} is not finished. Its command resumes it.")
        return cls(run, records, saved.path)

    @cached_property
    def summary(self) -> list[Figures]:
        """One dict for each method, as in summary.json."""
        return Summariser(self._run, self._records).summary()

    def to_dataframe(self, rows: Literal["methods", "questions"] = "methods") -> Any:
        """A pandas table: a row for each method, or for each method and question."""
        if rows not in ("methods", "questions"):
            raise InputError(f'rows is {rows!r}. Give "methods" or "questions".')
        pandas = require("pandas", "eval")
        if rows == "questions":
            return pandas.DataFrame(self._question_rows())
        return pandas.DataFrame(map(_flat, self.summary, self._latency)).set_index("method")

    def to_markdown(self, table: str | None = None) -> str:
        """All tables under their headings, or the one named."""
        if table is None:
            parts = [f"# {escape(self._title)}", escape(" ".join(self._notes))]
            return "\n\n".join(parts + [f"## {t.title}\n\n{t.markdown()}" for t in self._tables])
        tables = {each.name: each for each in self._tables}
        if table not in tables:
            raise InputError(f"this run has no table {table!r}. It has {', '.join(tables)}.")
        return tables[table].markdown()

    def to_html(self) -> str:
        """The whole report as one page, with the questions that were missed."""
        return report.page(self._view, self._run, self._records)

    def plot(self, name: str) -> Any:
        """A matplotlib figure: "categories", "tokens", "rounds", "ablations" or "sweep"."""
        return self._plotter.figure(name)

    def __repr__(self) -> str:
        return self.to_markdown("evidence")

    def _repr_html_(self) -> str:
        """Aggregate figures only, so a shared notebook holds none of the data's text."""
        return report.fragment(self._view)

    @cached_property
    def _plotter(self) -> Any:
        require("matplotlib", "eval")
        from memr3.eval.plots import Plotter

        return Plotter(self.summary, self._run, self._records)

    @cached_property
    def _view(self) -> report.ReportParts:
        return report.ReportParts(
            self._title, self._notes, self._tables, self._plotter.inline_svgs()
        )

    @property
    def _title(self) -> str:
        return self._run.title or f"Evaluation on {self._run.settings['dataset']}"

    @property
    def _notes(self) -> list[str]:
        return notes(self._run, self.summary)

    @property
    def _problems(self) -> list[str]:
        labels = {variant.label for variant in [*self._run.variants, *self._run.baselines.values()]}
        return [r.problem for r in self._records.values() if r.problem and r.method in labels]

    @cached_property
    def _latency(self) -> list[Figures]:
        return Summariser(self._run, self._records).latency()

    @cached_property
    def _tables(self) -> list[Table]:
        return make_tables(self.summary, self._latency)

    def _reports(self) -> Iterator[tuple[str, str]]:
        yield "summary.json", json.dumps(self.summary, indent=2)
        yield "latency.json", json.dumps(self._latency, indent=2)
        yield "results.md", self.to_markdown()
        yield "report.html", self.to_html()

    def _question_rows(self) -> Iterator[Figures]:
        entries = {
            e["method"]: e for top in self.summary for e in (top.get("equal_tokens"), top) if e
        }
        for variant in dict.fromkeys([*self._run.variants, *self._run.baselines.values()]):
            names = [
                name for name in METRICS if name in entries[variant.label] or name == "latency_ms"
            ]
            for question in self._run.questions:
                if question.unanswerable and not self._run.settings["model"]:
                    continue  # none of these columns applies to it
                record = self._records[variant.label, question.id]
                yield {
                    **record.model_dump(include={"method", "question_id"}),
                    "conversation": question.haystack,
                    "category": question.category,
                    "question": question.text,
                    **{name: METRICS[name].value(question, record) for name in names},
                    "missed": [gold.id for gold in question.gold if gold.id not in record.found],
                    **record.model_dump(include={"queries", "stop_reason", "answer", "error"}),
                }


def _flat(entry: Figures, latency: Figures) -> Figures:
    row: Figures = {}
    for name, value in (entry | latency).items():
        if name.endswith("_ci"):
            row[f"{name[:-3]}_low"], row[f"{name[:-3]}_high"] = value or (None, None)
        elif not isinstance(value, dict):
            row[name] = value
    return row
