import json

from memr3.cli import options
from memr3.cli.stores import open_store, store_location
from memr3.cli.terminal import say


def command(
    db: options.Db = None,
    no_embeddings: options.NoEmbeddings = False,
    as_json: options.Json = False,
) -> None:
    """Finish every `forget --erase later`, of all users.

    It rewrites the store, so that forgotten text leaves its bytes. On PostgreSQL it vacuums.
    """
    with open_store(db, no_embeddings) as memory:
        memory.purge()
    done = "No forgotten text is left in the store."
    if isinstance(store_location(db), str):
        done = "Vacuumed. The server's log, backups and free space may still hold forgotten text."
    say(json.dumps({"purged": True}) if as_json else done)
