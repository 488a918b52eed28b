"""Coding agents' session logs: the typed prompts, the replies, and a record of each tool call."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from memr3.core.messages import Message, mended
from memr3.core.projects import place, project_of
from memr3.importers import reasons
from memr3.importers.context import FileContext, Records
from memr3.importers.formats.agent_tools import tool_record
from memr3.importers.ids import digest
from memr3.importers.records import JsonObject, as_dict, as_text, dicts, first, label
from memr3.importers.turns import text_of, why_empty
from memr3.text.agent_prompts import (
    GEMINI_AFTER_SUMMARY,
    typed_to_claude,
    typed_to_codex,
    typed_to_gemini,
)
from memr3.text.credentials import masked

SIGN = re.compile(r'"(sessionId|parentUuid|leafUuid|snapshot|payload)"')  # in a log's first lines


def agent_of(record: JsonObject) -> str | None:
    """Return the name of the agent that wrote this record, if any."""
    kind, message = record.get("type"), as_dict(record.get("message"))
    if "sessionId" in record and kind in ("user", "assistant") and "content" in message:
        return "claude-code"
    if kind in _CODEX_KINDS and isinstance(record.get("payload"), dict):
        return "codex"
    return "gemini-cli" if "sessionId" in record and "projectHash" in record else None


def read(agent: str, records: Records, context: FileContext) -> Iterator[Message]:
    """Yield a log's messages, with their secrets masked. Their ids do not depend on the masks."""
    project = cache(project_of)
    for message in READERS[agent](records, context):
        logged = message.metadata or {}
        folder = logged.get("cwd")
        metadata = place(folder and project(folder), logged.get("branch"))
        yield message._replace(text=masked(message.text), metadata=metadata or None)


def _where(folder: Any, branch: Any = None) -> JsonObject:
    """Return the metadata that a reader gives to `read`. Outside any branch, logs say "HEAD"."""
    return {"cwd": as_text(folder), "branch": None if branch == "HEAD" else as_text(branch)}


# Claude Code


def _claude_code(records: Records, context: FileContext) -> Iterator[Message]:
    said: dict[str, list[Message]] = {}
    parents: dict[str, str | None] = {}
    prompts: dict[str, str] = {}  # by its parent, the newest
    calls: dict[str | None, JsonObject] = {}
    abandoned = set()
    for record in records:
        key = label(record, "uuid") or digest(str(record))
        parent = parents[key] = label(record, "parentUuid", "logicalParentUuid")
        if tools := [*_claude_tools(record, key, calls, context)]:
            said[key] = tools
        elif message := _claude_message(record, key, context):
            said[key] = [message]
            if record.get("type") == "user" and parent:
                # After a rewind, the next prompt hangs from the same parent as the one undone.
                abandoned |= {prompts.get(parent, key)} - {key}
                prompts[parent] = key
    for key, parent in parents.items():
        if parent in abandoned:
            abandoned.add(key)
    context.skip(reasons.BRANCH, len(abandoned & said.keys()))
    return (message for key in said if key not in abandoned for message in said[key])


def _claude_tools(
    record: JsonObject, key: str, calls: dict[str | None, JsonObject], context: FileContext
) -> Iterator[Message]:
    """Add the record's calls to `calls`, and yield a message for each of its results."""
    blocks = [] if record.get("isSidechain") else as_dict(record.get("message")).get("content")
    for number, block in enumerate(dicts(blocks)):
        if block.get("type") == "tool_use" and (id_ := label(block, "id")):
            calls[id_] = block
        elif call := calls.pop(label(block, "tool_use_id"), None):
            name, output = as_text(call.get("name")), text_of(block.get("content"))
            failed, folder = block.get("is_error") is True, as_text(record.get("cwd"))
            # What a call that worked has printed may quote an exit code.
            text = tool_record(name, call.get("input"), output if failed else "", failed, folder)
            message = _claude_said(text, "tool", record, key, context)
            yield message._replace(id=f"{message.id}/{number}")


