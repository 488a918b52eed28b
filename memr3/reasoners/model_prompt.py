"""What the model reasoner shows its model: fixed instructions first, then the run so far."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from importlib.resources import files
from itertools import chain, groupby, starmap

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from memr3.core.spoken import evidence_in_spoken_order, in_spoken_order
from memr3.core.types import MoveRecord, Snippet
from memr3.prompts.budget import Budget
from memr3.prompts.lines import copies, hit_notes, memory_line, quoted, speaker_name, times_said
from memr3.reasoners.extractive import filter_note
from memr3.reasoners.protocol import Situation
from memr3.text.periods import MONTHS, WEEKDAYS

HISTORY_TOKENS = 1000
HISTORY_TURN_CHARACTERS = 1200

_STANDING = "Standing memory, not to be cited. Let the answer respect the asker's needs and wishes"
_OUTLINE = (
    "The snippets hold an outline: a sample of the topic's whole history, in the order said, with "
    "some lines off the topic. A line that ends in … is cut short, and around opens it. Answer "
    "from the outline if it shows the stages, covering them from first to last with their "
    "specifics. Open lines, or outline a period, only for what the answer needs and they lack."
)


def label(snippets: Sequence[Snippet]) -> dict[str, Snippet]:
    """Return the snippets as s1, s2, ... in spoken order, each session's day kept together."""
    sittings: dict[object, list[Snippet]] = {}
    for snippet in in_spoken_order(snippets):
        sittings.setdefault(_sitting(snippet), []).append(snippet)
    return {f"s{number}": s for number, s in enumerate(chain(*sittings.values()), 1)}


def is_first_reading(situation: Situation) -> bool:
    """Whether nothing has been read yet, so that the question's gaps are still to be named."""
    untouched = len(situation.gaps) == 1 and not situation.seen and not situation.evidence
    return untouched and len(situation.rounds) <= 1


def reading_prompt(
    situation: Situation, shown: dict[str, Snippet], *, reflecting: bool
) -> list[BaseMessage]:
    first = is_first_reading(situation)
    moves = [move for made in situation.rounds for move in made]
    tells_nothing = first and not any(move.exhausted or move.limits for move in moves)
    has_outline = any(move.is_outline for made in situation.rounds[-1:] for move in made)
    return _messages(
        "read",
        situation,
        _section("Snippets", list(_snippet_lines(shown))),
        _OUTLINE if has_outline and not reflecting else "",
        _section("Evidence", _evidence_lines(situation)),
        "" if first else _section("Open gaps", _gap_lines(situation)),
        "" if tells_nothing else _section("Searches made", [*map(_move_line, moves)]),
        "There are no new snippets. Think over what you hold." if reflecting else "",
        "This is the last round: no further search will be made." if situation.last_round else "",
    )


def answer_prompt(situation: Situation) -> list[BaseMessage]:
    return _messages(
        "answer",
        situation,
        _section("Evidence", _evidence_lines(situation)),
        _section("Open gaps", _gap_lines(situation)),
    )


@cache
def instructions(name: str) -> str:
    """Return the system message for "read" or "answer". Both end with the rules for wording."""
    folder = files("memr3.reasoners") / "prompts"
    return "".join(
        (folder / f"{part}.txt").read_text("utf-8") for part in (name, "wording")
    ).strip()


def _messages(name: str, situation: Situation, *sections: str) -> list[BaseMessage]:
    names = [situation.me] if situation.me else [*(situation.own or ())]
    asker = names if names != ["user"] or situation.me else []
    parts = [
        _section(_STANDING, [*map(memory_line, situation.standing)]),
        *sections,
        filter_note(situation.filters) if situation.filters else "",
        _section("Recent chat, to which the question may refer", _history_lines(situation)),
        f"Now: {date_heading(situation.now)}" if situation.now else "",
        f"Asked by: {', also called '.join(map(speaker_name, asker))}" if asker else "",
        f"Question: {quoted(situation.question)}",
    ]
    return [SystemMessage(instructions(name)), HumanMessage("\n\n".join(filter(None, parts)))]


def _section(title: str, lines: Sequence[str]) -> str:
    return "\n".join([f"{title}:", *lines]) if lines else ""


def _snippet_lines(shown: dict[str, Snippet]) -> Iterator[str]:
    headed = any(snippet.time or snippet.session for snippet in shown.values())
    groups = copies(shown.values())
    latest = [name for name, snippet in shown.items() if snippet.id in groups]
    for _, names in groupby(latest, key=lambda name: _sitting(shown[name])):
        for position, name in enumerate(names):
            snippet = shown[name]
            if headed and position == 0:
                yield f"# {date_heading(snippet.time) if snippet.time else 'Undated'}"
            is_excerpt = "message_id" in snippet.metadata and not snippet.cut_from
            line = memory_line(snippet, f"{name} (excerpt)" if is_excerpt else name, when=None)
            yield line + times_said(groups[snippet.id]) + "…" * bool(snippet.cut_from)


def _move_line(move: MoveRecord) -> str:
    limits = f" {quoted(move.limits)}" if move.limits else ""
    # A listing leaves out weak matches, so its end is not the end of what may bear on the question.
    is_list = move.is_listing or move.spread
    end = ", which ends that list" if is_list else ", and no match is left unread"
    found = f"{len(move.snippet_ids)} new{end if move.exhausted else ''}"
    return f"- {quoted(move.query)}{limits}: {found}"


def _evidence_lines(situation: Situation) -> list[str]:
    evidence = evidence_in_spoken_order(situation.evidence, situation.seen)
    replaced_by = {old: item.id for item in evidence for old in item.supersedes}
    found_how = {hit.id: hit_notes(hit) for hit in situation.seen}
    lines = []
    for item in evidence:
        label = f"{item.id} {WEEKDAYS[item.time.weekday()][:3]}" if item.time else item.id
        line = memory_line(item, label) + found_how.get(item.snippet_id or "", "")
        if item.quote and item.claim != item.quote:
            line += f" meaning {quoted(item.claim)}"
        if item.based_on:
            line += f" (inferred from {' '.join(item.based_on)})"
        if item.id in replaced_by:
            line += f" (superseded by {replaced_by[item.id]})"
        lines.append(line)
    return lines


def _gap_lines(situation: Situation) -> list[str]:
    return [
        f"{gap.id}{f' (under {gap.parent})' if gap.parent else ''}: {quoted(gap.text)}"
        for gap in situation.gaps
    ]


def _history_lines(situation: Situation) -> list[str]:
    """Return the latest turns that fit, and at least one. A long turn keeps its start and end."""
    half = HISTORY_TURN_CHARACTERS // 2

    def line(speaker: str, text: str) -> str:
        short = text if len(text) <= 2 * half else f"{text[:half]} … {text[-half:]}"
        return f"- {speaker_name(speaker)}: {quoted(short)}"

    fitting = Budget(HISTORY_TOKENS).prefix(starmap(line, reversed(situation.history)))
    return fitting[::-1] or [*starmap(line, situation.history[-1:])]


def date_heading(time: datetime) -> str:
    day = f"{WEEKDAYS[time.weekday()][:3]} {time.day} {MONTHS[time.month - 1][:3]} {time.year}"
    return f"{day} {time.hour:02}:{time.minute:02}" if time.hour or time.minute else day


def _sitting(snippet: Snippet) -> tuple[object, object]:
    """Return the session and the day, which one date heading covers."""
    return snippet.session, snippet.time and snippet.time.date()
