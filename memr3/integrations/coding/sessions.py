"""What the hook keeps between a session's events. It is in files, as the store may be locked."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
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
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        draft = self._file(session.name, f".{os.getpid()}")
        draft.write_text(json.dumps(asdict(session)))
        draft.replace(self._file(session.name, ".json"))

    def set_behind(self, session: Session, is_behind: bool) -> None:
        """Note whether its log may hold something that the store lacks."""
        if is_behind:
            self._file(session.name, ".behind").touch()
        else:
            self._file(session.name, ".behind").unlink(missing_ok=True)

    def behind(self) -> Iterator[Session]:
        found = (_read(file.with_suffix(".json")) for file in self._folder.glob("*.behind"))
        return filter(None, found)

    def drop_old(self) -> None:
        for file in self._folder.glob("*"):
            with suppress(OSError):  # another session was quicker
                if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    file.unlink()

    def _file(self, name: str, suffix: str) -> Path:
        return self._folder / f"{fingerprint(name)}{suffix}"


def _read(file: Path) -> Session | None:
    with suppress(OSError, ValueError, TypeError):
        return Session(**json.loads(file.read_text()))
    return None
