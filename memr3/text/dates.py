"""Dates that a text speaks of, by the calendar or relative to when it was said."""

from datetime import datetime

from memr3.text.calendar_dates import calendar_dates
from memr3.text.periods import Mention
from memr3.text.relative_dates import relative_dates


def mentions(text: str, said: datetime | None) -> list[Mention]:
    """Calendar dates, and relative ones if the time of speaking is known."""
    return [*calendar_dates(text), *relative_dates(text, said)]


def annotate(text: str, said: datetime | None) -> str:
    """A copy of `text` for showing, with relative dates spelled out: "yesterday (7 May 2023)"."""
    for mention in reversed(relative_dates(text, said)):
        text = f"{text[: mention.stop]} ({mention.period.label}){text[mention.stop :]}"
    return text


def resolved(text: str, said: datetime | None) -> list[dict[str, str]]:
    """The relative dates of a text, as JSON."""
    return [
        {
            "text": text[mention.start : mention.stop],
            "first": mention.period.first.isoformat(),
            "last": mention.period.last.isoformat(),
        }
        for mention in relative_dates(text, said)
    ]
