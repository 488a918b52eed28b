"""The filter: which of a user's messages a call is about. It is checked once, in `Filter.of`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Any, Self

from memr3.core.arguments import filter_name
from memr3.core.times import When, bare_days, instant, outer_instants, parse_period, seen_from
from memr3.core.types import Request, Snippet
from memr3.core.where import Condition, conditions

if TYPE_CHECKING:
    from memr3.memory.storage.protocol import StoredMessage


@dataclass(frozen=True)
class Filter:
    """Conditions that a message must all meet. A filter that keeps every message is false."""

    session: str | None = None
    sessionless: bool = False  # only the messages that have no session
    speaker: str | None = None
    since: float | None = None  # instants, both included; a message with no time is in no period
    until: float | None = None
    where: tuple[Condition, ...] = ()
    first_day: str | None = None  # ISO dates, both included, on each message's own clock
    last_day: str | None = None
    zone: tzinfo | None = None  # those days' clock, for a message whose time fixes an instant

    @classmethod
    def of(
        cls,
        session: Any = None,
        since: When | None = None,
        until: When | None = None,
        speaker: Any = None,
        where: Any = None,
    ) -> Self:
        """Check a caller's arguments, and return them as a filter."""
        period = parse_period(since, until)
        start, end = outer_instants(*period)
        first_day, last_day = (day.isoformat() if day else None for day in bare_days(*period))
        return cls(
            session=filter_name(session, "session"),
            speaker=filter_name(speaker, "speaker"),
            since=start,
            until=end,
            where=conditions(where),
            first_day=first_day,
            last_day=last_day,
        )

    @classmethod
    def of_request(cls, request: Request) -> Self:
        return cls.of(request.session, request.since, request.until, request.speaker, request.where)

    @classmethod
    def in_session(cls, session: str | None) -> Self:
        """Return the filter for one conversation. None means the messages that have no session."""
        return cls(session=session, sessionless=session is None)

    def at_any_time(self) -> Self:
        return replace(self, since=None, until=None, first_day=None, last_day=None, zone=None)

    def in_zone(self, zone: tzinfo | None) -> Self:
        return replace(self, zone=zone) if self.first_day or self.last_day else self

    def zoned_ends(self) -> dict[str, float]:
        """Return the instants at which the days begin and end in `zone`, if there is one."""
        period = parse_period(self.first_day, self.last_day) if self.zone else (None, None)
        ends = zip(("zoned_since", "zoned_until"), period, strict=True)
        return {name: end.replace(tzinfo=self.zone).timestamp() for name, end in ends if end}

    def keeps(self, message: "Snippet | StoredMessage") -> bool:
        """Return whether a backend's hit or a stored message meets every condition."""
        return (
            self.session in (None, message.session)
            and not (self.sessionless and message.session is not None)
            and self.speaker in (None, message.speaker)
            and self.keeps_time(message.time)
            and (not self.where or self._keeps_metadata(message.metadata))
        )

    def keeps_time(self, time: datetime | str | None) -> bool:
        """Return whether a time, or its ISO text, is in the period."""
        if self.since is None and self.until is None:
            return True
        if time is None:
            return False
        moment = datetime.fromisoformat(time) if isinstance(time, str) else time
        at, day = instant(moment), seen_from(self.zone, moment).date().isoformat()
        return (
            (self.since is None or at >= self.since)
            and (self.until is None or at <= self.until)
            and (self.first_day or day) <= day <= (self.last_day or day)
        )

    def _keeps_metadata(self, metadata: Mapping[str, Any] | str | None) -> bool:
        values = json.loads(metadata) if isinstance(metadata, str) else metadata or {}
        return all(condition.holds(values) for condition in self.where)

    def __bool__(self) -> bool:
        return self != _EVERYTHING


_EVERYTHING = Filter()
