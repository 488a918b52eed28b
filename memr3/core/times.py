"""Times as arguments and as sort keys."""

import re
from datetime import date, datetime, time, tzinfo
from math import inf

from memr3.core.errors import InputError

When = datetime | date | str

_NAIVE_EPOCH = datetime(1970, 1, 1)
DAY = 86400  # seconds
_BARE_DAY = re.compile(r"\d{4}-?\d\d-?\d\d")


def parse_time(value: When | None, name: str = "time", *, day_end: bool = False) -> datetime | None:
    """Read a datetime, date or ISO string. With `day_end`, a bare date means its last moment."""
    if isinstance(value, datetime) and value != value:  # pandas.NaT
        raise InputError(f"{name} is NaT, which is not a time. Give None where there is no time.")
    if value is None or isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time.max if day_end else time.min)
    try:
        parsed = datetime.fromisoformat(value.strip())
    except (ValueError, AttributeError, TypeError):
        raise InputError(
            f"{name} is {value!r}, which is not a time. "
            "Give a datetime or an ISO string, such as 2024-03-02 or 2024-03-02T10:00."
        ) from None
    if day_end and _BARE_DAY.fullmatch(value.strip()):
        return datetime.combine(parsed, time.max)
    return parsed


def parse_period(since: When | None, until: When | None) -> tuple[datetime | None, datetime | None]:
    """Read a time filter. Both ends are included, and a bare `until` date covers its whole day."""
    start, end = parse_time(since, "since"), parse_time(until, "until", day_end=True)
    if start and end and instant(start) > instant(end):
        raise InputError(f"since ({since}) is later than until ({until}). Swap them.")
    return start, end


def bare_days(since: datetime | None, until: datetime | None) -> tuple[date | None, date | None]:
    """The ends of a period that are whole days with no zone, as `parse_period` gives them."""
    first = since.date() if since and not since.tzinfo and since.time() == time.min else None
    last = until.date() if until and not until.tzinfo and until.time() == time.max else None
    return first, last


def in_period(moment: datetime | None, since: datetime | None, until: datetime | None) -> bool:
    """Whether a time is in a period, ends included. A bare day is the time's own day."""
    if moment is None:
        return not (since or until)
    (first, last), at = bare_days(since, until), instant(moment)
    has_begun = moment.date() >= first if first else not since or at >= instant(since)
    return has_begun and (moment.date() <= last if last else not until or at <= instant(until))


def outer_instants(since: datetime | None, until: datetime | None) -> tuple[float | None, ...]:
    """The earliest and the latest instant that can be `in_period`, in any zone."""
    first, last = bare_days(since, until)
    return (
        instant(since) - (DAY if first else 0) if since else None,
        instant(until) + (DAY if last else 0) if until else None,
    )


def seen_from(zone: tzinfo | None, at: datetime) -> datetime:
    """Return a time that fixes an instant on this zone's clock. Any other stays as it is."""
    return at.astimezone(zone) if zone and at.tzinfo and 1 < at.year < 9999 else at


def instant(moment: datetime) -> float:
    """Seconds since the epoch, for comparing. A time with no zone counts as UTC."""
    return moment.timestamp() if moment.tzinfo else (moment - _NAIVE_EPOCH).total_seconds()


def moment(at: datetime | None) -> float:
    """Return the sort key of spoken order. What has no time comes first, so it is never latest."""
    return instant(at) if at else -inf
