import json
from typing import Annotated

from typer import Argument, Option

from memr3.cli import options
from memr3.cli.stores import open_store, require_user
from memr3.cli.terminal import say
from memr3.cli.trace import count as counted


def command(
    ids: Annotated[list[str], Argument(help="Messages, by id.", metavar="ID")],
    db: options.Db = None,
    user: options.User = None,
    undo: Annotated[bool, Option("--undo", help="Let them fade again.")] = False,
    no_embeddings: options.NoEmbeddings = False,
    as_json: options.Json = False,
) -> None:
    """Keep messages from fading and from `memr3 prune`."""
    with open_store(db, no_embeddings) as memory:
        require_user(memory, user)
        count = memory.pin(ids, user=user, pinned=not undo)
    done = "unpinned" if undo else "pinned"
    say(json.dumps({done: count}) if as_json else f"{done.title()} {counted(count, 'message')}.")
