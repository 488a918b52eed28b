"""All that a Slack message shows: its text, blocks, attachments and forwards, in Slack's markup."""

import re
from typing import Any

from memr3.importers.records import JsonObject, as_text, dicts, label
from memr3.importers.turns import joined

_INLINE = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")
_MARKUP = {"user": "<@{}>", "channel": "<#{}>", "broadcast": "<!{}>", "emoji": ":{}:"}
_MARKUP["usergroup"] = "<@{}>"
_CHILDREN = (
    *("title", "subtitle", "text", "body", "description", "fallback"),
    *("fields", "elements", "rows", "message", "blocks"),
)
_WORD = re.compile(r":[\w+-]+:|([^\W_]+)")  # but not an emoji, which has several names


def shown_text(message: JsonObject) -> str:
    return joined(*_text_and_blocks(message), *map(_attachment, dicts(message.get("attachments"))))


def _text_and_blocks(holder: JsonObject) -> list[str]:
    """The text, and the blocks that say more than it. A person's most often repeat it."""
    text = as_text(holder.get("text")).strip()
    blocks = dicts(holder.get("blocks") or holder.get("message_blocks"))
    letters = re.sub(r"[\W_]", "", text)
    shown = [
        block
        for block in map(_block, blocks)
        if not (text and all(word in letters for word in _WORD.findall(block)))
    ]
    return shown if any(text in block for block in shown) else [text, *shown]


def _attachment(attachment: JsonObject) -> str:
    title, link = as_text(attachment.get("title")), as_text(attachment.get("title_link"))
    is_forward = attachment.get("is_share") or attachment.get("is_msg_unfurl")
    fields = (
        filter(None, (label(f, "title"), label(f, "value")))
        for f in dicts(attachment.get("fields"))
    )
    text = joined(
        attachment.get("pretext"),
        f"<{link}|{title}>" if title and link else title,
        *_text_and_blocks(attachment),
        *map(": ".join, fields),
        None if is_forward else attachment.get("footer"),
    )
    if text and is_forward:
        author = label(attachment, "author_name", "author_subname")
        return f"Forwarded from {author}: {text}" if author else f"Forwarded: {text}"
    return text or ("" if attachment.get("image_url") else as_text(attachment.get("fallback")))


def _block(node: Any) -> str:
    if isinstance(node, list):
        return "\n".join(filter(None, map(_block, node)))
    if not isinstance(node, dict):
        return as_text(node)
    kind = as_text(node.get("type"))
    if kind in _MARKUP:
        return _MARKUP[kind].format(
            label(node, "user_id", "channel_id", "usergroup_id", "range", "name")
        )
    if kind == "color":
        return as_text(node.get("value"))
    if kind in ("link", "message_mention", "canvas"):
        return f"<{as_text(node.get('url'))}|{as_text(node.get('text'))}>"
    if kind in _INLINE:
        return "".join(map(_block, dicts(node.get("elements"))))
    return "" if kind == "actions" else _block([node.get(key) for key in _CHILDREN])
