"""All that a Slack message shows: its text, blocks, attachments and forwards, in Slack's markup."""

from typing import Any

from memr3.importers.records import JsonObject, as_text, dicts, label
from memr3.importers.turns import joined

_INLINE = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")
_MARKUP = {"user": "<@{}>", "channel": "<#{}>", "broadcast": "<!{}>", "emoji": ":{}:"}
_CHILDREN = ("title", "text", "fields", "elements", "rows", "message", "blocks")


def shown_text(message: JsonObject) -> str:
    return joined(*_text_and_blocks(message), *map(_attachment, dicts(message.get("attachments"))))


def _text_and_blocks(holder: JsonObject) -> list[str]:
    """A person's `rich_text` block repeats the text. An app's blocks say more than it."""
    text = as_text(holder.get("text")).strip()
    blocks = dicts(holder.get("blocks") or holder.get("message_blocks"))
    is_person = not holder.get("bot_id") and holder.get("subtype") != "bot_message"
    repeats = ("rich_text", None) if text and (is_person or len(blocks) == 1) else ()
    shown = [_block(block) for block in blocks if block.get("type") not in repeats]
    return shown if any(text in block for block in shown) else [text, *shown]


def _attachment(attachment: JsonObject) -> str:
    title, link = as_text(attachment.get("title")), as_text(attachment.get("title_link"))
    fields = (
        filter(None, (label(f, "title"), label(f, "value")))
        for f in dicts(attachment.get("fields"))
    )
    text = joined(
        attachment.get("pretext"),
        f"<{link}|{title}>" if title and link else title,
        *_text_and_blocks(attachment),
        *map(": ".join, fields),
    )
    if text and (attachment.get("is_share") or attachment.get("is_msg_unfurl")):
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
        return _MARKUP[kind].format(label(node, "user_id", "channel_id", "range", "name"))
    if kind == "link":
        return f"<{as_text(node.get('url'))}|{as_text(node.get('text'))}>"
    if kind in _INLINE:
        return "".join(map(_block, dicts(node.get("elements"))))
    return "" if kind == "actions" else _block([node.get(key) for key in _CHILDREN])
