"""The storage protocol and its engines."""

import os
import re

from memr3.errors import InputError
from memr3.memory.arguments import as_path
from memr3.memory.storage.protocol import Storage

# One slash is enough, since `Path` folds the two. A single letter is a Windows drive.
_URL = re.compile(r"\s*([A-Za-z][A-Za-z0-9+.-]+):[/\\]")


def open_storage(location: str | os.PathLike[str] | None) -> Storage:
    """Return the engine for a path, or one in RAM for None."""
    from memr3.memory.storage.sqlite.engine import SqliteStorage

    if location is None or location == ":memory:":
        return SqliteStorage(None)
    path = as_path(location)
    if url := _URL.match(str(location)):  # the rest of it may hold a password
        raise InputError(
            f"the store's path is a {url[1]}:// URL. Give the path of a file, such as memory.db."
        )
    return SqliteStorage(path)
