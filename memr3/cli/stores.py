"""The flags that name a store and a user. Names that the store lacks are refused as typos."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from memr3.cli.options import NoEmbeddings
from memr3.cli.terminal import say
from memr3.core.arguments import user_name
from memr3.core.errors import InputError
from memr3.core.locations import store_location, without_passwords
from memr3.core.printable import some_of

if TYPE_CHECKING:
    from memr3.memory.storage.protocol import Storage
    from memr3.memory.store import Memory

_MOST_LISTED = 10

Db = Annotated[
    str | None,  # `Path` would turn a URL's two slashes into one
    Option(envvar="MEMR3_DB", metavar="FILE", help="The store. By default, in your data folder."),
]
Forgetting = Annotated[
    float | None,
    Option(envvar="MEMR3_FORGETTING", metavar="DAYS", help="Days until an unused message fades."),
]
Layers = Annotated[
    list[str] | None,
    Option(
        envvar="MEMR3_LAYER", help="Also search facts, links, summaries or profile. Repeatable."
    ),
]


@dataclass
class StoreFlags:
    db: Db = None
    no_embeddings: NoEmbeddings = False

    @property
    def location(self) -> str | Path:
        """A URL as it was given, or else a file's path."""
        return store_location(self.db)

    @property
    def name(self) -> str:
        """The location, fit to print."""
        return without_passwords(str(self.location))

    @property
    def is_missing(self) -> bool:
        """Whether opening this store would make a new file."""
        return isinstance(self.location, Path) and not self.location.exists()

    def command(self, *words: str, user: str | None) -> str:
        """Return a command to suggest, with the flags that make it reach this store and user."""
        flags = [] if user_name(user) == user_name(None) else ["--user", str(user)]
        flags += [] if self.db in (None, os.environ.get("MEMR3_DB")) else ["--db", self.name]
        return shlex.join(["memr3", *words, *flags])

    def open(self, *, create: bool = False, **layers: Any) -> "Memory":
        from memr3.memory.store import Memory

        embeddings = None if self.no_embeddings else "auto"
        return Memory(self._checked_location(create), embeddings=embeddings, **layers)

    def open_storage(self, *, create: bool = False) -> "closing[Storage]":
        """Open the engine alone, for work that needs no embedder."""
        from memr3.memory.storage import open_storage

        return closing(open_storage(self._checked_location(create)))

    def _checked_location(self, create: bool) -> str | Path:
        if self.is_missing and not create:
            flag = f" --db {shlex.quote(self.db)}" if self.db else ""
            raise InputError(f"no store at {self.name}. Create it with: memr3 import FILE{flag}")
        return self.location


@dataclass
class UserFlags(StoreFlags):
    user: Annotated[
        str | None, Option(envvar="MEMR3_USER", help='Whose memory. By default, "default".')
    ] = None

    @property
    def whose(self) -> str:
        return f'of user "{user_name(self.user)}"'

    @contextmanager
    def open_user(self, **filters: Any) -> Iterator["Memory"]:
        """Open a store that has this user, and the session and speaker that `filters` name."""
        with self.open() as memory:
            require_names(memory, self.user, **filters)
            yield memory


@dataclass
class SearchFlags(UserFlags):
    layer: Layers = None
    forgetting: Forgetting = None

    def open(self, **options: Any) -> "Memory":
        return super().open(layers=self.layer, forgetting=self.forgetting, **options)


def require_names(memory: "Memory", user: str | None, **given: Any) -> None:
    """Refuse a user, or a `session`, `speaker` or `me` in `given`, that the store lacks."""
    if not (users := memory.users()):
        raise InputError("the store is empty. Fill it with: memr3 import FILE")
    if (name := user_name(user)) not in users:
        raise InputError(f'the store has no user "{name}". {_choices("--user", name, users)}')
    if (session := given.get("session")) is not None:
        known = [each.name for each in memory.sessions(user=user) if each.name is not None]
        if session not in known:
            advice = _choices("--session", session, known)
            raise InputError(f'there is no session "{session}". {advice} See: memr3 list sessions')
    speaker, me = given.get("speaker"), given.get("me")
    known = [] if speaker is None and me is None else memory.speakers(user=user)
    if speaker is not None and speaker not in known:
        raise InputError(
            f'there is no speaker "{speaker}". {_choices("--speaker", speaker, known)}'
        )
    if me is not None and not any(me.casefold() in one.casefold() for one in known):
        raise InputError(f'there is no speaker "{me}". {_choices("--me", me, known)}')
    if "where" in given and not memory.messages(user=user, where=given["where"], limit=1):
        say("No message passes --where. To see the metadata: memr3 list messages --json", err=True)


def _choices(flag: str, given: str, known: Sequence[str]) -> str:
    """Return advice that lists the known names. Of many, those most like the given one lead."""
    from difflib import get_close_matches

    if not known:
        return f"The messages name none, so leave {flag} out."
    closest = get_close_matches(given, known) if len(known) > _MOST_LISTED else []
    return f"Pass {flag} with one of: {some_of([*dict.fromkeys([*closest, *known])])}."
