"""CSV and TSV, one message a row, or a question and its answer."""

import csv
import re
from collections.abc import Iterator
from itertools import islice

from memr3.errors import InputError
from memr3.importers import limits, reasons
from memr3.importers.dates import TimeParser
from memr3.importers.formats.table_columns import TableLayout, key
from memr3.importers.options import ImportLog, ImportOptions
from memr3.importers.records import FileContext
from memr3.importers.text_file import TextFile
from memr3.importers.turns import speaker_of, unspoken
from memr3.messages import Message

_ALSO_NAMES = ("Ai", "Bing", "Bard", "Model")  # of people, outside a `role` column
_HAS_DATE = re.compile(r"\d[/.-]\d+[/.-]\d|^\d{9}")
_MIDNIGHT = re.compile(r"[ T](00?:00(:00(\.0+)?)?|12:00(:00)? AM)$")  # added to a bare date


def read(
    file: TextFile, layout: TableLayout, options: ImportOptions, log: ImportLog
) -> Iterator[Message]:
    table = _Table(file, layout, log)

    def scan() -> Iterator[str]:
        return map(table.time, table.rows())

    context = FileContext(
        file.name, str(file.source.path), log, TimeParser(file.name, options, log, scan)
    )
    return context.ids.assign(table.messages(context), "chat")


class _Table:
    def __init__(self, file: TextFile, layout: TableLayout, log: ImportLog) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_CHARS))
        self._file, self._layout, self._log = file, layout, log
        self._quoted = True
        self._check_quotes()

    def rows(self, *, strict: bool = False, progress: bool = False) -> Iterator[list[str]]:
        lines = islice(self._file.lines(progress=progress), self._layout.lines_above, None)
        return csv.reader(
            (line + "\n" for line in lines),
            delimiter=self._layout.delimiter,
            quoting=csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )

    def _check_quotes(self) -> None:
        """Report a quote that never closes, which would swallow the rows after it."""
        name, done = self._file.name, 0
        try:
            for _ in self.rows(strict=True):
                done += 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise limits.too_long(name, "cell") from None
            row = done + self._layout.lines_above + 1
            if self._layout.delimiter == "\t":  # often written with no quoting at all
                self._quoted = False
                self._log.warn(
                    f"{name} has a stray quote in row {row}, so quotes were kept as text."
                )
            elif "end of data" in str(error):
                raise InputError(
                    f"{name} is truncated: a quote opened in row {row} never closes. "
                    "Close it or export the file again."
                ) from None
            else:
                self._log.warn(
                    f"{name} has a stray quote in row {row}. Check that message; "
                    'a quote inside a quoted cell is written "".'
                )

    def _cell(self, row: list[str], field: str) -> str:
        place = self._layout.places.get(field)
        if place is None or place >= len(row):
            return ""
        return row[place].rstrip("\0").strip()  # fixed-width exports pad with NUL

    def time(self, row: list[str]) -> str:
        day, clock = self._cell(row, "time"), self._cell(row, "clock")
        if not (day and clock):
            return day or clock
        if _HAS_DATE.search(clock):
            return clock
        day = _MIDNIGHT.sub("", day)
        return day if ":" in day else f"{day} {clock}"

    def messages(self, context: FileContext) -> Iterator[Message]:
        header, places = self._layout.header, self._layout.places
        role = next((place for place, cell in enumerate(header) if key(cell) == "role"), None)
        by_role = role is not None and role == places.get("speaker")
        paired = "answer" in places
        others = [cell for at, cell in enumerate(header) if cell and at not in places.values()]
        if others and not paired and "speaker" not in places:
            self._log.warn(
                f"{self._file.name} has no speaker column. If it is one of "
                f"{', '.join(map(repr, others[:10]))}, name it with --column speaker=NAME."
            )
        for row in self._full_rows(context):
            name = self._cell(row, "speaker")
            part = row[role] if role is not None and role < len(row) else ""
            # Beside a name, "developer" is a job.
            if (reason := unspoken(part)) and (by_role or key(part) != "developer"):
                context.skip(reason)
                continue
            speaker = name if name in _ALSO_NAMES and not by_role else speaker_of(name)
            words = f"{self._cell(row, 'text')}\n\n{self._cell(row, 'input')}".strip()
            said = [(speaker or ("user" if paired else None), words)]
            if paired:
                said.append(("assistant", self._cell(row, "answer")))
            for who, text in said:
                if text:
                    time = context.times.read(self.time(row))
                    yield Message(text, None, who, time, self._cell(row, "session") or None)
                else:
                    context.skip(reasons.EMPTY)

    def _full_rows(self, context: FileContext) -> Iterator[list[str]]:
        header, text = self._layout.header, self._layout.places["text"]
        try:
            for row in self.rows(progress=True):
                if not "".join(row).strip():
                    continue
                if len(row) <= text or (row == header and len(row) > 1):
                    context.skip(reasons.UNKNOWN)
                    continue
                if any(row[len(header) :]):
                    row = self._mended(row)
                yield row
        except csv.Error:
            raise limits.too_long(self._file.name, "cell") from None

    def _mended(self, row: list[str]) -> list[str]:
        """Join a row's extra cells into its text, whose delimiters were not quoted."""
        text = self._layout.places["text"]
        end = text + 1 + len(row) - len(self._layout.header)
        self._log.warn(
            f"{self._file.name} has rows with more cells than its header. The extra cells were "
            "read as part of the text. Put quotes around text that holds the delimiter."
        )
        glue = self._layout.delimiter + " " * (self._layout.delimiter in ",;")
        return [*row[:text], glue.join(row[text:end]), *row[end:]]