def _claude_message(record: JsonObject, key: str, context: FileContext) -> Message | None:
    speaker, body = record.get("type"), as_dict(record.get("message"))
    content, origin = body.get("content"), record.get("origin")
    if (queued := as_dict(record.get("attachment"))).get("type") == "queued_command":
        speaker, content, origin = "user", queued.get("prompt"), queued.get("origin")  # mid-turn
    raw = text_of(content)
    text = typed_to_claude(raw) if speaker == "user" else raw.strip()
    if speaker not in ("user", "assistant"):
        context.skip(reasons.UNKNOWN)
    elif record.get("isSidechain") or as_dict(origin).get("kind") not in (None, "human"):
        context.skip(reasons.TOOL)
    elif record.get("isMeta") or record.get("isCompactSummary"):
        context.skip(reasons.SYSTEM)
    elif record.get("isApiErrorMessage") or body.get("model") == "<synthetic>":
        context.skip(reasons.NOTICE)
    elif text:
        return _claude_said(text, as_text(speaker), record, key, context)
    elif not any(block.get("type") == "tool_use" for block in dicts(content)):
        context.skip(reasons.NOTICE if raw.strip() else why_empty(record, content))
    return None


def _claude_said(
    text: str, speaker: str, record: JsonObject, key: str, context: FileContext
) -> Message:
    session = f"claude-code-{label(record, 'sessionId')}"
    # A resumed session repeats earlier lines under their old UUIDs.
    id_ = f"claude-code/{key}" if len(key) == 36 else f"{session}/{key}"
    time, where = record.get("timestamp"), _where(record.get("cwd"), record.get("gitBranch"))
    return Message(text, id_, speaker, context.times.read(time), session, where)


# Codex logs a turn twice: as an event, which is what the screen showed, and as an item sent to the
# model, among injected context. The items are read only for a speaker who has no events.

_CODEX_KINDS = ("session_meta", "response_item", "event_msg")
_EVENT_SPEAKERS = dict.fromkeys(("user_message", "UserMessage"), "user")
_EVENT_SPEAKERS |= dict.fromkeys(("agent_message", "AgentMessage", "Plan"), "assistant")
_CODEX_INJECTED = re.compile(
    r"^<(\w+_\w+|skill)\b[^<>]*>.*?</\1>|^# AGENTS\.md instructions.*?(?:</INSTRUCTIONS>|\Z)"
    r"|^</?image\b[^<>]*>",
    re.S | re.M,
)
_TIMED_ID = re.compile(r"([0-7][0-9a-f]{7})-([0-9a-f]{4})-7")  # a UUID that starts with its time


def is_codex_context(message: Message) -> bool:
    """Whether Codex wrote this turn. Its logs from before September 2025 are OpenAI-style."""
    is_tagged = message.text.startswith(("<environment_context>", "<user_instructions>"))
    return is_tagged and not _CODEX_INJECTED.sub("", message.text).strip()


