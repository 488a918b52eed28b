"""Dates that a text speaks of: "8 May 2023", "in June", "5月4日", "в мае", "yesterday"."""

import re
from collections.abc import Iterator
from datetime import date, datetime

from memr3.text.month_names import foreign_dates
from memr3.text.numbers import CHINESE_NUMBER, read_number
from memr3.text.periods import MONTHS, Mention, Period, day_of, month_of, year_of
from memr3.text.relative_dates import relative_dates
from memr3.text.sentences import sentence_spans

_ANY_YEAR = 2000  # a leap year, so that 29 February exists
_MONTH_NUMBERS = {name[:3].lower(): n for n, name in enumerate(MONTHS, 1)}
# The northern hemisphere's. A date only boosts, so the southern one loses little.
_SEASON_STARTS = {"spring": 3, "summer": 6, "fall": 9, "autumn": 9, "winter": 12}

_MONTH = rf"(?P<month>{'|'.join([*MONTHS, 'sept', *_MONTH_NUMBERS])})\b\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
_PATTERNS = [  # the most exact first: a later one cannot claim the same words
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        r"\b(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)",
        rf"\b{_DAY} ?(?:of )?{_MONTH}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH},? (?:of )?{_YEAR}",
        rf"\b(?P<season>{'|'.join(_SEASON_STARTS)}),? (?:of )?{_YEAR}",
        rf"\b(?:in|during|of|since|last|this|early|late|mid|until|before|after)[ -]{_MONTH}",
        rf"(?:(?P<year>\d{{4}}) ?[年년] ?)?(?P<month>{CHINESE_NUMBER}) ?[月월]"
        rf"(?: ?(?P<day>{CHINESE_NUMBER}) ?[日号號일])?",
        rf"(?:ngày {_DAY} )?tháng (?P<month>\d\d?)\b(?: năm {_YEAR})?",
        rf"(?<![\w-]){_YEAR}年?",
    )
]
_FOUR_DIGITS = re.compile(r"\d{4}")
_WITH_A_DAY = 3  # the first so many patterns


def mentions(text: str, said: datetime | None) -> list[Mention]:
    """Calendar dates, and relative ones if the time of speaking is known."""
    return [*calendar_dates(text), *relative_dates(text, said)]


def date_notes(text: str, said: datetime | None) -> str:
    """Return what goes after the quoted text: " (yesterday = 7 May 2023)", or an empty string."""
    notes = (f"{text[m.start : m.stop]} = {m.period.label}" for m in _certain(text, said))
    joined = "; ".join(dict.fromkeys(notes))
    return f" ({joined})" if joined else ""


def resolved(text: str, said: datetime | None) -> list[dict[str, str]]:
    """The relative dates of a text, as JSON."""
    return [
        {
            "text": text[mention.start : mention.stop],
            "first": mention.period.first.isoformat(),
            "last": mention.period.last.isoformat(),
        }
        for mention in _certain(text, said)
    ]


def _certain(text: str, said: datetime | None) -> list[Mention]:
    """Return the relative dates that can only count from when the text was said.

    "The last week" may be that of a holiday long ago. And after or beside an earlier written year,
    "next year" may count from that.
    """
    found = relative_dates(text, said)
    found = [one for one in found if not text[one.start : one.stop].lower().startswith("the last")]
    if not (said and found and _FOUR_DIGITS.search(text)):
        return found
    written = (date for date in calendar_dates(text) if not date.any_year)
    earlier = [date for date in written if date.period.last.year < said.year]
    if not earlier:
        return found
    begins = max(start for start, _ in sentence_spans(text) if start <= earlier[0].start)
    return [one for one in found if one.start < begins or one.is_from_speaking]


def calendar_dates(text: str) -> list[Mention]:
    found: list[Mention] = []
    claimed = bytearray(len(text))
    for (start, stop), parts in _candidates(text):
        if any(claimed[start:stop]):
            continue
        try:
            period = _period(**parts)
        except ValueError:  # 31 February
            continue
        claimed[start:stop] = b"\1" * (stop - start)
        found.append(Mention(start, stop, period, any_year=not parts.get("year")))
    return sorted(found)


def _candidates(text: str) -> Iterator[tuple[tuple[int, int], dict[str, str | None]]]:
    for number, pattern in enumerate(_PATTERNS):
        if number == _WITH_A_DAY:
            yield from foreign_dates(text)
        yield from ((match.span(), match.groupdict()) for match in pattern.finditer(text))


def _period(
    year: str | None = None,
    month: str | None = None,
    day: str | None = None,
    season: str | None = None,
) -> Period:
    in_year = int(year or _ANY_YEAR)
    if season:
        start = _SEASON_STARTS[season.lower()]
        return Period(month_of(in_year, start).first, month_of(in_year, start + 2).last)
    if not month:
        return year_of(in_year)
    in_month = _MONTH_NUMBERS.get(month[:3].lower()) or read_number(month)
    first = date(in_year, in_month, read_number(day or "1"))
    return day_of(first) if day else month_of(in_year, in_month)
