"""CSV and TSV, one message a row, or a question and its answer."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, product

from memr3.core.errors import InputError, OptionNeededError
from memr3.core.messages import Message
from memr3.importers import limits, reasons
from memr3.importers.context import FileContext
from memr3.importers.dates import is_time
from memr3.importers.formats import documents
from memr3.importers.options import ImportLog, NoChatError
from memr3.importers.text_file import TextFile
from memr3.importers.turns import speaker_of

_ROWS_ABOVE = 30  # of titles and notes
# Usual headers, the likeliest first, as `_key` spells them.
_NAMES = {
    "text": "text content message utterance body messagetext messagecontent messagebody msg "
    "contents messages texto mensaje mensagem nachricht inhalt messaggio сообщение текст "
    "内容 消息 消息内容 文本 本文 メッセージ",
    "speaker": "speaker role sender author from speakername sendername authorname username user "
    "name nickname displayname fromname speakerid senderid authorid userid who autor remitente "
    "absender auteur автор отправитель 发送者 发送人 发言人 说话人 角色 送信者",
    "time": "timestamp datetime createdat sentat createtime created messagedate time date "
    "timestampms timestamputc datetimeutc timeutc dateutc sent senton createdon postedat ts "
    "fecha datum zeit data дата 时间 发送时间 日期 日時",
    "session": "conversationid dialogueid chatid threadid sessionid session conversation dialogid "
    "convid thread chat chatsession channel 会话 会话id",
    "question": "question prompt query usermessage userinput userquery userprompt userquestion "
    "usertext humanmessage instruction input request 问题",
    "answer": "answer response completion reply botresponse airesponse assistantresponse "
    "chatbotresponse modelresponse botreply botmessage assistantmessage aimessage assistant bot "
    "chatbot ai output 回答",
}
_DATES = ("date", "messagedate", "dateutc", "day", "fecha", "datum", "data", "дата", "日期")
_CLOCKS = ("time", "timeutc", "hora", "uhrzeit", "zeit", "heure", "время", "时间")
_PARTS = {
    "text": ("text", "input", "answer"),
    "speaker": ("speaker",),
    "time": ("time", "clock"),
    "session": ("session",),
}
_ALSO_NAMES = ("Ai", "Bing", "Bard", "Model")  # of people, outside a `role` column
_SAMPLED_ROWS = 200
_PADDED_QUOTE = re.compile(r'"[ \0]+(?=[,;|\t]|$)')
_HAS_DATE = re.compile(r"\d[/.-]\d+[/.-]\d|^\d{9}")
_MIDNIGHT = re.compile(r"[ T](00?:00(:00(\.0+)?)?|12:00(:00)? AM)$")  # added to a bare date


def _key(header: str) -> str:
    """A header without its case, spacing, punctuation or unit."""
    name = unicodedata.normalize("NFKC", header[:200]).casefold()
    return re.sub(r"(?<=\S) *[(\[][^()\[\]]*[)\]]\s*$|[\W_]", "", name)


def is_expected(file: TextFile) -> bool:
    """Whether the file's name, or the options, say that it is a table."""
    return file.suffix in (".csv", ".tsv", ".tab") or bool(file.options.columns)


def find(file: TextFile) -> "CsvTable | None":
    """Return the file as a table. Its header is the first row with the text and another field."""
    columns = file.options.columns or {}
    found = (CsvTable(file, d, r, n, _places(r, columns)) for d, n, r in _top_rows(file.head))
    best = max(
        (table for table in found if "text" in table.places),
        key=lambda table: 2 if len(table.places) > 1 else sum(map(bool, table.header)) > 1,
        default=None,
    )
    if best is None or is_expected(file):
        return best
    is_prose = file.suffix in documents.SUFFIXES and (best.delimiter == "|" or best.lines_above > 5)
    return best if len(best.places) > 1 and not is_prose else None


class _NoColumnsError(OptionNeededError, NoChatError):
    """A table with no text column. Beside other files, it is taken for no chat."""


