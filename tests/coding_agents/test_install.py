"""`memr3 install`, over settings as people keep them."""

import json
import shlex
import subprocess
import tomllib

import pytest

from memr3.cli import main
from memr3.integrations.coding.agents import files_of

THEIRS = {"hooks": [{"type": "command", "command": "say done"}]}
SETTINGS = {
    "claude": {
        ".claude/settings.json": json.dumps({"hooks": {"Stop": [THEIRS]}, "é": 1.50}, indent=4),
        ".claude.json": '\ufeff{\r\n\t"mcpServers": {\r\n\t\t"a": {"command": "a"}\r\n\t}\r\n}\r\n',
    },
    "codex": {
        ".codex/hooks.json": "{}\n",
        ".codex/config.toml": '# mine\nmodel = "m"  # fast\n\n[mcp_servers.a]\ncommand = "a"\n',
    },
    "gemini": {".gemini/settings.json": '{\n  // mine\n  "ui": {"url": "http://a"} /* b */\n}\n'},
}


def write(desk, files):
    for name, text in files.items():
        (desk.home / name).parent.mkdir(exist_ok=True)
        (desk.home / name).write_bytes(text.encode())


def read(desk, files):
    return {name: (desk.home / name).read_bytes().decode() for name in files}


@pytest.mark.parametrize("agent", SETTINGS)
def test_it_keeps_all_else_runs_twice_and_is_taken_back(desk, run, agent):
    write(desk, before := SETTINGS[agent])
    assert "+ MCP server" in run("install", agent, "--dry-run")[1]
    assert (read(desk, before), desk.db.exists()) == (before, False)
    status, said, _ = run("install", agent)
    assert (status, said.count("+ hook"), "Left for you to do" in said) == (0, 3, True)
    after = read(desk, before)
    for name, text in before.items():
        rest = iter(after[name])
        assert all(character in rest for character in text) and "memr3" in after[name]
    assert "is set up already" in run("install", agent)[1]
    assert read(desk, before) == after
    assert run("install", agent, "--user", "ana")[1].count("~ ") == 4
    assert run("install", agent, "--remove")[1].count("  - ") == 4
    assert {k: v.rstrip() for k, v in read(desk, before).items()} == {
        k: v.rstrip() for k, v in before.items()
    }
    assert "has no memr3" in run("install", agent, "--remove")[1]


def test_the_commands_that_it_writes_work_from_any_folder(desk, run):
    desk.db = desk.home / "my $store's.db"
    run("install", "codex", "--user", "ana b")
    files = files_of("codex")
    [hook] = json.loads(files.hooks.read_text())["hooks"]["UserPromptSubmit"][0]["hooks"]
    (desk.shop / "json.py").write_text("raise SystemExit(2)")
    event = json.dumps(desk.session().event("UserPromptSubmit", prompt="Hello"))
    subprocess.run(hook["command"], shell=True, input=event.encode(), cwd=desk.shop, check=True)
    assert [one.text for one in desk.stored(user="ana b")] == ["Hello"]
    server = tomllib.loads(files.servers.read_text())["mcp_servers"]["memr3"]
    assert server["args"][3:] == ["mcp", "--project", ".", *shlex.split(hook["command"])[6:]]


def test_geminis_time_outs_are_in_milliseconds(desk, run):
    run("install", "gemini")
    hooks = json.loads(files_of("gemini").hooks.read_text())["hooks"]
    assert {name: its[0]["hooks"][0]["timeout"] for name, its in hooks.items()} == dict.fromkeys(
        ["SessionStart", "BeforeAgent", "AfterAgent"], 15_000
    )


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("claude", ".claude.json", '{"a": '),
        ("claude", ".claude/settings.json", '{"hooks": []}'),
        ("codex", ".codex/config.toml", "model = "),
        ("gemini", ".gemini/settings.json", "[]"),
    ],
)
def test_settings_that_cannot_be_read_are_left_alone(desk, run, agent, name, text):
    write(desk, before := SETTINGS[agent] | {name: text})
    status, _, error = run("install", agent)
    assert status and f"{name} cannot be read" in error
    assert (read(desk, before), desk.db.exists()) == (before, False)


def test_a_linked_file_stays_linked_and_the_users_own_server_stays(desk, run):
    write(desk, {"dotfiles/state.json": '{"mcpServers": {"memr3": {"args": ["mcp"]}}}'})
    (desk.home / ".claude.json").symlink_to(desk.home / "dotfiles/state.json")
    write(desk, {"dotfiles/settings.json": "{}", ".claude/x": ""})
    (link := desk.home / ".claude/settings.json").symlink_to(desk.home / "dotfiles/settings.json")
    assert "Your own MCP server memr3 stays" in run("install", "claude")[1]
    assert link.is_symlink() and "hook claude" in link.read_text()
    run("install", "claude", "--remove")
    assert '"args": ["mcp"]' in (desk.home / ".claude.json").read_text()


def test_a_hook_that_the_user_wrote_around_memr3_stays(desk, run):
    own = {"hooks": [{"type": "command", "command": "memr3 hook claude; say done"}]}
    write(desk, before := {".claude/settings.json": json.dumps({"hooks": {"Stop": [own]}})})
    said = run("install", "claude")[1]
    assert "Your own Stop hook" in said and "hook Stop" not in said
    run("install", "claude", "--remove")
    assert read(desk, before) == before


def test_it_offers_past_logs_and_a_bad_one_stops_no_other(desk, run, monkeypatch):
    session = desk.session()
    (logs := files_of("claude").logs / "shop").mkdir(parents=True)
    session.log = logs / "a.jsonl"
    session.write("user", "Log in with ghp_" + "a1B2" * 9)
    (logs / "0.jsonl").write_text("{")
    assert "To import 2 past logs: memr3 install claude --import" in run("install", "claude")[1]
    assert desk.said() == []
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("memr3.cli.commands.coding.agrees", lambda question: "2 past" in question)
    _, said, warned = run("install", "claude")
    assert "Added 1 message; 0 already present; 1 secret masked." in said
    assert "Left out 1 log" in warned


def test_a_password_is_not_written_into_settings(desk, capsys):
    with pytest.raises(SystemExit) as end:
        main(["install", "claude", "--db", "postgresql://ana:hunter2@/m?host=/nowhere"])
    said = "".join(capsys.readouterr())
    assert end.value.code and ".pgpass" in said and "hunter2" not in said
    assert not files_of("claude").hooks.exists()
