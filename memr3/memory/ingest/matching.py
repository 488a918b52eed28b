"""Matches a file's messages with the stored ones, where ids alone would double or lose some."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, groupby, islice
from operator import attrgetter

from memr3.core.messages import Message
from memr3.importers.formats.agent_logs import READERS
from memr3.importers.ids import LONGEST_OPENING, digest, follows, is_made_up
from memr3.importers.options import FileLog, ImportOptions
from memr3.memory.ingest.alignment import StoredChats
from memr3.memory.ingest.chat_clocks import ChatClocks, swapped
from memr3.memory.ingest.live_turns import as_known
from memr3.memory.ingest.writer import ImportWriter, batches, far_apart

_MADE_UP_SESSION = re.compile(r"-[0-9a-f]{10}(-\d+)?$")
_ALIGNED = ("whatsapp", "line")
_ROW_ID = "row id"  # a mark: by a row's id with all its columns, the id that it was stored under


class Matcher:
    """Gives one user's messages the ids, sessions and zones that the store knows them by."""

    def __init__(self, writer: ImportWriter, options: ImportOptions) -> None:
        self.writer, self._clocks = writer, ChatClocks(writer, options)
        self._chats = StoredChats(writer, self._clocks, options.zone())

    def write(self, file: FileLog, messages: Iterable[Message]) -> None:
        """Match and store the messages of one file. memr3's own export is stored as it is."""
        if file.format in _ALIGNED:
            messages = self._clocks.applied(file, self._chats.matched(file, list(messages)))
        elif file.format in READERS:
            messages = self._clocks.applied(file, as_known(self.writer, list(messages)))
        elif file.format != "memr3":
            rows = self._same_rows(file, messages) if file.format == "csv" else messages
            messages = self._clocks.applied(file, self._same_sessions(rows))
        self.writer.write(messages, file)

    def known_order(self, format_name: str, readings: dict[bool, list[Message]]) -> bool | None:
        """Whether the day is first in an unclear file, by the stored chat that it continues."""
        kept, agreeing = set[bool | None](), Counter[bool]()
        for order, messages in readings.items():
            stored = self.writer.stored(m.id for m in messages)
            copies = {n: stored[str(m.id)] for n, m in enumerate(messages) if m.id in stored}
            if format_name in _ALIGNED:
                copies |= self._chats.pairs(FileLog(format_name), messages)
            sessions = {m.session for m in messages} | {one.session for one in copies.values()}
            kept |= {self._clocks.of(session).day_first for session in sessions} - {None}
            times = ((messages[n].time, copy.time) for n, copy in copies.items())
            agreeing[order] = sum(t != swapped(t) and not far_apart(t, old) for t, old in times)
        known = True in kept
        # The stored times may show that the phone or the program has changed its order since.
        return known if len(kept) == 1 and agreeing[not known] <= max(1, agreeing[known]) else None

    def _same_rows(self, file: FileLog, rows: Iterable[Message]) -> Iterator[Message]:
        """Complete the rows that an import with fewer columns stored, and give them those ids."""
        writer = self.writer
        plainer = file.plainer_readings if writer.last_key() or writer.traces else []
        readings = [self._same_sessions(self._as_stored(reading)) for reading in plainer]
        for batch in batches(self._as_stored(rows)):
            held, former = writer.stored(row.id for row in batch), dict[str, str]()
            for plain_rows in (list(islice(reading, len(batch))) for reading in readings):
                stored = writer.stored(row.id for row in plain_rows)
                for row, plain in zip(batch, plain_rows, strict=False):
                    is_known = row.id in held or row.id in former or writer.was_taken_back(row.id)
                    if is_known or row.text != plain.text:
                        continue
                    old = stored.get(str(plain.id))
                    if old and (old.speaker, not old.time) == (plain.speaker, not plain.time):
                        is_named = _column_name(row.session) != _column_name(plain.session)
                        writer.complete(old, row, row.session if is_named else old.session)
                    elif old or not writer.was_taken_back(plain.id):
                        continue
                    former[str(row.id)] = str(plain.id)
            writer.tx.save_marks(writer.user, _ROW_ID, former)
            yield from (row._replace(id=former.get(str(row.id), row.id)) for row in batch)

    def _as_stored(self, rows: Iterable[Message]) -> Iterator[Message]:
        for batch in batches(rows):
            former = self.writer.tx.marks(self.writer.user, _ROW_ID, [str(r.id) for r in batch])
            yield from (row._replace(id=former.get(str(row.id), row.id)) for row in batch)

    def _same_sessions(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Put each conversation that is known by its opening in the session that it continues."""
        moved: dict[str | None, str | None] = {}  # conversations may interleave
        for session, run in groupby(messages, attrgetter("session")):
            opening = list(islice(run, LONGEST_OPENING + 1))
            if _MADE_UP_SESSION.search(session or "") and session not in moved:
                moved[session] = self._stored_session(opening)
            whole, name = chain(opening, run), moved.get(session, session)  # noqa: B031
            yield from whole if name == session else (m._replace(session=name) for m in whole)

    def _stored_session(self, opening: list[Message]) -> str | None:
        """Return the session of the stored chat that this one continues, or else its own.

        Chats with no times may share their first ids. If the stored chat goes on differently after
        them, those ids are changed in `opening`.
        """
        first, session = opening[0], opening[0].session
        stored = self.writer.stored(message.id for message in opening)
        if len(opening) < 2 or not follows(str(first.id), opening[1]):
            start = next((str(m.id) for m in opening if not self.writer.was_taken_back(m.id)), "")
            return stored[start].session if is_made_up(start) and start in stored else session
        shared = max((n for n, message in enumerate(opening, 1) if message.id in stored), default=0)
        if not shared:
            return session
        last = stored[str(opening[shared - 1].id)]
        if shared < len(opening):
            for after in self.writer.in_session(last.session, 1, last):
                time = datetime.fromisoformat(after.time) if after.time else None
                if follows(last.id, Message(after.text, after.id, after.speaker, time)):
                    own = str(opening[shared].id)
                    for n, message in enumerate(opening[:shared]):
                        opening[n] = message._replace(id=digest(str(message.id), own))
                    return f"{session}-{own[:6]}"
        return last.session  # the same chat, which may have grown


def _column_name(session: str | None) -> str:
    """Return what the table calls a conversation, without the digests that memr3 adds."""
    return _MADE_UP_SESSION.sub("", re.sub(r"-[0-9a-f]{6}$", "", session or ""))
