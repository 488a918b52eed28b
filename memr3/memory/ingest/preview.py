"""What an import shows of a file before anything is stored."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from memr3.core.messages import Message
from memr3.core.times import moment
from memr3.core.types import IsoTime, Snippet

if TYPE_CHECKING:
    from memr3.importers.options import ImportLog

_ROWS, _CHARACTERS, _SPEAKERS = 5, 300, 50


class Preview(BaseModel):
    """How a file was read."""

    rows: list[Snippet] = Field(default=[], description="The start of its first messages.")
    chats: int = 0
    first: IsoTime | None = None
    last: IsoTime | None = None
    speakers: list[str] = Field(default=[], description="Those who wrote most.")
    day_first: bool | None = Field(default=None, description="Null if no date is like 1/2/2024.")
    headers: list[str] = Field(default=[], description="A table's.")
    columns: dict[str, str] = Field(default={}, description="The headers that hold each field.")

    def watch(self, messages: Iterable[Message], log: "ImportLog") -> Iterator[Message]:
        """Pass the messages on, and describe them."""
        sessions, speakers = set[str | None](), Counter[str]()
        for message in messages:
            text, id_, speaker, time, session, metadata, _ = message
            sessions.add(session)
            if speaker:
                speakers[speaker] += 1
            if time:
                self._cover(time)
            if len(self.rows) < _ROWS:
                start = text[:_CHARACTERS] + "…" * (len(text) > _CHARACTERS)
                row = Snippet(id=str(id_), text=start, speaker=speaker, time=time, session=session)
                row.metadata = {k: v for k, v in (metadata or {}).items() if k == "title"}
                self.rows.append(row)
            yield message
        self.chats, self.day_first = len(sessions), log.file.day_first
        self.headers, self.columns = log.file.headers, log.file.columns
        self.speakers = [name for name, _ in speakers.most_common(_SPEAKERS)]

    def _cover(self, time: datetime) -> None:
        if self.first is None or moment(time) < moment(self.first):
            self.first = time
        if moment(time) > moment(self.last):
            self.last = time
