"""What the hook keeps between a session's events. It is in files, as the store may be locked."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from memr3.core.messages import fingerprint

_KEPT_SECONDS = 30 * 24 * 3600


@dataclass
class Session:
    """It holds no text of any message."""

    name: str
    log: str = ""
    place: dict[str, str] = field(default_factory=dict)  # its project and branch
    has: list[str] = field(default_factory=list)  # digests of the texts in its context
    parents: list[str] = field(default_factory=list)  # the sessions that it was forked from
    compactions: int = 0


class Sessions:
    """One user's sessions. Each has its own file, so they need no lock."""

    def __init__(self, folder: Path, user: str) -> None:
        self._folder = folder / fingerprint(user)

    def load(self, name: str) -> Session:
        return _read(self._file(name, ".json")) or Session(name)

    def save(self, session: Session) -> None:
        self._write(self._file(session.name, ".json"), asdict(session))

    def deleted_at(self, user_key: Callable[[], int | None]) -> float:
        """Return when the user was last found to be deleted, or 0. It notes their key for that.

        The store keeps no trace of a deleted user, so their logs would bring it all back.
        """
        file, known, at = self._folder.with_suffix(".user"), None, 0.0
        with suppress(OSError, ValueError, TypeError):
            known, at = json.loads(file.read_text())
        if (key := user_key()) != known:
            at = at if known is None else time.time()
            self._write(file, [key, at])
        return at

    def set_behind(self, session: Session, is_behind: bool) -> None:
        """Note whether its log may hold something that the store lacks."""
        if is_behind:
            self._file(session.name, ".behind").touch()
        else:
            self._file(session.name, ".behind").unlink(missing_ok=True)

    @contextmanager
    def catching_up(self, session: Session) -> Iterator[int]:
        """Give the number of earlier attempts at its log during which the process was stopped."""
        file = self._file(session.name, ".stops")
        file.write_bytes(b"." * ((stops := file.stat().st_size if file.exists() else 0) + 1))
        try:
            yield stops
        finally:
            file.unlink(missing_ok=True)

    def behind(self) -> Iterator[Session]:
        found = (_read(file.with_suffix(".json")) for file in self._folder.glob("*.behind"))
        return filter(None, found)

    def drop_old(self) -> None:
        for file in self._folder.glob("*"):
            with suppress(OSError):  # another session was quicker
                if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    file.unlink()

    def _write(self, file: Path, value: object) -> None:
        for folder in self._folder.parent, self._folder:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        (draft := self._folder / f"draft.{os.getpid()}").write_text(json.dumps(value))
        draft.replace(file)

    def _file(self, name: str, suffix: str) -> Path:
        return self._folder / f"{fingerprint(name)}{suffix}"


def _read(file: Path) -> Session | None:
    with suppress(OSError, ValueError, TypeError):
        return Session(**json.loads(file.read_text()))
    return None
