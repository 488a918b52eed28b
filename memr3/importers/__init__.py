"""Reads chat exports as they are. docs/formats.md describes each format."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from memr3.core.errors import InputError
from memr3.core.messages import Message
from memr3.importers import json_reader
from memr3.importers.dates import on_clock
from memr3.importers.file_reader import KnownOrder, read_files
from memr3.importers.input_files import InputFile, files_at
from memr3.importers.options import FileLog, ImportLog, ImportOptions
from memr3.importers.text_file import TextFile

__all__ = ["ImportLog", "ImportOptions", "read_log", "read_messages"]

_SURROGATE = re.compile("[\ud800-\udfff]")
# Exports ship these beside their chats, so no warning says that they were left out.
_COMPANIONS = {"user.json", "users.json", "chat.html", "message_feedback.json", "projects.json"}
_COMPANIONS |= {"shared_conversations.json", "model_comparisons.json", "integration_logs.json"}
_COMPANIONS |= {"channels.json", "groups.json", "dms.json", "mpims.json", "org_users.json"}
_COMPANIONS |= {"channel.json", "sessions-index.json", "prod-mc-auth-mgmt-api.json"}
_COMPANIONS |= {"prod-mc-billing.json"}


def read_messages(
    path: Path | InputFile,
    options: ImportOptions,
    log: ImportLog,
    known_order: KnownOrder = lambda *_: None,
) -> Iterator[Message]:
    """Stream the messages of a file, archive or folder. An InputError may come midway."""
    zone, found, users_known = options.zone(), False, False
    with ExitStack() as stack:
        sources = [path] if isinstance(path, InputFile) else files_at(path, log, stack)
        for message in read_files(sources, options, log, known_order):
            found = True
            if message.user is not None and not users_known:
                users = (m.user for m in read_files(sources, options, ImportLog(), known_order))
                log.names_many_users = any(user not in (None, message.user) for user in users)
                users_known = True
            yield _storable(on_clock(message, zone))
    if not found and not log.records:
        raise _no_messages(path, log)
    log.records[:] = map(_without_surrogates, log.records)
    if names := [name for name, _ in log.left_out if name not in _COMPANIONS]:
        log.warn(f"Left out {_listed(names)}.")


def read_log(source: InputFile) -> tuple[list[Message], FileLog]:
    """Read a coding agent's log, which may have no message yet."""
    log = ImportLog()
    messages = json_reader.read_log(TextFile(source, ImportOptions(encoding="utf-8"), log))
    return [*map(_storable, messages)], log.file


def _storable(message: Message) -> Message:
    text, name, speaker, time, session, metadata, user = message
    try:
        f"{text}{name}{speaker}{session}{user}".encode()
        for key, value in metadata.items() if metadata else ():
            value = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            f"{key}{value}".encode()
    except UnicodeEncodeError:
        return Message(*_without_surrogates(message._replace(time=None)))._replace(time=time)
    return message


def _without_surrogates(value: Any) -> Any:
    """Return JSON with U+FFFD for each half of a surrogate pair, which UTF-8 cannot hold."""
    return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))


def _listed(names: list[str]) -> str:
    files = f"{len(names):,} files" if names[1:] else "1 file"
    more = f" and {len(names) - 5:,} more" if names[5:] else ""
    return f"{files} with no chat: {', '.join(names[:5])}{more}"


def _no_messages(path: Path | InputFile, log: ImportLog) -> InputError:
    if len(log.left_out) == 1 and not log.formats:
        return log.left_out[0][1]
    found = [f"{count:,} skipped as {reason}" for reason, count in log.skipped.most_common()]
    if log.left_out:
        found.append(_listed([name for name, _ in log.left_out]))
    detail = f" ({'; '.join(found)})" if found else ""
    return InputError(f"{path} has no messages{detail}. Check that it is the right export.")
