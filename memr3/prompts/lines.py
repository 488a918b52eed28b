"""Stored text as a line of a prompt.

Whatever comes from outside is written as a JSON string on one line. So it can never begin a line,
and only a line's beginning makes a label or a heading.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Literal

from memr3.core.sources import header_of, source_of
from memr3.core.types import Evidence, Snippet
from memr3.text.dates import date_notes
from memr3.text.words import key_terms, wording

ECHO_NOTE = "may repeat text that was since corrected"

# Line breaks that JSON leaves alone, and the starts of control tokens such as <|im_end|> or [INST].
_ACTIVE = re.compile(r"[\x85\u2028\u2029\ud800-\udfff]|<(?=[|｜/<A-Za-z])|\[(?=/?[A-Z_]{4,}\])")
_ONE_WORD = re.compile(r"[^\W\d]{1,30}")
_SHORT_REPLY = 2  # key terms
_MOST_DAYS = 12  # that are named for a text which was said again and again
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def quoted(text: str) -> str:
    """Return a JSON string that holds no line break and no control token of a chat model."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", _to_json(text))


def speaker_name(speaker: str) -> str:
    """Return a name of one word as it is. Any other could be a sentence, so it is quoted."""
    return speaker if _ONE_WORD.fullmatch(speaker) else quoted(speaker)


def memory_line(
    said: Snippet | Evidence,
    label: str = "-",
    *,
    when: Literal["minute", "day"] | None = "minute",
    named: bool = True,
) -> str:
    """Return `- 2024-03-02 10:00 Ana: "I moved yesterday." (yesterday = 1 March 2024)`.

    Pass `when=None` under a heading that has the date, and `named=False` if it has the speaker.
    The line of a search hit also says if it was found by a near spelling, or may be out of date.
    """
    text = said.text if isinstance(said, Snippet) else said.quote or said.claim
    head = [label]
    if said.time and when:
        minute = said.time.isoformat(" ", "minutes")[:16].removesuffix(" 00:00")
        head.append(minute if when == "minute" else minute[:10])
    if said.speaker and named:
        head.append(speaker_name(said.speaker))
    start = " ".join(filter(None, head))
    start += {"": "", "-": " "}.get(start, ": ")
    if isinstance(said, Snippet):
        notes = _document_notes(source_of(said), header_of(said)) + hit_notes(said)
    else:
        notes = _document_notes(said.source, said.header)
    return f"{start}{quoted(text)}{date_notes(text, said.time)}{notes}"


def _document_notes(source: str | None, header: str | None) -> str:
    notes = {"from": source, "table header": header}
    return "".join(f" ({name} {quoted(text)})" for name, text in notes.items() if text)


def hit_notes(hit: Snippet) -> str:
    """Return what a reader must know of how a hit was found, or an empty string."""
    if not hit.match:
        return ""
    spellings = hit.match.corrected.items()
    notes = [f"has {quoted(found)}, not {quoted(typed)}" for typed, found in spellings]
    if hit.match.echo_of is not None:
        notes.append(ECHO_NOTE)
    return "".join(f" ({note})" for note in notes)


def copies(in_order: Iterable[Snippet]) -> dict[str, list[Snippet]]:
    """Group snippets that have one speaker and one wording, under the id of each group's last.

    They must come in spoken order, since a short reply such as "Yes." says something else after
    each question.
    """
    groups: dict[tuple[str | None, str, str], list[Snippet]] = {}
    before = ""
    for snippet in in_order:
        is_reply = before.endswith(("?", "？")) and len(key_terms(snippet.text)) <= _SHORT_REPLY
        text = wording(snippet.text)
        groups.setdefault((snippet.speaker, text, before if is_reply else ""), []).append(snippet)
        before = text
    return {group[-1].id: group for group in groups.values()}


def times_said(group: Sequence[Snippet]) -> str:
    """Return " (found 3 times: 2024-01-05, ...)", or an empty string for a single copy."""
    if len(group) < 2:
        return ""
    days = sorted({str(copy.time.date()) for copy in group if copy.time})
    if len(days) > _MOST_DAYS:
        days = [*days[: _MOST_DAYS // 2], "…", *days[-_MOST_DAYS // 2 :]]
    return f" (found {len(group)} times{': ' if days else ''}{', '.join(days)})"
