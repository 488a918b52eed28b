"""Adds memr3's hooks and MCP server to an agent's settings, or takes them out."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from typing import Any

from memr3.integrations.coding.agents import AGENTS, START, files_of
from memr3.integrations.coding.hook import SECONDS
from memr3.integrations.coding.settings_files import SettingsFile

# With -P, no module in the user's project can stand in for one that memr3 imports.
_MEMR3 = ["-P", "-m", "memr3"]
_HOOK = re.compile(r"\bmemr3(\.exe)?['\"]? hook (claude|codex|gemini)\b")
_TIMEOUT = SECONDS + 7  # the hook stops itself first


def set_up(name: str, flags: list[str] | None, *, dry_run: bool = False) -> list[str]:
    """Have the agent run memr3 with these flags, or with None not at all. Return the changes.

    No file is written unless all can be read.
    """
    paths, changes = files_of(name), []
    files = {path: SettingsFile(path) for path in (paths.hooks, paths.servers)}
    for path, change in (paths.hooks, _hooks), (paths.servers, _server):
        if lines := [*change(files[path], name, flags)]:
            changes += lines if f"{path}:" in changes else [f"{path}:", *lines]
    changed = [file for file in files.values() if file.is_changed]
    for file in changed:
        file.check()
    for file in () if dry_run else changed:
        file.save()
    return changes


def _hooks(file: SettingsFile, name: str, flags: list[str] | None) -> Iterator[str]:
    agent, hooks = AGENTS[name], _part(file, file.values, "hooks", dict)
    command = _command([sys.executable, *_MEMR3, "hook", name, *(flags or ())], name)
    for event in START, agent.prompt_event, agent.reply_event:
        groups = _part(file, hooks, event, list)
        lists = [g["hooks"] for g in groups if isinstance(g, dict) and type(g.get("hooks")) is list]
        found = [(among, one) for among in lists for one in among if _runs_the_hook(one)]
        ours = [(among, one) for among, one in found if " ".join(_MEMR3) in one["command"]]
        if len(ours) < len(found):
            yield f"! Your own {event} hook that runs memr3 stays as it is."
        if flags is not None and not found:
            timeout = _TIMEOUT * agent.units_in_a_second
            groups.append({"hooks": [{"type": "command", "command": command, "timeout": timeout}]})
            file.values.setdefault("hooks", hooks)[event] = groups
            yield f"+ hook {event}: {command}"
        for among, one in ours:
            if flags is None:
                among.remove(one)
                groups[:] = [g for g in groups if among or _hooks_of(g) is not among]
                if not groups:
                    del hooks[event]
                if not hooks:
                    del file.values["hooks"]
                yield f"- hook {event}: {one['command']}"
            elif one["command"] != command:
                one["command"] = command
                yield f"~ hook {event}: {command}"


def _server(file: SettingsFile, name: str, flags: list[str] | None) -> Iterator[str]:
    key = "mcp_servers" if name == "codex" else "mcpServers"
    servers = _part(file, file.values, key, dict)
    old = _part(file, servers, "memr3", dict)
    # The agent starts the server in the session's folder.
    arguments = [*_MEMR3, "mcp", "--project", "."]
    new = {"command": sys.executable, "args": [*arguments, *(flags or ())]}
    shown = shlex.join([sys.executable, *new["args"]])
    if old and _part(file, old, "args", list)[: len(arguments)] != arguments:
        if flags is not None:
            yield (
                "! Your own MCP server memr3 stays as it is. To keep it within each project, "
                f"make it: {shown}"
            )
    elif flags is None:
        if old:
            del servers["memr3"]
            if not servers:
                del file.values[key]
            yield "- MCP server memr3"
    elif not old:
        servers["memr3"] = new
        if key not in file.values:
            file.values[key] = servers
        yield f"+ MCP server memr3: {shown}"
    elif any(old.get(field) != value for field, value in new.items()):
        old.update(new)
        yield f"~ MCP server memr3: {shown}"


def _part(file: SettingsFile, holder: Any, key: str, kind: type) -> Any:
    """Return what is under a key, or else an empty one that is not in the file yet."""
    if not isinstance(part := holder.get(key, kind()), kind):
        raise file.unreadable(f'"{key}" is not {"a list" if kind is list else "an object"}')
    return part


def _hooks_of(group: Any) -> Any:
    return group.get("hooks") if isinstance(group, dict) else None


def _runs_the_hook(hook: Any) -> bool:
    return isinstance(hook, dict) and bool(_HOOK.search(str(hook.get("command"))))


def _command(words: list[str], name: str) -> str:
    """On Windows, Claude Code runs a hook in Git Bash, and the others in PowerShell."""
    if os.name != "nt" or name == "claude":
        return shlex.join(words)
    quoted = (w if re.fullmatch(r"[\w-]+", w) else "'" + w.replace("'", "''") + "'" for w in words)
    return f"& {' '.join(quoted)}"
