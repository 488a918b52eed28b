"""Snippets and evidence in the order in which they were spoken. Every prompt uses this order."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from memr3.core.times import moment
from memr3.core.types import Evidence, Snippet

_NUMBER = re.compile(r"[0-9]{1,18}")
_DATE_LINE = re.compile(r"\[[^\n]{1,40}\]\n")
_DATE_LABEL = re.compile(r"[\[(][^\n\])]{1,40}[\])]\s+")
_SPEAKER = re.compile(r"^([^\W\d][\w .'’-]{0,39}): ", re.MULTILINE)


class Turn(NamedTuple):
    speaker: str
    start: int  # of its label, in the chunk's text
    text: str


def turns_in(chunk: Snippet) -> list[Turn]:
    """Return the turns of a chunk of "Name: text" lines. Any other snippet has none."""
    text = chunk.text
    date_line = _DATE_LINE.match(text)
    start = date_line.end() if date_line else 0
    labels = [] if chunk.speaker else list(_SPEAKER.finditer(text, start))
    held = chunk.metadata.get("message_ids")
    if date_line and isinstance(held, list) and len(held) <= 1:
        labels = labels[:1]  # one turn, or a part of one
    else:
        # A line such as "Note: ..." within a turn would pass for a speaker, so the count must fit.
        count = len(held) if isinstance(held, list) else len(text[start:].strip().split("\n"))
        # One name throughout may be a title with a colon, which the first sentence repeats.
        is_talk = isinstance(held, list) or len({label[1] for label in labels}) > 1
        labels = labels if is_talk and len(labels) == count > 1 else []
    if not labels or labels[0].start() != start:
        return []
    stops = [*(label.start() for label in labels[1:]), len(text)]
    return [
        Turn(label[1], label.start(), text[label.end() : stop].strip())
        for label, stop in zip(labels, stops, strict=True)
    ]


def labelled_turn(snippet: Snippet) -> Turn | None:
    """Return a text that opens with "Name: " or "[date] Name: " as that name's turn."""
    lead = _DATE_LABEL.match(snippet.text)
    text = snippet.text[lead.end() if lead else 0 :]
    label = None if snippet.speaker else _SPEAKER.match(text)
    return label and Turn(label[1], len(snippet.text) - len(text), text[label.end() :].strip())


def in_spoken_order(snippets: Iterable[Snippet]) -> list[Snippet]:
    """Sort by time, then by place in the store, then as given. Undated snippets come first."""
    ordered = sorted(snippets, key=lambda snippet: moment(snippet.time))
    ties = groupby(ordered, key=lambda snippet: moment(snippet.time))
    return [snippet for _, tied in ties for snippet in _untied(list(tied))]


def evidence_in_spoken_order(
    evidence: Iterable[Evidence], snippets: Iterable[Snippet]
) -> list[Evidence]:
    """Sort quotes by where they stand in `snippets`. Inferences come last, as given."""
    sources = {s.id: (n, s.text) for n, s in enumerate(in_spoken_order(snippets))}

    def position(item: Evidence) -> tuple[bool, float, int, int]:
        place, text = sources.get(item.snippet_id or "", (0, ""))
        return item.quote is None, moment(item.time), place, text.find(item.quote or "")

    return sorted(evidence, key=position)


def _untied(tied: Sequence[Snippet]) -> Sequence[Snippet]:
    places = {s.id: s.match.place for s in tied if s.match and s.match.place is not None}
    if places:
        return sorted(tied, key=lambda snippet: places.get(snippet.id, math.inf))
    # Other backends tell no place, but turns with ids such as D1:9 and D1:10 count themselves.
    are_turns = all(snippet.time or snippet.session for snippet in tied)
    if are_turns and len({_NUMBER.sub("0", snippet.id) for snippet in tied}) == 1:
        return sorted(tied, key=lambda snippet: [*map(int, _NUMBER.findall(snippet.id))])
    return tied
