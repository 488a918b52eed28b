"""Finds the branch that was on screen, where edits and retries make a conversation a tree."""

from collections.abc import Callable

from memr3.importers import reasons
from memr3.importers.records import FileContext, JsonObject, as_dict, as_list, as_text, label
from memr3.times import instant


def visible_messages(
    conversation: JsonObject, time_key: str, context: FileContext
) -> list[tuple[str, JsonObject]]:
    """Each message on the current branch of a `mapping` of nodes, with its node's key."""
    nodes = {key: as_dict(node) for key, node in conversation["mapping"].items()}
    messages = {key: m for key, node in nodes.items() if (m := as_dict(node.get("message")))}
    parents = {key: label(node, "parent") for key, node in nodes.items()}
    if not any(parents.values()):
        for key, node in nodes.items():
            parents |= {c: key for c in map(as_text, as_list(node.get("children"))) if c in nodes}
    leaf = label(conversation, "current_node")
    path = visible_path(parents, leaf, lambda key: messages.get(key, {}).get(time_key), context)
    shown = [(key, messages[key]) for key in path if key in messages]
    context.skip(reasons.BRANCH, len(messages) - len(shown))
    return shown


def visible_path(
    parents: dict[str, str | None],
    leaf: str | None,
    time_of: Callable[[str], object],
    context: FileContext,
) -> list[str]:
    """The nodes from the root to `leaf`, or to the newest leaf when that is not in the tree."""
    if leaf not in parents:
        inner = set(parents.values())
        leaves = [node for node in parents if node not in inner] or list(parents)
        times = {node: context.times.read(time_of(node)) for node in reversed(leaves)}
        instants = {node: instant(time) if time else 0 for node, time in times.items()}
        leaf = max(instants, key=instants.__getitem__, default=None)  # the last wins a tie
    path: dict[str, None] = {}
    while leaf is not None and leaf in parents and leaf not in path:  # a cycle ends the walk
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))
