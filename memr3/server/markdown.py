"""A message as HTML. markdown-it reads it, with no raw HTML, no images and only safe links."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from memr3.core.messages import MACHINE_ROLES
from memr3.core.types import Snippet
from memr3.text.sentences import Span

_LONGEST = 50_000  # characters; a longer text is shown as it was typed
_SAFE_LINK = re.compile(r"https?://|mailto:", re.I)
_LINE_END = re.compile(r"\r\n?|\n")
_WORD = re.compile(r"[^\W_]+")
_SHOWN_AS_TEXT = "text", "code_inline", "code_block", "fence"
# In what a person types, "\\server", "&amp;", "# comment", ">= 5" and "+ 1" mean themselves.
_NOT_WHEN_TYPED = ["escape", "entity", "heading", "lheading", "hr", "newline", "blockquote", "list"]


def as_html(message: Snippet, marks: Sequence[Span] = (), part: Span | None = None) -> Markup:
    """`marks` are in order, and do not overlap. All of the text is read, to show `part` of it."""
    text, role = message.text, message.metadata.get("role", message.speaker)
    source = _Source(text, marks, part or (0, len(text)))
    is_typed = role is not None and str(role) not in MACHINE_ROLES
    parser = _parser(is_typed)
    blocks = parser.parse(text) if len(text) <= _LONGEST and role != "tool" else []
    # Markdown drops a row's extra cells, and what is nested too deep.
    kept = _WORD.findall(" ".join(f"{block.info} {block.content}" for block in blocks))
    if not blocks or set(_WORD.findall(text)).difference(kept):
        return Markup('<p dir="auto">{}</p>').format(source.html(text, len(text)))
    blocks = [*source.shown(blocks)]
    for block in blocks if is_typed else ():
        _as_typed(block.children or [], (message.session or "").startswith("whatsapp-"))
    return Markup(parser.renderer.render(blocks, parser.options, {}))


class _Source:
    """Finds each token's words again in the text, since the parser keeps only line numbers."""

    def __init__(self, text: str, marks: Sequence[Span], part: Span) -> None:
        self._text, self._marks, self._part, self._at = text, marks, part, 0
        self._lines = [0, *(end.end() for end in _LINE_END.finditer(text)), len(text)]

    def shown(self, blocks: Sequence[Token]) -> Iterator[Token]:
        """Yield the blocks that reach into the part, with the HTML of their words in `meta`."""
        skipping, stop = 0, len(self._text)
        for block in blocks:
            if block.map and not skipping:
                start, stop = (self._lines[line] for line in block.map)
                if stop <= self._part[0] or start >= self._part[1]:
                    skipping = block.nesting
                    continue
                self._at = max(self._at, self._lines[block.map[0] + (block.type == "fence")])
            if skipping:
                skipping += block.nesting
                continue
            if block.type == "list_item_open" and block.info:
                block.attrSet("value", block.info)  # a list keeps the numbers that it was given
            if block.nesting == 1 and not block.level:
                block.attrSet("dir", "auto")
            for token in block.children or [block]:
                if token.type in _SHOWN_AS_TEXT:
                    token.meta["html"] = self.html(token.content, stop)
            yield block

    def html(self, words: str, before: int) -> Markup:
        lines = []
        for line in words.split("\n"):
            if (start := self._text.find(line, self._at, before)) < 0:  # as with an escape
                lines += [escape(line)] * (self._part[0] <= self._at < self._part[1])
                continue
            self._at = start + len(line)
            first, last = max(start, self._part[0]), min(self._at, self._part[1])
            if first < last or (first == last and not line):
                lines.append(Markup().join(self._marked(first, last)))
        return Markup("\n").join(lines)

    def _marked(self, start: int, stop: int) -> Iterator[str]:
        for first, last in self._marks:
            if (first := max(first, start)) < (last := min(last, stop)):
                yield self._text[start:first]
                yield Markup("<mark>{}</mark>").format(self._text[first:last])
                start = last
        yield self._text[start:stop]


def _as_typed(tokens: Sequence[Token], is_whatsapp: bool) -> None:
    """Keep the signs in __init__ and 2*3*4. In WhatsApp, one star makes bold."""
    opened: list[bool] = []
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.tag not in ("em", "strong"):
            continue
        if token.nesting == 1:
            last = before.content[-1:] if before else ""
            opened.append(token.markup == "__" or (last.isascii() and last.isalnum()))
        if opened[-1] if token.nesting == 1 else opened.pop():
            token.type, token.meta["html"] = "text", escape(token.markup)
        elif is_whatsapp and token.markup == "*":
            token.tag = "strong"


@cache
def _parser(is_typed: bool) -> MarkdownIt:
    parser = MarkdownIt("gfm-like", {"html": False})
    parser.disable(["reference", *(_NOT_WHEN_TYPED if is_typed else ())])  # a definition is hidden
    parser.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # type: ignore[union-attr]
    parser.validateLink = lambda url: bool(_SAFE_LINK.match(url))  # type: ignore[method-assign]
    parser.normalizeLinkText = lambda link: link  # type: ignore[method-assign]
    link = '<a class="link" href="{0}" title="{0}" target="_blank" rel="noopener noreferrer">'
    code = '<pre dir="ltr" tabindex="0" data-info="{}">{}</pre>'
    rules = {
        "text": lambda token: token.meta["html"],
        "code_inline": lambda token: Markup("<code>{}</code>").format(token.meta["html"]),
        "fence": lambda token: Markup(code).format(
            token.info.strip(), token.meta["html"].removesuffix("\n")
        ),
        "link_open": lambda token: Markup(link).format(token.attrs["href"]),
        "image": lambda token: Markup(link + "Picture: {1}</a>").format(
            token.attrs["src"], token.content or token.attrs["src"]
        ),
        "hardbreak": lambda _: "\n",
    }
    for name, rule in (rules | {"code_block": rules["fence"]}).items():

        def render(_: Any, tokens: Sequence[Token], at: int, *__: Any, rule: Any = rule) -> str:
            return str(rule(tokens[at]))

        parser.add_render_rule(name, render)
    return parser
