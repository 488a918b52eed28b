"""A coding agent's tool call as one short record. It holds no file's contents."""

import json
import re
import shlex
from contextlib import suppress
from typing import Any

from memr3.importers.records import as_dict, as_list, as_text, first
from memr3.text.credentials import masked

_PATH_KEYS = "file_path", "absolute_path", "notebook_path", "path", "dir_path", "url"
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.M)
_HERE_DOCUMENT = re.compile(r"(<<-?\s*['\"\\]?([\w-]+)[^\n]*)\n.*?(?:^\s*\2$|\Z)", re.S | re.M)
# What the agents put around a command's output.
_EXIT = re.compile(r"^(?:Exit [cC]ode:?|Process exited with code) (-?\d+)$", re.M)
_FRAME = re.compile(
    r"^(?:(?:Chunk ID|Wall time|Original token count|Process Group PGID|Background PIDs|Signal"
    r"|Command|Directory): .*|Error: \(none\)|Output:)|</?(?:untrusted_context|tool_use_error)>"
    r"|\x1b\[[\d;]*m",
    re.M,
)
_COMPLAINT = re.compile(r"error|\berr\b|err_|exception|fail|fatal|panic|denied|not found", re.I)
_MOST_READ, _MOST_LINES, _MOST_FILES, _LONGEST = 50_000, 3, 10, 300


def tool_record(name: str, arguments: Any, output: str, failed: bool | None, folder: str) -> str:
    """Return "Ran `make`: failed with exit code 2." and the error, or "Edit a.py: succeeded.".

    `failed` is None if the log does not say.
    """
    with suppress(ValueError):
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    fields = as_dict(arguments)
    command = _command(first(fields, "command", "cmd"))
    patch = command or as_text(fields.get("input", arguments))
    paths = [*_PATCHED.findall(patch), *as_dict(fields.get("changes"))]
    if command and not paths:
        shown = _HERE_DOCUMENT.sub(r"\1 …", command[:_MOST_READ])
        return f"Ran `{_short(shown)}`: {_outcome_of_command(output, failed)}"
    paths += [path for key in _PATH_KEYS if (path := as_text(fields.get(key)))]
    inside = [p.removeprefix(f"{folder}/") if folder else p for p in paths[:_MOST_FILES]]
    action = _short(f"{'apply_patch' if command else name} {', '.join(inside)}")
    if not (failed or ((command or failed is None) and _exit_code(output))):
        return f"{action}: {_no_failure(output, failed)}"
    # After its first line, the error of an edit quotes the file.
    return "\n".join([f"{action}: failed.", *map(_short, _lines(output)[:1])])


def _command(given: Any) -> str:
    words = [word for word in as_list(given) if isinstance(word, str)]
    is_script = len(words) == 3 and words[1] in ("-c", "-lc")
    return words[2] if is_script else shlex.join(words) or as_text(given)


def _outcome_of_command(output: str, failed: bool | None) -> str:
    if not ((code := _exit_code(output)) or failed):
        return _no_failure(output, failed)
    lines = _lines(output)
    # A test runner or a traceback has much to say before it names the error.
    error = [*dict.fromkeys(filter(_COMPLAINT.search, lines))] or lines
    outcome = f"failed with exit code {code}." if code else "failed."
    return "\n".join([outcome, *map(_short, error[:_MOST_LINES])])


def _no_failure(output: str, failed: bool | None) -> str:
    """A call that was refused, or is still running, has no exit code."""
    return "returned." if failed is None and not _EXIT.search(output) else "succeeded."


def _exit_code(output: str) -> int:
    found = _EXIT.search(output)
    return int(found[1][:9]) if found else 0


def _lines(output: str) -> list[str]:
    text = _FRAME.sub("", _EXIT.sub("", masked(output[:_MOST_READ])))
    return [line for line in map(str.strip, text.splitlines()) if line]


def _short(text: str) -> str:
    """Mask first, since no pattern finds half a key."""
    line = " ".join(masked(text).split())
    return line if len(line) <= _LONGEST else f"{line[:_LONGEST]}…"
