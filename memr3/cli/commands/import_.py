from pathlib import Path
from typing import Annotated

from typer import Argument

from memr3.cli import options
from memr3.cli.stores import open_store
from memr3.cli.terminal import progress_bar, say


def command(
    file: Annotated[Path, Argument(help="A chat export.")],
    db: options.Db = None,
    user: options.User = None,
    no_embeddings: options.NoEmbeddings = False,
    as_json: options.Json = False,
) -> None:
    """Store the messages of a chat export."""
    with open_store(db, no_embeddings, create=True) as memory:
        with progress_bar("Reading") as progress:
            report = memory.import_file(file, user=user, progress=progress)
        if as_json:
            print(report.model_dump_json(exclude={"ids"}))
        else:
            say(f"Added {report.added:,}; {report.duplicates:,} already present.")
        with progress_bar("Embedding") as progress:
            memory.index(progress=progress)