def no_text_column(file: TextFile) -> NoChatError:
    rows = ([c.strip() for c in row if c.strip()] for _, n, row in _top_rows(file.head) if n <= 5)
    headers = max(rows, key=len, default=[])
    asked = [repr(header) for header in (file.options.columns or {}).values() if header]
    message = (
        f"{file.name} has no header row with {' and '.join([*asked, 'a text column'])}. Its "
        f"columns are {', '.join(repr(cell[:40]) for cell in headers[:30])}. "
        "Name the one that holds the messages with --column text=NAME."
    )
    return _NoColumnsError(message, "columns", ["text"], headers)


def _top_rows(head: str) -> Iterator[tuple[str, int, list[str]]]:
    """Yield each of the first lines, split by each delimiter."""
    for number, line in enumerate(islice(head.split("\n"), _ROWS_ABOVE), 1):
        for delimiter in sorted(",\t;|", key=line.count, reverse=True):
            if delimiter in line or delimiter == ",":
                rows = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
                yield delimiter, number, next(rows, [])


def _places(row: list[str], columns: Mapping[str, str | None]) -> dict[str, int]:
    cells = {_key(cell): place for place, cell in reversed(list(enumerate(row)))}
    chosen = {}
    for field, name in columns.items():
        if not name:
            continue
        exact = [place for place, cell in enumerate(row) if cell.strip() == name.strip()]
        if not exact and not (_key(name) and _key(name) in cells):
            return {}
        chosen[field] = exact[0] if exact else cells[_key(name)]
    cells = {name: place for name, place in cells.items() if place not in chosen.values()}

    def place_of(*names: str) -> int | None:
        return next((cells[name] for name in names if name in cells), None)

    found = {field: place_of(*names.split()) for field, names in _NAMES.items()}
    day, clock = place_of(*_DATES), place_of(*_CLOCKS)
    if "time" not in columns and None not in (day, clock) and found["time"] in (day, clock):
        found |= {"time": day, "clock": clock}
    question = found.pop("question")
    found |= dict.fromkeys(columns)
    if "text" in chosen or (found["text"] is not None and "role" in cells):
        found["answer"] = None
    elif found["answer"] is not None:
        askers = (question, found["text"], place_of("user", "human"))
        found["text"] = next((place for place in askers if place is not None), None)
        if found["speaker"] == found["text"]:
            found["speaker"] = None
        if found["text"] == place_of("instruction"):
            found["input"] = place_of("input")
    return {field: place for field, place in found.items() if place is not None} | chosen


