"""The commands for coding agents: install, hook and mask."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from memr3.cli.options import DryRun, Json, OneUser
from memr3.cli.stores import Db, StoreFlags, UserFlags, require_names
from memr3.cli.terminal import agrees, progress_bar, say, say_result, warn
from memr3.core.arguments import user_name
from memr3.core.errors import InputError
from memr3.core.locations import without_passwords
from memr3.core.printable import counted

_LOGS = {"claude": "*/*.jsonl", "codex": "**/*.jsonl", "gemini": "*/chats/*.json*"}

AgentName = Annotated[Literal["claude", "codex", "gemini"], Argument(help="The coding agent.")]


def install(
    agent: AgentName,
    store: UserFlags,
    remove: Annotated[bool, Option("--remove", help="Take it back. The store stays.")] = False,
    import_logs: Annotated[
        bool | None, Option("--import/--no-import", help="Import past logs. By default it asks.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Add memr3's hooks and MCP server to a coding agent."""
    from memr3.integrations.coding.agents import AGENTS, files_of
    from memr3.integrations.coding.install import set_up

    location = store.location
    if not remove and without_passwords(str(location)) != str(location):
        raise InputError(
            "the store's URL holds a password, which the agent's settings and each hook's command "
            "line would show. Leave it out, and keep it in ~/.pgpass."
        )
    flags = ["--db", str(location.absolute() if isinstance(location, Path) else location)]
    flags += [] if store.user is None else ["--user", user_name(store.user)]
    flags += ["--no-embeddings"] * store.no_embeddings
    if not (remove or dry_run):
        set_up(agent, flags, dry_run=True)  # so that bad settings leave no store behind
        with store.open_storage(create=True):  # a hook could not report a bad one
            pass
    changes = set_up(agent, None if remove else flags, dry_run=dry_run)
    title = AGENTS[agent].title
    for line in changes or [f"{title} {'has no memr3' if remove else 'is set up already'}."]:
        say(without_passwords(line), indent=2 if line[1] == " " else 0)
    if dry_run:
        say("Nothing was changed. Leave out --dry-run to do it.")
    if remove or dry_run:
        return
    logs = files_of(agent).logs
    found = sorted(logs.glob(_LOGS[agent]))
    question = f"Import {counted(len(found), 'past log')} from {logs}?"
    if found and (agrees(question) if import_logs is None and sys.stdin.isatty() else import_logs):
        _import(found, store)
    elif found:
        later = store.command("install", agent, "--import", user=store.user)
        say(f"To import {counted(len(found), 'past log')}: {later}")
    say(f"Left for you to do: {AGENTS[agent].left_to_do}")
    if not find_spec("mcp"):
        say(f"The MCP server also needs: {shlex.quote(sys.executable)} -m pip install mcp")


def _import(logs: list[Path], store: UserFlags) -> None:
    """Import each log alone, so that running sessions can write and a bad log stops no other."""
    reports, failures = [], []
    with store.open() as memory, progress_bar("Reading") as progress:
        for done, log in enumerate(logs, 1):
            try:
                reports.append(memory.import_file(log, user=store.user))
            except InputError as error:
                failures.append(error)
            progress(done, len(logs))
    added, known, secrets = (
        sum(getattr(report, count) for report in reports)
        for count in ("added", "duplicates", "secrets")
    )
    masks = f"{counted(secrets, 'secret')} masked"
    say(f"Added {counted(added, 'message')}; {known:,} already present; {masks}.")
    if failures:
        warn(f"Left out {counted(len(failures), 'log')}. The first: {failures[0]}")
    if added and not store.no_embeddings:
        say(f"For MCP to search them by meaning too: {store.command('index', user=None)}")


def hook(
    agent: AgentName,
    db: Db = None,
    user: Annotated[str | None, Option(envvar="MEMR3_USER", help="Whose memory.")] = None,
) -> None:
    """Handle a coding agent's event, as JSON on standard input."""
    raise AssertionError("`main` runs the hook before typer is loaded. This gives only its help.")


def mask(
    store: StoreFlags, user: OneUser = None, dry_run: DryRun = False, as_json: Json = False
) -> None:
    """Mask stored API tokens, private keys and passwords in URLs."""
    with store.open() as memory:
        if user is not None:
            require_names(memory, user)
        users = [user] if user else memory.users()
        count = sum(memory.mask_secrets(user=name, dry_run=dry_run) for name in users)
    words = f"{'Would mask' if dry_run else 'Masked'} {counted(count, 'secret')}."
    say_result(as_json, {"masked": count, "dry_run": dry_run}, words)
