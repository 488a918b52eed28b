"""A whole process of a coding agent's hook."""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import synthetic
from timing import row

MESSAGES, RUNS = 20_000, 11  # all in one project, which is the slowest case
_SPEAKERS = "user", "tool", "tool", "tool", "assistant"


def timed(*arguments, given=""):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], input=given, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return time.perf_counter() - start, done.stdout


def events():
    with TemporaryDirectory() as name:
        folder = Path(name).resolve()
        with synthetic.opened(db := folder / "memory.db") as memory:
            memory.add(
                turn
                | {"speaker": _SPEAKERS[n % 5]}
                | {"metadata": {"project": str(folder / "0"), "branch": "main"}}
                for n, turn in enumerate(synthetic.messages(MESSAGES))
            )
        ours, theirs = {"SessionStart": [], "UserPromptSubmit": [], "Stop": []}, []
        for run, turn in enumerate(synthetic.messages(RUNS)):
            log, cwd = folder / f"{run}.jsonl", str(folder / "0")
            with log.open("w") as file:  # a session of 100 messages
                for n, one in enumerate(synthetic.messages(100, seed=run + 1)):
                    line = {"type": ("user", "assistant")[n % 2], "sessionId": run, "uuid": n}
                    line |= {"timestamp": one["time"], "message": {"content": one["text"]}}
                    print(json.dumps(line), file=file)
            event = {"session_id": str(run), "cwd": cwd, "transcript_path": str(log)}
            event |= {"prompt": " ".join(turn["text"].split()[:8]), "last_assistant_message": "OK"}
            for kind, taken in ours.items():
                given = json.dumps(event | {"hook_event_name": kind})
                seconds, said = timed("-m", "memr3", "hook", "claude", "--db", db, given=given)
                assert kind != "SessionStart" or "additionalContext" in said
                taken.append(seconds)
            theirs.append(timed("-c", "import langgraph.graph")[0])
    for kind, taken in ours.items():
        what = f"`memr3 hook`, {kind}, at {MESSAGES:,}"
        row(what, np.array(taken[1:]), "`import langgraph.graph`", np.array(theirs[1:]))
