"""Reads and writes a run's files, so that a kill at any moment leaves a run that resumes."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from memr3.errors import InputError, MemR3Warning
from memr3.eval.cache import write_whole
from memr3.eval.records import FORMAT, Manifest, Trial, Trials
from memr3.live_files import refuse_live

RUN, RECORDS = "run.json", "records.jsonl"
REPORTS = ("summary.json", "latency.json", "results.md", "report.html")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()

    def begin(self, run: Manifest, *, overwrite: bool) -> Trials:
        """Prepare the folder, and return the trials that an earlier start of this run saved."""
        for name in RUN, RECORDS, *REPORTS:
            refuse_live(self.path / name)
        resumes = (self.path / RUN).exists() and not overwrite
        if resumes:
            self._refuse_changes(self.read_run().settings, run.settings)
        elif not overwrite and (found := [n for n in (RECORDS, *REPORTS) if self._has(n)]):
            raise InputError(
                f"{self.path} holds {found[0]} but no {RUN}. Choose another --out, "
                "or replace it with --overwrite."
            )
        with self._clear_errors():
            self.path.mkdir(parents=True, exist_ok=True)
            for name in REPORTS if resumes else (RECORDS, *REPORTS):
                (self.path / name).unlink(missing_ok=True)
            with (self.path / RECORDS).open("a+b") as file:
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)  # a kill may have cut the last line
        self.write_run(run)
        return self.read_records()

    def append(self, record: Trial) -> None:
        with self._clear_errors(), (self.path / RECORDS).open("ab") as file:
            file.write(json.dumps(record.model_dump(exclude_defaults=True)).encode() + b"\n")

    def write_run(self, run: Manifest) -> None:
        self.write(RUN, json.dumps(run.model_dump(mode="json"), indent=1))

    def write(self, name: str, text: str) -> None:
        with self._clear_errors():
            write_whole(self.path / name, f"{text}\n".encode(errors="replace"))

    def read_run(self) -> Manifest:
        refuse_live(self.path / RUN)
        try:
            fields = json.loads((self.path / RUN).read_bytes())
            if fields["format"] <= FORMAT:
                return Manifest.model_validate(fields)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{self.path} has no readable {RUN}. Give the folder of a memr3 eval run."
            ) from error
        raise InputError(f"{self.path} was written by a newer memr3. Upgrade memr3 to read it.")

    def read_records(self) -> Trials:
        """The saved trials. A later one of a question replaces an earlier one."""
        refuse_live(self.path / RECORDS)
        with self._clear_errors():
            lines = (self.path / RECORDS).read_bytes().split(b"\n")[:-1]
        records: Trials = {}
        for number, line in enumerate(lines, 1):
            try:
                record = Trial.model_validate(json.loads(line))
                records[record.method, record.question_id] = record
            except (ValidationError, ValueError):
                message = f"line {number} of {self.path / RECORDS} is damaged, and is passed over."
                warnings.warn(message, MemR3Warning, stacklevel=1)
        return records

    def _has(self, name: str) -> bool:
        return (self.path / name).is_file() and (self.path / name).stat().st_size > 0

    def _refuse_changes(self, old: dict[str, Any], new: dict[str, Any]) -> None:
        changes = [
            f"{name} was {old.get(name)!s:.70} and is now {new.get(name)!s:.70}"
            for name in {**new, **old}
            if old.get(name) != new.get(name)
        ]
        if changes:
            raise InputError(
                f"{self.path} holds a run with other settings: {'; '.join(changes[:2])}. "
                "Choose another --out, or discard that run with --overwrite."
            )

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"cannot use the run's folder {self.path} ({error.strerror}: {error.filename}). "
                "Check that it is a folder that you may write to, with space left."
            ) from error
