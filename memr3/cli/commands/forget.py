import json
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from memr3.cli import options
from memr3.cli.filters import FLAGS, is_narrowed, read_filters
from memr3.cli.stores import open_store, require_filters
from memr3.cli.terminal import say
from memr3.cli.trace import count as counted
from memr3.errors import InputError
from memr3.printable import one_line

_LARGE = 20  # messages


class Erase(StrEnum):
    NOW = "now"
    LATER = "later"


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
    speaker: options.Speaker = None,
    where: options.Where = None,
    since: options.Since = None,
    until: options.Until = None,
    erase: Annotated[
        Erase, Option(help="When to rewrite the file: now, or later, with memr3 purge.")
    ] = Erase.NOW,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Count, and erase nothing.")] = False,
    no_embeddings: options.NoEmbeddings = False,
    as_json: options.Json = False,
) -> None:
    """Erase messages for good: by id, filter or user.

    A message must meet every condition given. --user alone means all of that user. It asks before
    it erases a whole user, or more than 20 messages.
    """
    named = [*(ids or []), *(id_ or [])] or None
    filters = read_filters(session, speaker, where, since, until)
    whole_user = named is None and not is_narrowed(filters)
    source = context.get_parameter_source("user")
    # MEMR3_USER says whose memory is in use. It does not ask for all of it to go.
    if whole_user and not (source and source.name == "COMMANDLINE"):
        raise InputError(f"forget needs a target. Give ids, --user, {FLAGS}.")
    with open_store(db, no_embeddings) as memory:
        require_filters(memory, user, filters)
        forget = partial(memory.forget, ids=named, user=user, **filters)
        count, whose = forget(dry_run=True), f'of user "{user or "default"}"'
        if facts := len(memory.facts.history(user=user)) if whole_user else 0:
            whose = f"and {counted(facts, 'fact')} {whose}"
        if not dry_run:
            if not yes and (count > _LARGE or (whole_user and (count or facts))):
                confirm(f"{'all ' * whole_user}{counted(count, 'message')} {whose}")
            count = forget(erase=erase.value)
    if as_json:
        print(json.dumps({"forgotten": count, "dry_run": dry_run}))
    else:
        say(f"{'Would forget' if dry_run else 'Forgot'} {counted(count, 'message')} {whose}.")
    if not (count or facts):
        say("Nothing matches. To see what is stored, run: memr3 list", err=True)
    elif erase is Erase.LATER and not dry_run:
        say("The text stays in the file's bytes until you run: memr3 purge", err=True)


def confirm(what: str) -> None:
    typer.echo(one_line(f"Erase {what}? This cannot be undone. [y/N]") + " ", nl=False, err=True)
    try:
        reply = input()
    except EOFError:
        typer.echo(err=True)
        reply = ""
    if reply.strip().lower() not in ("y", "yes"):
        raise InputError("nothing was erased. Answer y, or pass --yes.")