def _codex(records: Records, context: FileContext) -> Iterator[Message]:
    sessions: list[str] = []  # its own, and then those that a fork has copied its first turns from
    is_subagent, folder, branch, turn = False, "", None, ""
    said: list[tuple[bool, Message]] = []  # each with whether it is an event
    undone: list[tuple[int, int]] = []  # each rollback's place in `said`, and its number of turns
    tools = _CodexTools()

    def message(text: str, speaker: str, id_: str | None = None) -> Message:
        time, session = context.times.read(record.get("timestamp")), next(iter(sessions), None)
        if origin := _copied_from(sessions, turn):  # a copy has the time of the fork
            time, session = _made_at(turn), origin
        return Message(text, id_, speaker, time, session, _where(folder, branch))

    for record in records:
        payload, is_event = as_dict(record.get("payload")), record.get("type") == "event_msg"
        turn = label(payload, "turn_id") or turn
        if payload.get("type") == "item_completed":
            payload = as_dict(payload.get("item"))
        kind = as_text(payload.get("type"))
        speaker = _EVENT_SPEAKERS.get(kind) if is_event else label(payload, "role")
        text = text_of(first(payload, "message", "content", "text"))
        if speaker == "user":
            text = typed_to_codex(text if is_event else _CODEX_INJECTED.sub("", text))
        if record.get("type") in ("session_meta", "turn_context"):
            folder = as_text(payload.get("cwd")) or folder
        if record.get("type") == "session_meta" and (session := label(payload, "id")):
            if not sessions:
                is_subagent = "subagent" in as_dict(payload.get("source"))
                branch = as_dict(payload.get("git")).get("branch")
            sessions.append(session)
        elif kind == "thread_rolled_back" and type(payload.get("num_turns")) is int:
            undone.append((len(said), payload["num_turns"]))
        elif is_subagent:
            context.skip(reasons.TOOL)
        elif speaker in ("user", "assistant") and text.strip():
            said.append((is_event, message(text.strip(), speaker)))
        elif done := tools.finished(payload, folder):
            said.append((False, message(done[1], "tool", done[0])))
        elif "_call" not in kind:
            context.skip(reasons.REASONING if "reasoning" in kind else reasons.UNKNOWN)
    own, shown = None, _shown(said, undone, context)
    latest = {one.id: one for one in shown}  # a command that outlasts its call is logged twice
    for one in shown:
        own = own or digest(str(one.time), one.text)
        session = one.session or next(iter(sessions), own)
        if one.id is None or latest[one.id] is one:
            id_ = context.ids.unique(digest(session, str(one.speaker), one.id or one.text))
            yield one._replace(id=id_, session=f"codex-{session}")


class _CodexTools:
    """Pairs calls with their outputs. Newer logs also have an event for a command or an edit."""

    def __init__(self) -> None:
        self._calls: dict[str, JsonObject] = {}

    def finished(self, payload: JsonObject, folder: str) -> tuple[str, str] | None:
        """Return the id and the record of the call that this payload ends, if any."""
        kind, id_ = as_text(payload.get("type")), label(payload, "call_id", "id") or ""
        if kind.endswith("_call"):
            self._calls[id_] = payload
        elif kind in ("CommandExecution", "FileChange"):
            self._calls.pop(id_, None)
            output = text_of(first(payload, "aggregated_output", "stderr"))
            output = f"Exit code: {payload.get('exit_code') or 0}\n{output}"
            failed = payload.get("status") in ("failed", "declined")
            return id_, tool_record("apply_patch", payload, output, failed, folder)
        elif kind.endswith("_call_output") and (call := self._calls.pop(id_, None)):
            output = text_of(payload.get("output"))
            with suppress(ValueError, KeyError, TypeError):  # older logs wrap it in JSON
                old = json.loads(output)
                output = f"Exit code: {old['metadata']['exit_code']}\n{old['output']}"
            name, given = as_text(call.get("name")), first(call, "arguments", "input", "action")
            failed = output.startswith(f"{name} ") and " failed" in output[:60]
            return id_, tool_record(name, given, output, failed or None, folder)
        return None


def _copied_from(sessions: list[str], turn: str) -> str | None:
    """Return the earlier session in which this turn took place, if it is not the log's own."""
    if not (sessions[1:] and (at := _made_at(turn))):
        return None
    begun = [one for one in sessions if (start := _made_at(one)) and start <= at]
    return max(begun) if begun and sessions[0] not in begun else None


def _made_at(id_: str) -> datetime | None:
    found = _TIMED_ID.match(id_)
    return datetime.fromtimestamp(int(found[1] + found[2], 16) / 1000, UTC) if found else None


