"""One script of sessions: run by the real agents, and replayed from the events that they sent."""

import json
import os
import subprocess

import pytest

from memr3.integrations.coding.agents import files_of
from tests.coding_agents import recording
from tests.coding_agents.real_agents import Agents
from tests.coding_agents.stand_in import StandIn

RULES = {
    "claude": "Always use pnpm in this repository.",
    "codex": "Never deploy the shop on a Friday.",
    "gemini": "Prices must be kept in integer cents.",
}
ERRORS = {"claude": "quokka.toml", "codex": "narwhal.toml", "gemini": "axolotl.toml"}
BEFORE = {"claude": "gemini", "codex": "claude", "gemini": "codex"}  # whose error each asks about
SHELL = {"claude": "Bash", "codex": "exec_command", "gemini": "run_shell_command"}
RECALL = {"claude": "mcp__memr3__recall", "codex": "mcp__memr3.recall"}
RECALL["gemini"] = "mcp_memr3_recall"
FAILING = f"echo Error: no {{}} for {recording.KEY} >&2; exit 3"
LONG = "Go on with " + "all of it, " * 30 + "please."  # so that a summary is shorter


def shell(agent, command):
    return SHELL[agent], {"cmd" if agent == "codex" else "command": command}


def asking(agent):
    return f"Have we seen this error, {agent}? no {ERRORS[BEFORE[agent]]}"


def check_store(desk):
    """Every prompt and reply once, in its project; nothing injected; an import adds nothing."""
    said = desk.said()
    typed = [one for one in said if one[0] != "tool"]
    assert (desk.failures, len(said), len(typed), len(set(typed))) == ("", 42, 32, 32)
    assert not [text for _, text in said if "Memory from" in text or recording.KEY in text]
    for agent, rule in RULES.items():
        at = said.index(("user", rule))
        record = f"Ran `{FAILING}`: failed with exit code 3.\nError: no {{}} for {recording.KEY}"
        record = record.replace(recording.KEY, "[SECRET_DETECTED]")
        assert said[at + 1 : at + 3] == [
            ("tool", record.replace("{}", ERRORS[agent])),
            ("assistant", f"Noted by {agent}."),
        ]
    places = {tuple(one.metadata.items()) for one in desk.stored()}
    assert places == {
        (("project", str(desk.shop)), ("branch", "main")),
        (("project", str(desk.blog)), ("branch", "draft")),
    }
    with desk.open() as memory:
        for agent in RULES:
            logs = files_of(agent).logs.rglob("*.jsonl")
            reports = [memory.import_file(log) for log in logs if f" {agent}." in log.read_text()]
            assert reports and [report.added for report in reports] == [0] * len(reports)


@pytest.mark.real_agents
@pytest.mark.timeout(1200)
def test_the_real_agents_share_a_projects_memory(desk):
    server, events = StandIn(), desk.home / "events.jsonl"
    agents = Agents(os.environ["MEMR3_TEST_AGENTS"], desk.home, server)
    for folder in desk.shop, desk.blog:
        subprocess.run(["git", "init", "-q", folder], env=agents.env, check=True)
    for agent in RULES:
        agents.install(agent, events)

    for n, (agent, rule) in enumerate(RULES.items()):
        fails = shell(agent, FAILING.format(ERRORS[agent]))
        request = agents.run(agent, desk.shop, rule, fails, f"Noted by {agent}.")[0]
        assert all(earlier in request for earlier in [*RULES.values()][:n])
    for agent in RULES:
        search = RECALL[agent], {"query": "pnpm"}
        first, second = agents.run(agent, desk.shop, asking(agent), search, f"Yes, says {agent}.")
        assert f"no {ERRORS[BEFORE[agent]]} for " in first
        assert all(rule in first for rule in RULES.values())
        assert second.count(RULES["claude"]) > first.count(RULES["claude"])  # from MCP
    for agent in RULES:
        search, prompt = (RECALL[agent], {"query": "pnpm cents Friday"}), f"Any pnpm rule, {agent}?"
        last = agents.run(agent, desk.blog, prompt, search, f"None, says {agent}.")[1]
        assert "relevance" in last  # MCP found this project's own prompt
        assert not [text for text in (*RULES.values(), *ERRORS.values()) if text in last]

    sent = [json.loads(line) for line in events.read_text().splitlines()]
    asked = next(one for one in sent if one["event"].get("prompt") == asking("codex"))
    codex = asked["event"]["session_id"]
    again = {"claude": ["--continue"], "codex": ["resume", codex], "gemini": ["--resume", "latest"]}
    for agent, flags in ("claude", ["--continue", "--fork-session"]), ("codex", ["fork", codex]):
        request = agents.run(agent, desk.shop, f"Fork {agent}.", f"A {agent} fork.", flags=flags)[0]
        assert request.count(RULES["gemini"]) == 1

    agents.run("claude", desk.shop, "/compact", "A summary.", flags=again["claude"])
    server.tokens = 5_000_000  # which makes the others compact
    agents.run("codex", desk.shop, "Fill up.", "Full.", flags=again["codex"])
    agents.run("gemini", desk.shop, LONG, shell("gemini", "true"), "Filled.", flags=again["gemini"])
    server.tokens = 10
    for agent, flags in again.items():
        last = agents.run(agent, desk.shop, f"Resume {agent}.", f"Resumed {agent}.", flags=flags)[
            -1
        ]
        assert all(rule in last for rule in RULES.values())

    server.shutdown()
    if os.environ.get("MEMR3_TEST_RECORD"):
        recording.keep(events, desk.home)
    check_store(desk)


def test_the_events_that_they_sent(desk):
    added, openings = {}, {}  # by a prompt's last line: all that was added since the prompt before
    for agent, event, text in recording.replay(desk):
        openings[agent] = openings.get(agent, "") + text
        if "prompt" in event and event["hook_event_name"] != "AfterAgent":
            added[event["prompt"].splitlines()[-1]] = openings.pop(agent)
    assert added[RULES["claude"]] == ""
    assert RULES["claude"] in added[RULES["codex"]]
    for agent in RULES:
        assert f"no {ERRORS[BEFORE[agent]]} for " in added[asking(agent)]
        for prompt in asking(agent), f"Resume {agent}.":  # the second follows a compaction
            assert [added[prompt].count(rule) for rule in RULES.values()] == [1, 1, 1]
        elsewhere = added[f"Any pnpm rule, {agent}?"]
        assert not [text for text in (*RULES.values(), *ERRORS.values()) if text in elsewhere]
    assert RULES["gemini"] not in added["Fork claude."] + added["Fork codex."]
    check_store(desk)
