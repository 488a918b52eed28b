"""Times as exports and spreadsheets spell them."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from importlib.resources import files
from itertools import groupby, pairwise
from typing import NamedTuple

from memr3.core.errors import InputError, OptionNeededError
from memr3.core.messages import Message
from memr3.importers.options import ImportLog, ImportOptions
from memr3.text.periods import MONTHS

TIME_KEYS = (
    *("timestamp", "time", "created_at", "createdAt", "create_time", "created"),
    *("date", "datetime", "date_time", "sent_at", "timestamp_ms", "ts"),
)
DATE = r"(\d{1,4})(?:[/.-] ?|年|년 ?)(\d{1,2})(?:[/.-] ?|月|월 ?)(\d{1,4})(?:[.日일]| BE| г\.)?"
# Some phones name the part of the day in place of AM and PM.
_MORNING = (
    r"a\.? ?m\.?|vorm\.|f\.?m\.?|ap\.|dop\.|π\.μ\.|上午|凌晨|清晨|早上|午前|오전|ص|ÖÖ|SA|PG"
    "|in the morning|morgens|vormittags|da manhã|da madrugada|de la mañana|de la madrugada"
    "|утра|सुबह"
)
_AFTERNOON = (
    r"p\.? ?m\.?|nachm\.|e\.?m\.?|ip\.|odp\.|μ\.μ\.|下午|中午|傍晚|午後|오후|م|ÖS|CH|PTG"
    "|noon|in the afternoon|in the evening|mittags|nachmittags|abends|meio-dia|da tarde"
    "|del mediodía|de la tarde|дня|вечера|दोपहर|शाम"
)
_NIGHT = "at night|midnight|nachts|Mitternacht|da noite|meia-noite|de la noche|ночи|रात|晚上|午夜"
_HALF = f"{_MORNING}|{_AFTERNOON}|{_NIGHT}"
CLOCK = (
    rf"(?:({_HALF}) ?)?(\d{{1,2}})(?:[:.h]| h )(\d\d)(?:[:.](\d\d)(?:[.,]\d+)?)?"
    rf"(?: (?:ч\.|น\.|Uhr))?(?:[ _]?({_HALF}))?"
)
JOIN = r"(?:[,،]? (?:(?:at|à|às|um|klo|kl\.|-) )?|[,،T_]|(?<=日))"
_NUMERIC = re.compile(rf"{DATE}(?:{JOIN}{CLOCK})?", re.I)
# Group 1 is any clock time before the date.
_LEADING_DATE = re.compile(rf"(\d\d?:\d\d\S*(?: [ap]m,?)? |)(?:[^\W\d]+[.,]* )?{DATE}", re.I)
_MONTH = r"([^\s\d,/:-]{2,15})"
_NAMED_MONTH = re.compile(
    rf"(?:[^\s\d]{{2,12}} )?(?:(\d\d?)(?:\.|st|nd|rd|th)?[ /-](?:de )?{_MONTH}"
    rf"|{_MONTH}[ /-](\d\d?)(?:st|nd|rd|th)?)"
    r"(?:,?[ /-](?:de )?(\d{4}|\d\d(?![:.]\d))(?: [гр]\.)?)?(?![\d:])"
)
_IS_AFTERNOON = re.compile(_AFTERNOON, re.I).fullmatch
_IS_NIGHT = re.compile(_NIGHT, re.I).fullmatch
_NUMBER = re.compile(r"\d+(?:[.,]\d*)?(?:e\+?\d\d?)?", re.I)
_NO_TIME = ("", "na", "n/a", "nan", "nat", "null", "none", "-")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SERIAL = re.compile(r"[345]\d{4}(?:[.,]\d*)?")  # 1982 to 2064
_SERIAL_START = datetime(1899, 12, 30)
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "JST": 9, "KST": 9, "EST": -5}
_ZONES |= {"EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}  # not CST or IST


@lru_cache(maxsize=256)
def _month_number(word: str) -> int | None:
    """Return the month whose name starts with this word, in English or in the most languages."""
    start = word.casefold().rstrip(".")
    languages = json.loads(files("memr3.text").joinpath("months.json").read_bytes())
    for group in ([" ".join(MONTHS)], languages.values()):
        votes = Counter(
            number
            for months in group
            for number, names in enumerate(months.casefold().split(), 1)
            if len(start) > 2 and any(name.startswith(start) for name in names.split("/"))
        )
        if votes:
            return votes.most_common(1)[0][0]
    return None


def with_numeric_month(text: str) -> str:
    """Rewrite a leading "20 Jan 2019" or "Jan 20, 2019" as 2019-01-20. A missing year is 1000."""
    match = _NAMED_MONTH.match(text)
    if not (match and (month := _month_number(match[2] or match[3]))):
        return text
    year = _year(match[5]) if match[5] else 1000
    return f"{year:04}-{month:02}-{int(match[1] or match[4]):02}{text[match.end() :]}"


def from_epoch(value: object) -> datetime | None:
    """Read seconds, or milli-, micro- or nanoseconds, since 1970. A small number is no date."""
    if not isinstance(value, int | float | str):
        return None
    try:
        seconds = float(value)
        for _ in range(3):
            if seconds < 1e11:
                break
            seconds /= 1000
        return _EPOCH + timedelta(0, int(seconds)) if 1e8 <= seconds < 1e11 else None
    except (ValueError, OverflowError):
        return None


def on_clock(message: Message, zone: tzinfo | None) -> Message:
    """The message with its time moved to the zone, or given that zone if it has none."""
    if zone and (time := message.time) and 1 < time.year < 9999:
        time = time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)
        return message._replace(time=time)
    return message


class _Date(NamedTuple):
    year: int
    first: int
    second: int

    def __str__(self) -> str:
        return f"{self.first}/{self.second}/{self.year}"


class TimeParser:
    """Reads the times of one file. Whether the day or the month is first is decided once.

    `scan` lists the file's times again. It is called only when the order matters.
    """

    def __init__(
        self,
        name: str,
        options: ImportOptions,
        log: ImportLog,
        scan: Callable[[], Iterable[str]],
        *,
        in_order: bool = False,  # whether the format lists its messages oldest first
    ) -> None:
        self._name, self._log, self._scan, self._in_order = name, log, scan, in_order
        self._asked, self._file = options.day_first, log.file
        self._day_first: bool | None = None  # set at the first date whose order matters
        self._year_first = False
        self._serial: bool | None = None
        self._warned = False

    def read(self, value: object, *, exact: bool = False) -> datetime | None:
        """A time cut to whole seconds, unless `exact`. None when there is none."""
        if value is None or value == "" or value == 0:
            return None
        moment = self._parse(value.strip()) if isinstance(value, str) else from_epoch(value)
        if moment is None or not 1 < moment.year < 9999:
            self._unreadable(str(value) if isinstance(value, str | int | float) else "{…}")
            return None
        return moment.replace(microsecond=0) if moment.microsecond and not exact else moment

    def from_header(self, groups: tuple[str, ...]) -> datetime | None:
        """Build a time from the groups of DATE and CLOCK. Warn if they are no date."""
        if (moment := self._from_fields(groups)) is None:
            self._unreadable("/".join(groups[:3]))
        return moment

    def _unreadable(self, value: str) -> None:
        if not self._warned and value.strip().lower() not in _NO_TIME:
            self._warned = True
            self._log.warn(
                f"{self._name} has times that are not dates, such as {value[:40]!r}. "
                "Those messages have no time. Write times like 2024-03-02 10:00 to keep them."
            )

    def _parse(self, text: str) -> datetime | None:
        if len(text) > 80:
            return None
        if _NUMBER.fullmatch(text):
            return _from_digits(text) or self._from_serial(text)
        try:
            if (moment := datetime.fromisoformat(text)).year < 2400:  # a later one is Buddhist
                return moment
        except ValueError:  # `suppress` would take longer than the rest
            pass
        text = " ".join(unicodedata.normalize("NFKC", text).lstrip("'").split())
        if match := _NUMERIC.fullmatch(text):
            return self._from_fields(match.groups())
        if match := _LEADING_DATE.match(text):  # dateutil is not left to guess its order
            day = self._from_fields([*match.groups()[1:], "", "", "", "", ""])
            text = f"{match[1]}{day.date()}{text[match.end() :]}" if day else text
        if moment_in_words := from_words(text):
            return moment_in_words
        match = _NUMERIC.fullmatch(with_numeric_month(text))
        return match and self._from_fields(match.groups())

    def _from_serial(self, text: str) -> datetime | None:
        """Read a spreadsheet's count of days, if every number among the file's times can be one."""
        if self._serial is None:
            numbers = (n for n in self._scan() if _NUMBER.fullmatch(n))
            self._serial = {bool(_SERIAL.fullmatch(n)) for n in numbers} == {True}
        if not (self._serial and _SERIAL.fullmatch(text)):
            return None
        return _SERIAL_START + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))

    def _from_fields(self, fields: Sequence[str]) -> datetime | None:
        a, b, c, half_before, hours, minutes, seconds, half_after = fields
        year, month, day = self._year_month_day(a, b, c)
        hour = int(hours or 0)
        if (half := half_before or half_after) and hour <= 12:
            hour %= 12
            hour += 12 if _IS_AFTERNOON(half) or (hour >= 6 and _IS_NIGHT(half)) else 0
        try:
            return datetime(year, month, day, hour, int(minutes or 0), int(seconds or 0))
        except ValueError:
            return None

    def _year_month_day(self, a: str, b: str, c: str) -> tuple[int, int, int]:
        first, second = int(a), int(b)
        if len(a) > 2:
            return _year(a), second, int(c)
        if self._day_first is None:
            self._day_first = self._decide(_Date(_year(c), first, second))
        if self._year_first:
            return _year(a), second, int(c)
        month, day = (second, first) if self._day_first else (first, second)
        if day <= 12 < month <= 31:  # a file may mix the orders
            month, day = day, month
        return _year(c), month, day

    def _decide(self, current: _Date) -> bool:
        """Whether the day is first, by the option or by the file. Raise if neither tells."""
        found = (_LEADING_DATE.match(text.strip(" '")) for text in self._scan())
        written = (m.groups()[1:] for m in found if m and len(m[2]) <= 2)
        dates = [_Date(_year(c), int(a), int(b)) for (a, b, c), _ in groupby(written)]
        proofs = {d.first > 12: d for d in [*dates, current] if min(d[1:]) <= 12 < max(d[1:])}
        if self._asked is not None:
            if list(proofs) == [not self._asked]:
                part = "day" if self._asked else "month"
                raise InputError(
                    f"{self._name} has the date {proofs[not self._asked]}, which cannot be read "
                    f"{part} first. Leave out --{part}-first."
                )
            self._file.day_first = self._asked
            return self._asked
        orders = list(proofs)
        if self._in_order:
            self._year_first = orders == [True] and _rise_only_with_year_first(dates)
            orders = orders or [order for order in (True, False) if _rises(dates, order)]
        unclear = [d for d in [current, *dates] if d.first != d.second and max(d[1:]) <= 12]
        if unclear and len(orders) != 1:
            raise OptionNeededError(
                f"{self._name} has dates that could be day first or month first, such as "
                f"{unclear[0]}. Say which with --day-first or --month-first.",
                "day_first",
            )
        if len(orders) == 1 and not self._year_first:
            self._file.day_first = orders[0]
        return orders != [False]


def _year(digits: str) -> int:
    year = int(digits)
    if year < 100:
        return year + (1900 if year >= 70 else 2000)
    if year < 1900:  # another calendar, such as the Persian one
        return 0
    return year - 543 if year > 2400 else year  # the Buddhist era


def _rises(dates: list[_Date], day_first: bool) -> bool:
    read = [(d.year, d.second, d.first) if day_first else d for d in dates]
    return read == sorted(read)


def _rise_only_with_year_first(dates: list[_Date]) -> bool:
    """Whether dates such as 24/03/30, 24/04/02 are in order only when the year is first."""
    turned = [(d.first, d.second, d.year % 100) for d in dates]
    return (
        all(year >= 9 and 1 <= day <= 31 for year, _, day in turned)
        and turned == sorted(turned)
        and any(a.year > b.year for a, b in pairwise(dates))
    )


def is_time(text: str) -> bool:
    """Whether the text can be read as a time, with the day or the month first."""
    try:
        return TimeParser("", ImportOptions(), ImportLog(), lambda: [text]).read(text) is not None
    except OptionNeededError:
        return True


def _from_digits(text: str) -> datetime | None:
    if len(text) in (8, 12, 14) and text.isdigit() and text.startswith(("19", "20")):
        try:
            return datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")
        except ValueError:
            return None
    return from_epoch(text.replace(",", "."))


def from_words(text: str) -> datetime | None:
    """Read a date with a month's name. None unless it has a year, a month and a day."""
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int | None:
        return _ZONES[name] * 3600 if offset is None and name in _ZONES else offset

    # People mean east by GMT+2. dateutil reads it as POSIX does, as west.
    text = re.sub(r"(?:GMT|UTC) ?(?=[+-]\d)|\([^)]*\)", " ", text)
    try:
        one, other = (
            parser.parse(text, default=datetime(year, month, month), tzinfos=zone)
            for year, month in ((2000, 1), (2004, 3))
        )
        one.utcoffset()  # raises when it is a day or more
    except (ValueError, ArithmeticError):
        return None
    return one if one == other else None
