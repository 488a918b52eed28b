"""Two invented projects, and sessions that send Claude Code's events and write its log."""

import io
import json
import uuid
from datetime import UTC, datetime

from memr3 import Memory
from memr3.integrations.coding.hook import Hook, folder_of


def repository(path, branch="main"):
    (path / ".git").mkdir(parents=True)
    (path / ".git/HEAD").write_text(f"ref: refs/heads/{branch}\n")
    return path


class Desk:
    def __init__(self, home):
        self.home, self.db = home, home / "memory.db"
        self.shop, self.blog = repository(home / "shop"), repository(home / "blog", "draft")

    def send(self, agent, event):
        """Run the hook in this process, and return what it adds to the context."""
        (hook := Hook([agent, "--db", str(self.db)])).run(io.BytesIO(json.dumps(event).encode()))
        return hook.output.get("hookSpecificOutput", {}).get("additionalContext", "")

    def session(self, folder=None):
        return Session(self, folder or self.shop)

    def open(self):
        return Memory(self.db, embeddings=None)

    def stored(self, **filters):
        with self.open() as memory:
            return memory.messages(**filters)

    def said(self):
        return [(one.speaker, one.text) for one in self.stored()]

    @property
    def failures(self):
        log = folder_of(self.db) / "hook.log"
        return log.read_text() if log.exists() else ""


class Session:
    def __init__(self, desk, folder):
        self.desk, self.folder, self.id = desk, folder, str(uuid.uuid4())
        self.log, self.last = desk.home / f"logs/{self.id}.jsonl", None
        self.log.parent.mkdir(exist_ok=True)

    def event(self, name, **fields):
        common = {"session_id": self.id, "transcript_path": str(self.log), "cwd": str(self.folder)}
        return common | {"hook_event_name": name} | fields

    def send(self, name, **fields):
        return self.desk.send("claude", self.event(name, **fields))

    def start(self, source="startup"):
        return self.send("SessionStart", source=source)

    def prompt(self, text):
        added = self.send("UserPromptSubmit", prompt=text)
        self.write("user", text)
        return added

    def reply(self, text):
        self.write("assistant", [{"type": "text", "text": text}])
        self.send("Stop", last_assistant_message=text)

    def tool(self, name, output="", failed=False, **arguments):
        id_ = uuid.uuid4().hex
        self.write("assistant", [{"type": "tool_use", "id": id_, "name": name, "input": arguments}])
        result = {"type": "tool_result", "tool_use_id": id_, "content": output, "is_error": failed}
        self.write("user", [result])

    def turn(self, prompt, *steps):
        """Steps are replies, commands as (command, error or None), and edits as [path]."""
        added = self.prompt(prompt)
        for step in steps:
            if isinstance(step, str):
                self.reply(step)
            elif isinstance(step, list):
                self.tool("Edit", file_path=str(self.folder / step[0]), new_string="FILE BODY")
            else:
                output = f"Exit code 1\n{step[1]}" if step[1] else "FILE BODY"
                self.tool("Bash", output, bool(step[1]), command=step[0])
        return added

    def write(self, role, content):
        record = {"type": role, "sessionId": self.id, "cwd": str(self.folder)}
        record |= {"parentUuid": self.last, "timestamp": datetime.now(UTC).isoformat()}
        self.last = record["uuid"] = str(uuid.uuid4())
        with self.log.open("a") as file:
            print(json.dumps(record | {"message": {"role": role, "content": content}}), file=file)
