import json
from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from memr3.cli import options
from memr3.cli.stores import open_store, require_session, require_user
from memr3.cli.terminal import say
from memr3.cli.trace import count as counted
from memr3.errors import InputError
from memr3.printable import one_line

_LARGE = 20  # messages


def command(
    context: typer.Context,
    ids: Annotated[
        list[str] | None, Argument(help="Messages, by id.", metavar="ID", show_default=False)
    ] = None,
    id_: Annotated[
        list[str] | None, Option("--id", metavar="ID", help="A message. May be repeated.")
    ] = None,
    db: options.Db = None,
    user: options.User = None,
    session: options.Session = None,
    since: options.Since = None,
    until: options.Until = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Count, and erase nothing.")] = False,
    no_embeddings: options.NoEmbeddings = False,
    as_json: options.Json = False,
) -> None:
    """Erase messages for good: by id, session, time or user.

    A message must meet every condition given. --user alone means all of that user. It asks before
    it erases a whole user, or more than 20 messages.
    """
    named = [*(ids or []), *(id_ or [])] or None
    whole_user = all(given is None for given in (named, session, since, until))
    source = context.get_parameter_source("user")
    # MEMR3_USER says whose memory is in use. It does not ask for all of it to go.
    if whole_user and not (source and source.name == "COMMANDLINE"):
        raise InputError("forget needs a target. Give ids, --session, --since, --until or --user.")
    with open_store(db, no_embeddings) as memory:
        require_user(memory, user)
        require_session(memory, user, session)
        forget = partial(
            memory.forget, ids=named, session=session, user=user, since=since, until=until
        )
        count, whose = forget(dry_run=True), f'of user "{user or "default"}"'
        if facts := len(memory.facts.history(user=user)) if whole_user else 0:
            whose = f"and {counted(facts, 'fact')} {whose}"
        if not dry_run:
            if not yes and (count > _LARGE or (whole_user and (count or facts))):
                confirm(f"{'all ' * whole_user}{counted(count, 'message')} {whose}")
            count = forget()
    if as_json:
        print(json.dumps({"forgotten": count, "dry_run": dry_run}))
    else:
        say(f"{'Would forget' if dry_run else 'Forgot'} {counted(count, 'message')} {whose}.")
    if not (count or facts):
        say("Nothing matches. To see what is stored, run: memr3 list", err=True)


def confirm(what: str) -> None:
    typer.echo(one_line(f"Erase {what}? This cannot be undone. [y/N]") + " ", nl=False, err=True)
    try:
        reply = input()
    except EOFError:
        typer.echo(err=True)
        reply = ""
    if reply.strip().lower() not in ("y", "yes"):
        raise InputError("nothing was erased. Answer y, or pass --yes.")
