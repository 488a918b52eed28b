"""The events that the real agents sent, kept with no path of the machine, and their replay."""

import json
import re
import sys
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

ROOT = Path(__file__).parents[2]
EVENTS = ROOT / "tests/fixtures/agent-events.jsonl"
KEY = "sk-ant-" + "made-up-" * 4  # kept out of the recording, or scanners would report it
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
_LONGEST = 400  # characters. Longer texts are the agents' own prompts, or what the hook added.


def keep(recorded, home):
    """Each line has an event, and the lines that its log has gained since the last event."""
    names = {str(home): "$HOME", re.sub(r"[^a-zA-Z0-9]", "-", str(home)): "-home"}
    names |= {_hash(home / name): f"$HASH_{name}" for name in ("shop", "blog")}
    names |= {sys.executable: "python", str(ROOT): "$CHECKOUT", KEY: "$KEY"}
    text, logs = recorded.read_text(), {}
    for old, new in names.items():
        text = text.replace(old, new)
    with EVENTS.open("w") as file:
        for entry in map(json.loads, text.splitlines()):
            path, lines = entry["event"].get("transcript_path"), entry["log"].split("\n")[:-1]
            old, logs[path] = logs.get(path, []), lines
            if lines[: len(old)] != old:  # as when Gemini CLI resumes
                old, entry["is_log_new"] = [], True
            new = [_trimmed(json.loads(line)) for line in lines[len(old) :]]
            print(json.dumps(entry | {"log": [*filter(None, new)]}), file=file)


def replay(desk):
    """Yield each agent and event, with what the hook adds for it."""
    text = EVENTS.read_text().replace("$HOME", str(desk.home)).replace("$KEY", KEY)
    for folder in desk.shop, desk.blog:
        text = text.replace(f"$HASH_{folder.name}", _hash(folder))
    for entry in map(json.loads, text.splitlines()):
        if entry["log"]:
            (log := Path(entry["event"]["transcript_path"])).parent.mkdir(0o700, True, True)
            with log.open("w" if entry.get("is_log_new") else "a") as file:
                now = datetime.now(UTC).isoformat()  # the hook and the agent share a clock
                file.writelines(f"{_TIME.sub(now, json.dumps(line))}\n" for line in entry["log"])
        yield entry["agent"], entry["event"], desk.send(entry["agent"], entry["event"])


def _trimmed(record):
    """Leave out copies of the model's requests, and what describes the machine or the agent."""
    if record.get("type", "").startswith("api-request") or record.get("type") == "world_state":
        return None
    if (kind := record.get("attachment", {}).get("type")) and not kind.startswith("hook_add"):
        record = {key: record[key] for key in ("type", "uuid", "parentUuid", "sessionId")}
        record["attachment"] = {"type": kind}
    return _shortened(record)


def _shortened(value):
    if isinstance(value, dict):
        return {key: _shortened(part) for key, part in value.items()}
    if isinstance(value, list):
        return [*map(_shortened, value)]
    if not isinstance(value, str) or len(value) <= _LONGEST or "Memory from memr3" in value:
        return value
    return f"{value[:50]}…{value[-50:]}"


def _hash(folder):
    return sha256(str(folder).encode()).hexdigest()
