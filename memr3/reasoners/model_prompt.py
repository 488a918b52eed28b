"""What the model reasoner shows its model: fixed instructions first, then the run so far.

Whatever comes from outside is written as a JSON string on one line. So it can never begin a line,
and only a line's beginning makes a label or a heading.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from importlib.resources import files
from itertools import groupby

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from memr3.llm.tokens import count_tokens
from memr3.reasoners.protocol import Situation
from memr3.text.dates import annotate
from memr3.times import instant
from memr3.types import Evidence, Snippet

HISTORY_TOKENS = 1000
HISTORY_TURN_CHARACTERS = 1200

# strftime would follow the locale.
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

# Line breaks that JSON leaves alone, and the starts of control tokens such as <|im_end|> or [INST].
_ACTIVE = re.compile(r"[\x85\u2028\u2029\ud800-\udfff]|<(?=[|｜/<A-Za-z])|\[(?=/?[A-Z_]{4,}\])")
_PLAIN_NAME = re.compile(r"[^\W\d]{1,30}(?:[ .'-][^\W\d]{1,30}){0,3}")
_NUMBER = re.compile(r"([0-9]+)")
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def label(snippets: Sequence[Snippet]) -> dict[str, Snippet]:
    """Snippets under the labels s1, s2, ...: sessions by date, and each in spoken order."""
    sessions: dict[str | None, list[Snippet]] = {}
    for snippet in snippets:
        sessions.setdefault(snippet.session, []).append(snippet)
    groups = [sorted(group, key=_spoken_order) for group in sessions.values()]
    groups.sort(key=lambda group: (_moment(group[0]), _natural(group[0].session or "")))
    ordered = (snippet for group in groups for snippet in group)
    return {f"s{number}": snippet for number, snippet in enumerate(ordered, 1)}


def is_first_reading(situation: Situation) -> bool:
    """Nothing has been read yet, so the question's gaps are still to be named."""
    untouched = len(situation.gaps) == 1 and not situation.seen and not situation.evidence
    return untouched and len(situation.queries) <= 1


def reading_prompt(
    situation: Situation, shown: dict[str, Snippet], *, reflecting: bool
) -> list[BaseMessage]:
    first = is_first_reading(situation)
    only_the_question = list(situation.queries) == [situation.question] and first
    notes = [
        "There are no new snippets. Think over what you hold." * reflecting,
        "This is the last round: no further search will be made." * situation.last_round,
    ]
    return _messages(
        "read",
        situation,
        _section("Snippets", list(_snippet_lines(shown))),
        _section("Evidence", _evidence_lines(situation.evidence)),
        "" if first else _section("Open gaps", _gap_lines(situation)),
        "" if only_the_question else _section("Searches", [*map(quoted, situation.queries)]),
        " ".join(filter(None, notes)),
    )


def answer_prompt(situation: Situation) -> list[BaseMessage]:
    return _messages(
        "answer",
        situation,
        _section("Evidence", _evidence_lines(situation.evidence)),
        _section("Open gaps", _gap_lines(situation)),
    )


def quoted(text: str) -> str:
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", _to_json(text))


@cache
def instructions(name: str) -> str:
    return (files("memr3.reasoners") / "prompts" / f"{name}.txt").read_text("utf-8").strip()


def _messages(name: str, situation: Situation, *sections: str) -> list[BaseMessage]:
    parts = [
        *sections,
        _section("Recent chat, to which the question may refer", _history_lines(situation)),
        f"Now: {_date(situation.now)}" if situation.now else "",
        f"Question: {quoted(situation.question)}",
    ]
    return [SystemMessage(instructions(name)), HumanMessage("\n\n".join(filter(None, parts)))]


def _section(title: str, lines: Sequence[str]) -> str:
    return "\n".join([f"{title}:", *lines]) if lines else ""


def _snippet_lines(shown: dict[str, Snippet]) -> Iterator[str]:
    headed = any(snippet.time or snippet.session for snippet in shown.values())
    for _, group in groupby(shown.items(), key=lambda item: _sitting(item[1])):
        for position, (name, snippet) in enumerate(group):
            if headed and position == 0:
                yield f"# {_date(snippet.time) if snippet.time else 'Undated'}"
            speaker = f" {_name(snippet.speaker)}" if snippet.speaker else ""
            yield f"{name}{speaker}: {quoted(annotate(snippet.text, snippet.time))}"


def _evidence_lines(evidence: Sequence[Evidence]) -> list[str]:
    replaced_by = {old: item.id for item in evidence for old in item.supersedes}
    lines = []
    for item in evidence:
        notes = [
            _name(item.speaker) if item.speaker else "",
            _date(item.time) if item.time else "",
            f"inferred from {' '.join(item.based_on)}" if item.based_on else "",
            f"superseded by {replaced_by[item.id]}" if item.id in replaced_by else "",
        ]
        note = f" ({', '.join(filter(None, notes))})" if any(notes) else ""
        words = [quoted(annotate(item.quote, item.time))] if item.quote else []
        if item.claim and item.claim != item.quote:
            words.append(quoted(item.claim))
        lines.append(f"{item.id}{note}: {' meaning '.join(words)}")
    return lines


def _gap_lines(situation: Situation) -> list[str]:
    return [
        f"{gap.id}{f' (under {gap.parent})' if gap.parent else ''}: {quoted(gap.text)}"
        for gap in situation.gaps
    ]


def _history_lines(situation: Situation) -> list[str]:
    """The latest turns that fit. A long turn keeps its start and its end."""
    lines: list[str] = []
    spent, half = 0, HISTORY_TURN_CHARACTERS // 2
    for speaker, text in reversed(situation.history):
        short = text if len(text) <= 2 * half else f"{text[:half]} … {text[-half:]}"
        line = f"- {_name(speaker)}: {quoted(short)}"
        spent += count_tokens(line)
        if lines and spent > HISTORY_TOKENS:
            break
        lines.append(line)
    return lines[::-1]


def _name(speaker: str) -> str:
    return speaker if _PLAIN_NAME.fullmatch(speaker) else quoted(speaker)


def _date(time: datetime) -> str:
    day = f"{_WEEKDAYS[time.weekday()]} {time.day} {_MONTHS[time.month - 1]} {time.year}"
    return f"{day} {time.hour:02}:{time.minute:02}" if time.hour or time.minute else day


def _sitting(snippet: Snippet) -> tuple[object, object]:
    """What one date line covers. A session that runs over several days gets one for each."""
    return snippet.session, snippet.time and snippet.time.date()


def _spoken_order(snippet: Snippet) -> tuple[float, list[tuple[int, str]]]:
    placed = snippet.time is not None or snippet.session is not None
    return _moment(snippet), _natural(snippet.id) if placed else []  # the rest keep their rank


def _moment(snippet: Snippet) -> float:
    return instant(snippet.time) if snippet.time else math.inf


def _natural(text: str) -> list[tuple[int, str]]:
    """A sort key that puts D1:9 before D1:10."""
    parts = _NUMBER.split(text)
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(parts)]
