"""Runs, answers and messages, as the terminal shows them."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from memr3.cli.terminal import say, say_block, say_json
from memr3.core.printable import chat_title, counted

if TYPE_CHECKING:
    from memr3.core.types import Answer, Evidence, Gap, Snippet, Step

_CLAIM_WIDTH = 110


def follow(steps: Iterable["Step"], *, err: bool = True) -> "Answer":
    """Print the steps of a stream, and return its answer."""
    rounds, answer, detail = 0, None, partial(say, indent=2, err=err)
    gaps: dict[str, Gap] = {}
    for step in steps:
        gaps |= {gap.id: gap for gap in step.gaps}
        if answer := step.answer:
            continue
        if step.action == "retrieve":
            rounds += 1
            _show_moves(step, rounds, err)
            read = f"{counted(len(step.snippets), 'snippet')}, {step.usage.context_tokens:,} tokens"
            detail(f"read {read}" if step.snippets else "nothing new", dim=True)
        else:
            say(f"Reflect: {step.reason}", err=err, bold=True)
        for item in step.evidence:
            detail(f"evidence [{item.id}] {shortened(item.claim, _CLAIM_WIDTH)}", fg="cyan")
        for gap in step.gaps:
            if gap.closed_by:
                detail(f"closed: {gap.text} [{', '.join(gap.closed_by)}]", fg="green")
        for gap in gaps.values():
            if not gap.closed_by:
                detail(f"open: {gap.text}", fg="yellow")
    assert answer is not None
    say(err=err)
    return answer


def _show_moves(step: "Step", number: int, err: bool) -> None:
    """Print a round's one search beside its number, or each of several on a line of its own."""
    described = [
        " ".join(filter(None, [move.query, move.limits and f"[{move.limits}]"]))
        for move in step.moves
    ]
    if len(described) < 2:
        say(f"Round {number}: {''.join(described) or step.query or ''}", err=err, bold=True)
        return
    say(f"Round {number}: {len(described)} searches", err=err, bold=True)
    for move, words in zip(step.moves, described, strict=True):
        taken = counted(len(move.snippet_ids), "line" if move.is_outline else "snippet")
        say(f"{words}: {taken}", indent=2, err=err)


def show_answer(answer: "Answer") -> None:
    say_block(answer.text, bold=True)
    if answer.evidence:
        say()
    titles = {snippet.id: chat_title(snippet) for snippet in answer.snippets}
    for item in answer.evidence:
        _show_source(item, titles.get(item.snippet_id or ""), with_quote=not answer.extractive)
    for gap in answer.gaps:
        say(f"Still open: {gap.text}", fg="yellow")
    usage = answer.usage
    rounds = sum(step.action == "retrieve" for step in answer.steps)
    cost = f"{counted(rounds, 'round')}, {usage.context_tokens:,} tokens of memory"
    if usage.calls:
        tokens = usage.input_tokens + usage.output_tokens
        cost += f", {counted(usage.calls, 'model call')} ({tokens:,} tokens)"
    say(f"Stopped: {answer.stop_reason}. {cost}.", dim=True)


def _show_source(item: "Evidence", title: str | None, *, with_quote: bool) -> None:
    if item.quote is None:
        say(f"[{item.id}] {item.claim} (inferred from {', '.join(item.based_on)})")
        return
    source = heading(f"[{item.id}] {item.snippet_id}", item, title)
    if with_quote and (item.header or "\n" in item.quote):
        say(f"{source}:")
        say_block("\n".join(filter(None, [item.header, item.quote])), indent=2)
    else:
        say(f'{source}: "{item.quote}"' if with_quote else source)


def show_messages(messages: Iterable["Snippet"], as_json: bool) -> None:
    if as_json:
        say_json(messages)
        return
    for message in messages:
        say(heading(message.id, message, chat_title(message)), dim=True)
        say_block(message.text, indent=2)


def heading(id_: str, said: "Evidence | Snippet", title: str | None = None) -> str:
    """Return a line such as: m4, Ana, 2 March 2024, in "Moving"."""
    from memr3.text.periods import spell

    parts = id_, said.speaker, spell(said.time) if said.time else "", title and f'in "{title}"'
    return ", ".join(filter(None, parts))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
