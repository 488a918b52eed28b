"""Opening the store that the options name."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memr3.errors import InputError

if TYPE_CHECKING:
    from memr3.memory.store import Memory

_MOST_LISTED = 10


def store_path(db: Path | None) -> Path:
    from platformdirs import user_data_path

    return db.expanduser() if db else user_data_path("memr3", appauthor=False) / "memory.db"


def open_store(
    db: Path | None, no_embeddings: bool, *, create: bool = False, **layers: Any
) -> "Memory":
    path = store_path(db)
    if not create and not path.exists():
        where = f" --db {shlex.quote(str(db))}" if db else ""
        raise InputError(f"no store at {path}. Create it with: memr3 import FILE{where}")
    from memr3.memory.store import Memory

    return Memory(path, embeddings=None if no_embeddings else "auto", **layers)


def require_user(memory: "Memory", user: str | None) -> None:
    from memr3.memory.users import user_name

    name, known = user_name(user), memory.users()
    if not known:
        raise InputError("the store is empty. Fill it with: memr3 import FILE")
    if name not in known:
        more = f" and {len(known) - _MOST_LISTED:,} more" if len(known) > _MOST_LISTED else ""
        raise InputError(
            f'the store has no user "{name}". '
            f"Pass --user with one of: {', '.join(known[:_MOST_LISTED])}{more}."
        )
