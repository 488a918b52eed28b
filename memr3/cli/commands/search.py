from datetime import datetime
from typing import Annotated

from typer import Argument, Option

from memr3.cli import options
from memr3.cli.listing import show_messages
from memr3.cli.stores import open_store, require_session, require_user
from memr3.cli.terminal import say
from memr3.errors import InputError


def command(
    query: Annotated[str, Argument(help="Words or a question.")],
    db: options.Db = None,
    user: options.User = None,
    session: options.Session = None,
    since: options.Since = None,
    until: options.Until = None,
    now: options.Now = None,
    k: Annotated[int, Option("--k", "-k", help="How many to show.")] = 10,
    layer: options.Layers = None,
    forgetting: options.Forgetting = None,
    no_embeddings: options.NoEmbeddings = False,
    as_json: options.Json = False,
) -> None:
    """Show the best messages of one search."""
    if not query.strip():
        raise InputError('the query is empty. Give some words, as in: memr3 search "Porto"')
    with open_store(db, no_embeddings, layers=layer, forgetting=forgetting) as memory:
        require_user(memory, user)
        require_session(memory, user, session)
        asked_at = now or datetime.now().astimezone()
        hits = memory.search(
            query, k=k, user=user, session=session, since=since, until=until, now=asked_at
        )
    show_messages(hits, as_json)
    if not (hits or as_json):
        say("Nothing matches.", err=True)
