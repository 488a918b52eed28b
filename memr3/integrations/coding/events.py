"""What each of an agent's events stores and recalls."""

import io
import json
import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from memr3.core.errors import InputError
from memr3.core.messages import Message, mended
from memr3.core.projects import branch_of, place, project_of
from memr3.integrations.coding.agents import START, Agent
from memr3.integrations.coding.sessions import Session, Sessions
from memr3.memory.access import Access
from memr3.memory.ingest.live_turns import add_live, as_known
from memr3.memory.ingest.writer import ImportWriter, Report
from memr3.memory.storage import open_storage
from memr3.memory.storage.protocol import Transaction
from memr3.memory.taken_back import text_digest
from memr3.text.agent_prompts import GEMINI_AFTER_SUMMARY
from memr3.text.credentials import masked

_WAIT = 2.0  # seconds, for another writer
_CATCHING_UP = 1.0  # seconds, after which no other session's log is begun
_LARGEST_LOG = 50_000_000  # bytes, which take some seconds to read
_MOST_STOPS = 2  # then a log is given up, or it would hold up every session's start
_IDLE = 3600  # seconds with no new line, after which a log is taken to be whole


class Event:
    """`attempt` gives a block whose failure is logged, so that the other steps still run."""

    def __init__(
        self,
        agent: Agent,
        fields: Any,
        user: str,
        sessions: Sessions,
        attempt: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._agent, self._user, self._sessions, self._attempt = agent, user, sessions, attempt
        given = fields.items() if isinstance(fields, dict) else ()
        self._fields = {key: mended(value) for key, value in given if isinstance(value, str)}
        if missing := [k for k in ("hook_event_name", "session_id", "cwd") if not self._get(k)]:
            raise InputError(f"the event has no {missing[0]}, so it was left out.")
        self.name, folder = self._get("hook_event_name"), self._get("cwd")
        self._session = session = sessions.load(f"{agent.log_format}-{self._get('session_id')}")
        session.log = self._get("transcript_path") or session.log
        session.place = place(project_of(folder), branch_of(folder))

    def handle(self, location: str | Path, inject: Callable[[str], None]) -> None:
        known = START, self._agent.prompt_event, self._agent.reply_event
        if self.name not in known or self._get("agent_id"):  # a subagent's task is not the user's
            return
        with self._attempt():  # first, so that its log is read later if the store fails now
            self._sessions.save(self._session)
            self._sessions.set_behind(self._session, True)
        with closing(open_storage(location)) as storage:
            self._access, self._deleted_at = Access(storage), 0.0
            self._note_user()
            if self.name == START:
                self._start(inject)
            elif self.name == self._agent.prompt_event:
                self._prompt(inject)
            else:
                self._reply()

    def _start(self, inject: Callable[[str], None]) -> None:
        session, source, began = self._session, self._get("source"), time.monotonic()
        self._sessions.drop_old()
        for other in self._sessions.behind():
            if other.name != session.name and time.monotonic() < began + _CATCHING_UP:
                with self._attempt():
                    self._catch_up(other)
        if source in ("compact", "clear"):
            session.has = []
        elif source == "fork":
            with self._attempt():
                self._find_parent()
        # A fork has its parent's opening already.
        self._recall(inject, is_opening=source != "fork")

    def _prompt(self, inject: Callable[[str], None]) -> None:
        session, prompt = self._session, masked(self._agent.typed(self._get("prompt")))
        with self._attempt():
            # Gemini CLI has no event after a compaction, and the one before comes at every step.
            is_gemini = self._agent.log_format == "gemini-cli"
            count = _bytes_of(session.log).count(GEMINI_AFTER_SUMMARY.encode()) if is_gemini else 0
            if is_compacted := count > session.compactions:
                session.has, session.compactions = [], count
            session.has.append(text_digest(prompt))
            self._recall(inject, is_opening=is_compacted, prompt=prompt)
        self._store_live("user", prompt)

    def _reply(self) -> None:
        """Store the log, which alone has the tool calls, and then the reply if the log lags."""
        session, reply = self._session, masked(self._get(self._agent.reply_field).strip())
        with self._attempt():
            self._note_own(logged := self._store_log(session))
            self._sessions.save(session)
            is_whole = bool(logged) and logged[-1].speaker == "assistant"
            self._sessions.set_behind(session, not (is_whole and reply.endswith(logged[-1].text)))
        self._store_live("assistant", reply)

    def _recall(self, inject: Callable[[str], None], *, is_opening: bool, prompt: str = "") -> None:
        from memr3.integrations.coding.context import Context

        if self._user_key() is not None:
            context = Context(self._access, self._user, self._session)
            parts = is_opening and context.opening(), prompt and context.for_prompt(prompt)
            inject("\n\n".join(part for part in parts if part))
        self._sessions.save(self._session)

    def _find_parent(self) -> None:
        """Codex names it in a fork's first line. Claude Code tells it only by the log's turns."""
        with suppress(ValueError, KeyError, TypeError):
            meta = json.loads(_bytes_of(self._session.log).partition(b"\n")[0])["payload"]
            self._inherit(self._session, f"codex-{meta['forked_from_id']}")
        self._note_own(self._store_log(self._session))

    def _inherit(self, fork: Session, name: str | None) -> None:
        if name and name not in (fork.name, *fork.parents):
            parent = self._sessions.load(name)
            fork.has += parent.has
            fork.parents += [name, *parent.parents]

    def _note_own(self, logged: list[Message]) -> None:
        self._session.has = [*{*self._session.has, *(text_digest(one.text) for one in logged)}]

    def _catch_up(self, other: Session) -> None:
        """Store what another session left in its log. One that is still at work stays listed."""
        try:
            with self._sessions.catching_up(other) as stops:
                if stops >= _MOST_STOPS:
                    raise InputError(f"{other.log} takes too long. Give it to: memr3 import")
                self._store_log(other)
        except InputError:  # a log that cannot be read is reported once
            self._sessions.set_behind(other, False)
            raise
        log = Path(other.log)
        if not log.is_file() or log.stat().st_mtime < time.time() - _IDLE:
            self._sessions.set_behind(other, False)

    def _store_log(self, session: Session) -> list[Message]:
        if Path(session.log).is_file() and Path(session.log).stat().st_size > _LARGEST_LOG:
            raise InputError(
                f"{session.log} is past {_LARGEST_LOG // 10**6} MB, so only prompts and replies "
                "are stored now. For its tool calls, give it to: memr3 import"
            )
        data = _bytes_of(session.log)
        with suppress(ValueError):
            if session.log.endswith(".jsonl"):  # the agent may be in the middle of a line
                data, _, last = data.rpartition(b"\n")
                json.loads(last)
                data += b"\n" + last
        if not data.strip():
            return []
        from memr3.importers import read_log
        from memr3.importers.input_files import InputFile

        source = replace(InputFile.of(io.BytesIO(data), "log.jsonl"), name=session.log)
        found, file = read_log(source)
        logged = [one._replace(metadata=_placed(one, session)) for one in found]
        if since := self._deleted_at:
            logged = [one for one in logged if one.time and one.time.timestamp() > since]

        def store(writer: ImportWriter) -> None:
            writer.write(known := [*as_known(writer, logged)], file)
            # A fork's log repeats its parent's turns, which stay in the parent's session.
            for one in writer.stored([known[0].id] if known else []).values():
                self._inherit(session, one.session)

        self._write(store)
        return logged

    def _store_live(self, speaker: str, text: str) -> None:
        # In whole seconds, as a log's times are read, or a tool call could precede its prompt.
        session, now = self._session, datetime.now().astimezone().replace(microsecond=0)
        if text:
            turn = Message(text, None, speaker, now, session.name, session.place)
            self._write(lambda writer: add_live(writer, turn))

    def _write(self, work: Callable[[ImportWriter], None]) -> None:
        def write(tx: Transaction) -> None:
            work(writer := ImportWriter(tx, self._user, Report(), moves_zone=False, restore=False))
            tx.drop_user_if_empty(writer.user)

        self._access.write(write, _WAIT)
        self._note_user()

    def _note_user(self) -> None:
        with self._attempt():
            self._deleted_at = self._sessions.deleted_at(self._user_key)

    def _user_key(self) -> int | None:
        user = self._access.read(lambda snapshot: snapshot.user(self._user))
        return user.key if user else None

    def _get(self, field: str) -> str:
        return self._fields.get(field, "")


def _placed(message: Message, session: Session) -> dict[str, Any]:
    """Return its metadata, with the session's project and branch where the log names none."""
    logged, project = dict(message.metadata or {}), session.place.get("project")
    if logged.get("project", project) != project:
        if os.path.exists(logged["project"]):  # noqa: PTH110  it never raises
            return logged
        del logged["project"]  # a worktree that is gone no longer tells its repository
    return session.place | logged


def _bytes_of(log: str) -> bytes:
    """An agent may name no log, or one that it has not begun."""
    return Path(log).read_bytes() if Path(log).is_file() else b""
