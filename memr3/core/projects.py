"""The project and branch of a folder, read from Git's own files. No program is run."""

import os
from contextlib import suppress
from pathlib import Path

from memr3.core.messages import mended


def project_of(folder: str) -> str:
    """Return the path of the folder's repository, or else of the folder itself.

    A worktree has the path of the repository that it was made from.
    """
    if not Path(folder).is_absolute() or "\0" in folder:  # as in a log from another system
        return mended(folder)
    root, git = _repository(folder)
    if git and (shared := _first_line(git / "commondir")):
        common = Path(os.path.realpath(git / shared))
        root = common.parent if common.name == ".git" else common
    return mended(str(root))


def branch_of(folder: str) -> str | None:
    """Return the branch that is checked out there now, if any."""
    git = _repository(folder)[1]
    head = _first_line(git / "HEAD") if git else ""
    return mended(head.partition("ref: refs/heads/")[2]) or None


def place(project: str | None, branch: str | None) -> dict[str, str]:
    """Return a message's metadata."""
    return {name: value for name, value in (("project", project), ("branch", branch)) if value}


def _repository(folder: str) -> tuple[Path, Path | None]:
    """Return the top of the checkout, and its Git folder."""
    start = Path(os.path.realpath(folder))
    for root in start, *start.parents:
        if os.path.isdir(git := root / ".git"):  # noqa: PTH112  it never raises
            return root, git
        if (link := _first_line(git)).startswith("gitdir: "):
            return root, root / link.removeprefix("gitdir: ")
    return start, None


def _first_line(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()).partition("\n")[0].strip()
    return ""
