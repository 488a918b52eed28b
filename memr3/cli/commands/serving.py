"""The commands that open a store to other programs: serve, keys and mcp."""

import logging
import secrets
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import memr3
from memr3.cli.options import ModelFlags, NoUpkeep
from memr3.cli.stores import Db, SearchFlags, StoreFlags, UserFlags
from memr3.cli.terminal import say, say_json
from memr3.core.arguments import user_name
from memr3.core.errors import InputError
from memr3.core.extras import require
from memr3.server.limits import REQUESTS_A_MINUTE


def serve(
    store: SearchFlags,
    model: ModelFlags,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8033,
    allow_host: Annotated[
        list[str] | None,
        Option(envvar="MEMR3_ALLOW_HOST", help="A name that clients use for it. May be repeated."),
    ] = None,
    rate: Annotated[
        int, Option(envvar="MEMR3_RATE", min=1, help="The most requests a minute for one key.")
    ] = REQUESTS_A_MINUTE,
    no_upkeep: NoUpkeep = False,
) -> None:
    """Serve memory over HTTP: a page, an API and MCP."""
    for module in "fastapi", "uvicorn", "prometheus_client", "linkify_it", "mcp.server.mcpserver":
        require(module, "server")
    from memr3.server import app, service

    # Before the MCP library sets up a log that wraps each line into a narrow column.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # it repeats the store's errors
    with app.listen(host, port) as listener, store.open(create=True) as memory:
        shared = service.Service(memory, store.user, upkeep=not no_upkeep, **vars(model))
        token = secrets.token_hex(24) if app.is_loopback(listener) else None
        application = app.build_app(shared, token, [host, *(allow_host or [])], rate)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        say(f"Serving {store.name}. Ctrl-C stops it.", err=True)
        if token:
            say("This link opens all of the store, until the server stops:", err=True)
        else:
            say("Clients need a key, from: memr3 keys add --user NAME", err=True)
        say(f"{url}?token={token}" if token else url)
        app.serve(application, listener)


def keys(
    action: Annotated[Literal["add", "list", "revoke"], Argument(help="What to do.")],
    key: Annotated[str | None, Argument(help="To revoke: a key's id, or the key.")] = None,
    db: Db = None,
    user: Annotated[str | None, Option(help="Whose memory the key opens.")] = None,
    admin: Annotated[bool, Option("--admin", help="The key opens every user's memory.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the list as JSON.")] = False,
) -> None:
    """Add, list or revoke keys for `memr3 serve`. A running server follows at once.

    \b
    memr3 keys add --user ana
    memr3 keys list
    memr3 keys revoke 1
    """
    from memr3.memory.keys import ApiKeys

    if action == "add" and (key is not None or admin == (user is not None)):
        raise InputError("write: memr3 keys add --user NAME, or for all users --admin.")
    if (key is None) == (action == "revoke"):
        raise InputError("write: memr3 keys list, or memr3 keys revoke ID.")
    name = None if user is None else user_name(user)
    with StoreFlags(db).open_storage(create=action == "add") as storage:
        if action == "add":
            say(ApiKeys(storage).add(name))
        elif key is not None:
            revoked = ApiKeys(storage).revoke(key)
            say(f"Revoked key {revoked.id}, of {_holder(revoked.user)}.")
        else:
            found = [k for k in ApiKeys(storage).all() if k.user == name or not (name or admin)]
            if as_json:
                say_json([{"id": k.id, "user": k.user, "created": k.created} for k in found], None)
                return
            for one in found:
                say(f"{one.id}: {_holder(one.user)}, made {one.created[:10]}")
            if not found:
                say("No keys. Add one with: memr3 keys add --user NAME", err=True)


def _holder(user: str | None) -> str:
    return "an admin" if user is None else f'user "{user}"'


def mcp(
    store: UserFlags,
    model: ModelFlags,
    project: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help="A folder. Only its project is reached."),
    ] = None,
) -> None:
    """Serve one user's memory to an MCP client, over stdio."""
    require("mcp.server.mcpserver", "mcp")  # which mcp 1.x lacks
    from memr3.integrations.coding.project_operations import ProjectOperations
    from memr3.integrations.mcp_server import MemoryServer
    from memr3.operations import Operations

    user = user_name(store.user)
    with store.open(create=True) as memory:
        controller = memr3.MemR3(memory, **vars(model))
        operations = Operations(memory, user, lambda: controller)
        if project:
            operations = ProjectOperations(memory, user, lambda: controller, str(project.resolve()))
        MemoryServer(lambda: operations).run("stdio")