def _shown(
    said: list[tuple[bool, Message]], undone: list[tuple[int, int]], context: FileContext
) -> list[Message]:
    """One copy of each message, without the turns that were rolled back."""
    have_events = {message.speaker for is_event, message in said if is_event}
    shown = {
        at: m for at, (is_event, m) in enumerate(said) if is_event == (m.speaker in have_events)
    }
    count = len(shown)
    for end, turns in undone:
        prompts = [at for at, message in shown.items() if at < end and message.speaker == "user"]
        start = min(prompts[-turns:], default=end) if turns > 0 else end
        shown = {at: message for at, message in shown.items() if not start <= at < end}
    context.skip(reasons.BRANCH, count - len(shown))
    return [*shown.values()]


# Gemini CLI writes one JSON object, or JSON Lines of messages and of changes to them.

_PATH = re.compile(r'(?<![\w/<])(?:/|[A-Z]:\\\\)(?:[^"\\]|\\\\){1,300}')  # in JSON


def _gemini_cli(records: Records, context: FileContext) -> Iterator[Message]:
    session, is_subagent, folder, is_copy = None, False, "", False
    turns: dict[str, JsonObject] = {}  # a turn that changes is logged again under its id
    for record in records:
        session = session or f"gemini-cli-{label(record, 'sessionId')}"
        is_subagent |= record.get("kind") == "subagent"
        if hashed := label(record, "projectHash"):
            folder = _gemini_folder(hashed, context)
        if (undone := label(record, "$rewindTo")) in turns:
            keys = list(turns)
            for key in keys[keys.index(undone or "") :]:
                del turns[key]
                context.skip(reasons.BRANCH)
        listed = (as_dict(record.get("$set")) or record).get("messages")
        for turn in [record] if "type" in record else context.objects(listed):
            # A compaction logs its summary, this reply, and then the turns that it keeps, again.
            if text_of(turn.get("content")) == GEMINI_AFTER_SUMMARY and turns:
                is_copy = bool(turns.popitem())
            if is_copy:
                context.skip(reasons.SYSTEM)
            else:
                turns[label(turn, "id") or digest(str(turn))] = turn
        is_copy &= "type" in record
    for key, turn in turns.items():
        speaker = "user" if turn.get("type") == "user" else "assistant"
        text = text_of(turn.get("displayContent") or turn.get("content"))
        text = typed_to_gemini(text) if speaker == "user" else text.strip()
        calls = [call for call in dicts(turn.get("toolCalls")) if "result" in call]
        if turn.get("type") in ("info", "warning", "error"):
            context.skip(reasons.NOTICE)
        elif is_subagent or not (text or calls):
            context.skip(reasons.TOOL if is_subagent or turn.get("toolCalls") else reasons.EMPTY)
        else:
            time, where = context.times.read(turn.get("timestamp")), _where(folder)
            if text:
                yield Message(text, f"{session}/{key}", speaker, time, session, where)
            for call in calls:
                id_ = f"{session}/{label(call, 'id') or digest(key, str(call.get('args')))}"
                yield Message(_gemini_tool(call, folder), id_, "tool", time, session, where)


def _gemini_tool(call: JsonObject, folder: str) -> str:
    parts = (as_dict(part.get("functionResponse")) for part in dicts(call["result"]))
    output = "\n".join(text_of(first(as_dict(p.get("response")), "error", "output")) for p in parts)
    failed = call.get("status") in ("error", "cancelled")
    return tool_record(as_text(call.get("name")), call.get("args"), output, failed, folder)


def _gemini_folder(hashed: str, context: FileContext) -> str:
    """A log has only its folder's digest. Try the marker beside it, and the paths that it names."""
    named = [Path(path.replace("\\\\", "\\")) for path in _PATH.findall(context.file.head)]
    with suppress(OSError, ValueError):
        marker = Path(context.file.name).absolute().parent.parent / ".project_root"
        named.insert(0, Path(marker.read_text("utf-8").strip()))
    folders = (str(folder) for path in named for folder in (path, *path.parents))
    return next((one for one in folders if sha256(mended(one).encode()).hexdigest() == hashed), "")


READERS: dict[str, Callable[[Records, FileContext], Iterable[Message]]] = {
    "claude-code": _claude_code,
    "codex": _codex,
    "gemini-cli": _gemini_cli,
}
