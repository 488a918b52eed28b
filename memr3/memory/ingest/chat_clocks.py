"""The date order and time zone that each imported chat was read with, kept for its next export."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from itertools import count

from pydantic import BaseModel, ValidationError

from memr3.core.messages import Message, fingerprint
from memr3.importers.dates import on_clock
from memr3.importers.ids import is_made_up
from memr3.importers.options import FileLog, ImportOptions
from memr3.memory.ingest.writer import ImportWriter, batches, far_apart

_MARK = "chat clock"  # named by the session's digest


class ChatClock(BaseModel, defer_build=True):
    day_first: bool | None = None
    timezone: str | None = None
    # Each order that its stored dates may have been read in. With no mark, it could be either.
    orders: set[bool] = {True, False}


def swapped(time: datetime | None) -> datetime | None:
    """Return the time with its day and month changed over, if they can be."""
    return time.replace(month=time.day, day=time.month) if time and time.day <= 12 else time


class ChatClocks:
    """One user's clocks, during one import."""

    def __init__(self, writer: ImportWriter, options: ImportOptions) -> None:
        self._writer, self._options = writer, options
        self._marks = writer.tx.marks(writer.user, _MARK)
        self._clocks: dict[str, ChatClock] = {}

    def of(self, session: str | None) -> ChatClock:
        """Return a chat's clock. One with no messages, as after an undo, keeps no options."""
        if (name := fingerprint(session)) not in self._clocks:
            clock = self._marked(name)
            if not self._writer.in_session(session, 1):
                clock = ChatClock(orders=clock.orders if name in self._marks else set())
            self._clocks[name] = clock
        return self._clocks[name]

    def may_be_misread(self, session_digest: str, file: FileLog, *, surely: bool = False) -> bool:
        """Whether the chat may have been read in the other order than the file, or `surely` was."""
        orders = self._clocks.setdefault(session_digest, self._marked(session_digest)).orders
        if file.day_first is None or (surely and file.day_first in orders):
            return False
        return (not file.day_first) in orders

    def applied(self, file: FileLog, messages: Iterable[Message]) -> Iterator[Message]:
        """Put one file's messages in their chats' zones, and keep the file's order and zone."""
        given, clocks = self._options.zone_name(), dict[str | None, ChatClock]()
        zones = {}
        for message in self._twins_apart(file, messages):
            if (session := message.session) not in clocks and message.time:
                needs_mark = given or file.day_first is not None or is_made_up(message.id)
                if needs_mark or (self._marks and fingerprint(session) in self._marks):
                    clocks[session] = clock = self.of(session)
                    zones[session] = ImportOptions(timezone=clock.timezone).zone()
            yield message if self._options.timezone else on_clock(message, zones.get(session))
        for clock in clocks.values():
            clock.timezone = given if self._options.timezone else clock.timezone
            if file.day_first is not None:
                clock.day_first, clock.orders = file.day_first, clock.orders | {file.day_first}
        marks = {fingerprint(session): clock.model_dump_json() for session, clock in clocks.items()}
        self._marks |= marks
        self._writer.tx.save_marks(self._writer.user, _MARK, marks)

    def _twins_apart(self, file: FileLog, messages: Iterable[Message]) -> Iterator[Message]:
        """One text has the same id on 2 January and 1 February. Number the second as a repeat."""
        given: set[str | None] = set()
        moved: set[str | None] = set()
        for batch in batches(messages):
            dated = {message.id for message in batch if message.time and is_made_up(message.id)}
            holders = self._holders(dated)
            far = {m.id for m in batch if m.id in holders and far_apart(m.time, holders[m.id][0])}
            # If its neighbours are new, it is less likely to be one that was stored misread.
            is_lone = len(far) == 1 and len(holders) < len(dated)
            for message in batch:
                if message.id in moved or message.id in far:
                    id_ = self._repeat_id(file, message, given, is_lone)
                    moved |= {id_} - {message.id}
                    message = message._replace(id=id_)
                if message.id in dated or message.id in moved:
                    given.add(message.id)
                yield message

    def _repeat_id(
        self, file: FileLog, message: Message, given: set[str | None], is_lone: bool
    ) -> str:
        """Of its id's repeats, return the one of its date, or a misread one, or a new one."""
        base, misread = str(message.id).partition("-")[0], None
        for id_ in (base if n == 1 else f"{base}-{n}" for n in count(1)):
            if id_ not in given:
                if not (holder := self._holders([id_]).get(id_)):
                    break
                if not far_apart(message.time, holder[0]):
                    return id_
                if self.may_be_misread(holder[1], file, surely=is_lone):
                    misread = misread or id_
        return misread or id_

    def _holders(self, ids: Collection[str | None]) -> dict[str | None, tuple[str | None, str]]:
        """Return the time and the session's digest of each stored or forgotten message, by id."""
        traces, stored = self._writer.traces.by_id, self._writer.stored(ids)
        gone = filter(self._writer.was_taken_back, ids)
        found = {id_: (t.time, t.session) for id_ in gone for t in traces[fingerprint(id_)]}
        return found | {id_: (one.time, fingerprint(one.session)) for id_, one in stored.items()}

    def _marked(self, name: str) -> ChatClock:
        try:
            return ChatClock.model_validate_json(self._marks.get(name, "{}"))
        except ValidationError:  # an export was edited
            return ChatClock()
