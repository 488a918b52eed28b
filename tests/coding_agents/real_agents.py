"""Runs the real Claude Code, Codex and Gemini CLI in a home of their own, with made-up keys."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from memr3.integrations.coding.agents import AGENTS, START

_RECORDER = Path(__file__).with_name("recorder.py")
_SETTINGS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
_CODEX = """\
model = "stand-in"
model_provider = "stand-in"
check_for_update_on_startup = false

[model_providers.stand-in]
name = "stand-in"
base_url = "{url}/v1"
env_key = "STAND_IN_KEY"

[analytics]
enabled = false

[feedback]
enabled = false

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
api_key_model_discovery = false
"""
_GEMINI = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
    "model": {"name": "gemini-2.5-flash"},
    "tools": {"useRipgrep": False},
}
_COMMANDS = {
    "claude": ["--allowedTools", "Bash,Write,Read,mcp__memr3", "--permission-mode=default", "-p"],
    # No one is there to trust the hooks, or to approve the script's commands.
    "codex": [
        *("exec", "--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access"),
        *("--config", "mcp_servers.memr3.required=true"),  # or it would not wait for the server
    ],
    "gemini": ["--yolo"],
}


class Agents:
    def __init__(self, programs, home, server):
        self.programs, self.home, self.server = Path(programs), home, server
        for folder in ".claude", ".codex", ".gemini", "tmp":
            (home / folder).mkdir(parents=True)
        (home / ".codex/config.toml").write_text(_CODEX.format(url=server.url))
        (home / ".gemini/settings.json").write_text(json.dumps(_GEMINI, indent=2))
        self.env = {
            "HOME": str(home),
            "PYTHONPATH": str(Path(__file__).parents[2]),  # this checkout, whichever is installed
            "TMPDIR": str(home / "tmp"),
            "PATH": os.pathsep.join([str(Path(shutil.which("node")).parent), os.defpath]),
            "NO_PROXY": "127.0.0.1",
            **dict.fromkeys(["HTTPS_PROXY", "HTTP_PROXY"], server.url),
            **dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], server.url),
            **dict.fromkeys(["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "STAND_IN_KEY"], "made-up"),
            **dict.fromkeys(["DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "HF_HUB_OFFLINE"], "1"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def install(self, agent, events):
        """Run `memr3 install`, over settings that have the recorder as a hook of the user's."""
        settings, its = self.home / _SETTINGS[agent], AGENTS[agent]
        values = json.loads(settings.read_text()) if settings.exists() else {}
        command = shlex.join([sys.executable, str(_RECORDER), agent, str(events)])
        group = {"hooks": [{"type": "command", "command": command}]}
        hooks = {name: [group] for name in (START, its.prompt_event, its.reply_event)}
        settings.write_text(json.dumps(values | {"hooks": hooks}, indent=2))
        words = [sys.executable, "-m", "memr3", "install", agent, "--db", self.home / "memory.db"]
        words += ["--no-embeddings"]  # so that nothing is downloaded
        subprocess.run(words, env=self.env, cwd=self.home, stdin=subprocess.DEVNULL, check=True)

    def run(self, agent, folder, prompt, *steps, flags=()):
        """Return the requests that the model got, as it takes these steps."""
        self.server.steps, self.server.requests = list(steps), []
        words = [self.programs / agent, *_COMMANDS[agent], *flags]
        words += ["-p", prompt] if agent == "gemini" else [prompt]
        options = {"cwd": folder, "env": self.env, "stdin": subprocess.DEVNULL, "timeout": 120}
        done = subprocess.run(words, capture_output=True, text=True, **options)
        assert (done.returncode, self.server.steps) == (0, []), done.stdout + done.stderr
        return self.server.requests
