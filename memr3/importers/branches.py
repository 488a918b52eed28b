"""Finds the branch that was on screen, where edits and retries make a conversation a tree."""

from collections.abc import Callable


def visible_path(
    parents: dict[str, str | None], leaf: str | None, time_of: Callable[[str], float]
) -> list[str]:
    """The nodes from the root to `leaf`, or to the newest leaf when that is not in the tree."""
    if leaf not in parents:
        inner = set(parents.values())
        leaves = [node for node in parents if node not in inner] or list(parents)
        leaf = max(reversed(leaves), key=time_of, default=None)  # the last wins a tie
    path: dict[str, None] = {}
    while leaf is not None and leaf in parents and leaf not in path:  # a cycle ends the walk
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))
