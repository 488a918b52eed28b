"""What differs between the coding agents."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from memr3.text import agent_prompts

START = "SessionStart"  # also after a compaction, except in Gemini CLI


class Agent(NamedTuple):
    title: str
    log_format: str  # which also starts the names of its sessions
    typed: Callable[[str], str]
    prompt_event: str = "UserPromptSubmit"
    reply_event: str = "Stop"
    reply_field: str = "last_assistant_message"
    units_in_a_second: int = 1  # of its time-outs
    left_to_do: str = "Start a new session."


class Files(NamedTuple):
    hooks: Path
    servers: Path
    logs: Path


AGENTS = {
    "claude": Agent("Claude Code", "claude-code", agent_prompts.typed_to_claude),
    "codex": Agent(
        "Codex",
        "codex",
        agent_prompts.typed_to_codex,
        left_to_do="Start Codex, type /hooks, and trust memr3's hooks. Until then it skips them.",
    ),
    "gemini": Agent(
        "Gemini CLI",
        "gemini-cli",
        agent_prompts.typed_to_gemini,
        "BeforeAgent",
        "AfterAgent",
        "prompt_response",
        1000,
        "Start a new session, in a folder that Gemini CLI trusts.",
    ),
}


def files_of(name: str) -> Files:
    """Return where an agent keeps its settings and logs, by the variable that it reads itself."""

    def folder(variable: str, default: str) -> Path:
        return Path(os.environ.get(variable) or default).expanduser()

    if name == "claude":
        home, state = folder("CLAUDE_CONFIG_DIR", "~/.claude"), folder("CLAUDE_CONFIG_DIR", "~")
        return Files(home / "settings.json", state / ".claude.json", home / "projects")
    if name == "codex":
        home = folder("CODEX_HOME", "~/.codex")
        return Files(home / "hooks.json", home / "config.toml", home / "sessions")
    home = folder("GEMINI_CLI_HOME", "~") / ".gemini"
    return Files(home / "settings.json", home / "settings.json", home / "tmp")
