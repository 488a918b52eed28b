"""A second hook for the real agents. It appends each event, with the agent's log at that moment."""

import json
import sys
from pathlib import Path

event = json.load(sys.stdin)
log = Path(event.get("transcript_path") or "")
entry = {"agent": sys.argv[1], "event": event, "log": log.read_text() if log.is_file() else ""}
with Path(sys.argv[2]).open("a") as file:
    print(json.dumps(entry), file=file)
print("{}")
