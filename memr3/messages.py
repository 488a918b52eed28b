"""A message on its way into the store."""

from datetime import datetime
from typing import Any, NamedTuple


class Message(NamedTuple):
    """Already checked: `text` is not blank and `metadata` is JSON."""

    text: str
    id: str | None = None
    speaker: str | None = None
    time: datetime | None = None
    session: str | None = None
    metadata: dict[str, Any] | None = None
    user: str | None = None  # set only by files that name their own users