@dataclass
class CsvTable:
    file: TextFile
    delimiter: str
    header: list[str]
    lines_above: int  # including the header
    places: dict[str, int]  # of text, speaker, time and session; also clock, input and answer
    is_quoted: bool = True

    def read(self) -> Iterator[Message]:
        self.file.log.found("csv")
        self._check_quotes()
        self._check_columns()
        headers, logged = [name.strip() for name in self.header], self.file.log.file
        logged.headers = [*filter(None, headers)]
        for field, parts in _PARTS.items():
            if found := [headers[self.places[part]] for part in parts if part in self.places]:
                logged.columns[field] = " + ".join(found)
        self.file.log.file.plainer_readings = [*map(self._read_with, self._plainer_places())]
        return self.messages()

    def messages(self) -> Iterator[Message]:
        context = FileContext(self.file, lambda: map(self._time, self._rows()))
        return context.ids.assign(self._said(context), "chat")

    def _plainer_places(self) -> list[dict[str, int]]:
        """Return the places with some named columns left out, or said to be absent."""
        columns, found = self.file.options.columns or {}, [self.places]
        named = [field for field, name in columns.items() if name and field != "text"]
        for ways in product(("named", "left out", "none"), repeat=len(named)):
            way = dict(zip(named, ways, strict=True))
            kept = {field: name for field, name in columns.items() if way.get(field) != "left out"}
            places = _places(self.header, kept | {f: None for f in way if way[f] == "none"})
            if "text" in places and places not in found:
                found.append(places)
        return found[1:]

    def _read_with(self, places: dict[str, int]) -> Iterator[Message]:
        unlogged = TextFile(self.file.source, self.file.options, ImportLog())
        with suppress(InputError):
            yield from replace(self, file=unlogged, places=places).messages()

    def _rows(self, *, strict: bool = False, progress: bool = False) -> Iterator[list[str]]:
        lines: Iterator[str] = self.file.lines(progress=progress)
        if strict:  # spaces after a closing quote do no harm
            lines = (_PADDED_QUOTE.sub('"', line) for line in lines)
        return csv.reader(
            (line + "\n" for line in islice(lines, self.lines_above, None)),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )

    def _check_quotes(self) -> None:
        """Refuse a stray quote, which would change a text or swallow the rows after it."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_CHARS))
        name, done = self.file.name, 0
        try:
            for _ in self._rows(strict=True):
                done += 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise limits.too_long(name, "cell") from None
            row = done + self.lines_above + 1
            self.is_quoted = False  # tab-separated files are often written with no quoting at all
            widths = {len(cells) for cells in self._rows() if "".join(cells).strip()}
            if self.delimiter == "\t" and min(widths) > self.places["text"]:
                return
            if "end of data" in str(error):
                raise InputError(
                    f"{name} is truncated: a quote opened in row {row} never closes. "
                    "Close it or export the file again."
                ) from None
            raise InputError(
                f"{name} has a stray quote in row {row}. Mend it: put the cell in quotes, "
                'and write each quote inside it as "".'
            ) from None

    def _check_columns(self) -> None:
        """Ask for the speaker or the time, if it was not found and another column may hold it."""
        header, places, given = self.header, self.places, self.file.options.columns or {}
        rows = list(islice(self._rows(), _SAMPLED_ROWS))
        kinds = {
            "time" if is_time(row[at].strip()) else "speaker"
            for at, name in enumerate(header)
            if _key(name) not in ("", "id", "index") and at not in places.values()
            for row in rows
            if at < len(row) and row[at].strip()
        }
        if "speaker" in places or "answer" in places:
            kinds.discard("speaker")
        if "time" in kinds and any(is_time(self._time(row)) for row in rows):
            kinds.discard("time")
        if missing := sorted(field for field in kinds if field not in given):
            names = [name.strip() for name in header if name.strip()]
            raise OptionNeededError(
                f"{self.file.name} does not say which column is the {' or the '.join(missing)}. "
                f"Its columns are {', '.join(map(repr, names[:30]))}. Add "
                f"{' '.join(f'--column {field}=NAME' for field in missing)}, and leave NAME out "
                "if there is none.",
                "columns",
                missing,
                names,
            )

    def _cell(self, row: list[str], field: str) -> str:
        place = self.places.get(field)
        if place is None or place >= len(row):
            return ""
        return row[place].rstrip("\0").strip()  # fixed-width exports pad with NUL

    def _time(self, row: list[str]) -> str:
        day, clock = self._cell(row, "time"), self._cell(row, "clock")
        if not (day and clock):
            return day or clock
        if _HAS_DATE.search(clock):
            return clock
        day = _MIDNIGHT.sub("", day)
        return day if ":" in day else f"{day} {clock}"

    def _said(self, context: FileContext) -> Iterator[Message]:
        header, paired = self.header, "answer" in self.places
        role = next((place for place, cell in enumerate(header) if _key(cell) == "role"), None)
        by_role = role is not None and role == self.places.get("speaker")
        for row in (row for row in self._rows(progress=True) if "".join(row).strip()):
            if len(row) <= self.places["text"] or (row == header and len(row) > 1):
                context.skip(reasons.UNKNOWN)
                continue
            if any(row[len(header) :]):
                raise InputError(
                    f"{self.file.name} has a row with more cells than its header: "
                    f"{self.delimiter.join(row)[:80]!r}. Put quotes around cells that hold "
                    f"{self.delimiter!r}."
                )
            name = self._cell(row, "speaker")
            part = row[role] if role is not None and role < len(row) else ""
            # Beside a name, "developer" is a job.
            if (reason := reasons.of_role(part)) and (by_role or _key(part) != "developer"):
                context.skip(reason)
                continue
            speaker = name if name in _ALSO_NAMES and not by_role else speaker_of(name)
            words = f"{self._cell(row, 'text')}\n\n{self._cell(row, 'input')}".strip()
            said = [(speaker or ("user" if paired else None), words)]
            if paired:
                said.append(("assistant", self._cell(row, "answer")))
            for who, text in said:
                if text:
                    time = context.times.read(self._time(row))
                    yield Message(text, None, who, time, self._cell(row, "session") or None)
                else:
                    context.skip(reasons.EMPTY)
