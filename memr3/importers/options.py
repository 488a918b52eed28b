"""The options of an import, and the log of what it found."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, timedelta, tzinfo
from datetime import timezone as fixed_zone
from typing import Any
from zoneinfo import ZoneInfo

from memr3.core.errors import InputError
from memr3.core.messages import Message

COLUMN_FIELDS = ("text", "speaker", "time", "session")


@dataclass(frozen=True)
class ImportOptions:
    """How to read a file. An option that is None is worked out from the file."""

    day_first: bool | None = None
    timezone: str | tzinfo | None = None  # the clock that all times are put on
    encoding: str | None = None
    # A field of COLUMN_FIELDS -> a CSV header, or None or "" if the table has no such column.
    columns: Mapping[str, str | None] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.day_first, bool | None):
            raise InputError(f"day_first is {self.day_first!r}. Give True, False or None.")
        self.zone()
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"{self.encoding!r} is not a text encoding. Give one such as utf-8, cp1252 or gbk."
            ) from None
        if self.columns is not None and not (
            isinstance(self.columns, Mapping)
            and all(
                k in COLUMN_FIELDS and isinstance(v, str | None) for k, v in self.columns.items()
            )
            and self.columns.get("text", "text")
        ):
            raise InputError(
                f"columns is {self.columns!r}. Map any of {', '.join(COLUMN_FIELDS)} to a header, "
                "such as {'text': 'Body'}."
            )

    def zone(self) -> tzinfo | None:
        name = self.timezone
        if name is None or isinstance(name, tzinfo):
            return name
        try:
            if name.upper() in ("UTC", "Z"):
                return UTC
            if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?", name):
                size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
                return fixed_zone(-size if offset[1] == "-" else size)
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError, AttributeError, TypeError):
            raise InputError(
                f"{name!r} is not a time zone. Give a name such as Europe/Lisbon, "
                "or an offset such as +05:30."
            ) from None

    def zone_name(self) -> str | None:
        """The zone as `timezone` takes it in text. None for a tzinfo that has no such name."""
        zone = self.zone()
        if isinstance(zone, ZoneInfo):
            return zone.key
        offset = zone.utcoffset(None) if zone else None
        return None if offset is None else str(fixed_zone(offset))


@dataclass(eq=False)
class FileLog:
    """How one file was read."""

    format: str = ""
    day_first: bool | None = None  # None unless it has dates such as 1/2/2024, in a known order
    headers: list[str] = field(default_factory=list)  # a table's
    columns: dict[str, str] = field(default_factory=dict)  # the headers that hold each field
    # A table's messages as an import with fewer `columns` would have read them.
    plainer_readings: list[Iterator[Message]] = field(default_factory=list)


@dataclass
class ImportLog:
    """What an import found and skipped. It is filled as the messages are read."""

    formats: list[str] = field(default_factory=list)
    encodings: list[str] = field(default_factory=list)  # those met that are not UTF-8
    skipped: Counter[str] = field(default_factory=Counter)  # reason -> how many
    warnings: list[str] = field(default_factory=list)
    left_out: list[tuple[str, InputError]] = field(default_factory=list)  # a file's name, and why
    text_bytes: int = 0  # the size of the files that were opened as text
    bytes_read: int = 0
    bytes_total: int = 0  # grows when an archive is opened
    names_many_users: bool = False  # set before the first message that names a user
    records: list[dict[str, Any]] = field(default_factory=list)  # of a memr3 export: no messages
    file: FileLog = field(default_factory=FileLog)  # of the latest message

    def found(self, format_name: str) -> None:
        self.file.format = format_name
        if format_name not in self.formats:
            self.formats.append(format_name)

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


class NoChatError(InputError):
    """A file is of no known format. Alone it is an error; among others it is left out."""
