"""One round's retrieval: which moves are made, and what the round takes of their hits."""

from collections.abc import Sequence
from functools import partial
from inspect import iscoroutinefunction

from memr3.backends.function import accepted
from memr3.backends.masking import MaskedBackend
from memr3.backends.waiting import together
from memr3.calls import call, compute
from memr3.controller.allowance import Allowance
from memr3.controller.context import StepContext
from memr3.controller.moves import RoundSearcher, count_unread
from memr3.errors import MemR3Error
from memr3.reasoners.protocol import MOST_MOVES
from memr3.text.followup import standalone
from memr3.text.pleasantries import is_pleasantry, names_a_courtesy
from memr3.types import Move, MoveRecord, Request, Snippet

_FILTERS = ("user", "session", "speaker", "where", "since", "until", "now", "me")


async def retrieve(context: StepContext, backend: MaskedBackend, wanted: Sequence[Move]) -> None:
    """Make the `wanted` moves, or search for the question, and record it all in the step."""
    step, settings, seen = context.step, context.settings, context.tracker.snippets
    question = standalone(context.question.text, context.question.history)
    step.moves = await _moves(context, question, wanted)
    step.query = "; ".join(dict.fromkeys(move.query for move in step.moves if move.query)) or None
    allowance = Allowance(settings, backend.round_tokens, context.earlier)
    masked = frozenset(snippet.id for snippet in seen if settings.mask)
    filters = {name: getattr(context.question, name) for name in _FILTERS}
    scope = Request(question, allowance.k, masked, **filters)
    searcher = RoundSearcher(backend, scope, seen, settings.timeout, context.deadline)
    found = await together([partial(searcher.search, move) for move in step.moves])
    step.masked = len(masked)
    await compute(_take, context, allowance, found)


async def _moves(context: StepContext, question: str, wanted: Sequence[Move]) -> list[MoveRecord]:
    moves = [m for n, m in enumerate(wanted) if m not in (Move(), *wanted[:n])][:MOST_MOVES]
    if context.settings.paper:
        refined = [move.query for move in moves[:1] if move.query not in ("", question)]
        moves = [Move(query=" ".join([question, *refined]))]
    records = [MoveRecord(**vars(move)) for move in moves] or [MoveRecord(query=question)]
    if not context.earlier and (first := next((r for r in records if r.query), None)):
        hints = [hint for hint in await _hints(context) if hint and hint != question]
        first.query = " ".join([first.query, *hints])
    return records


def _take(context: StepContext, allowance: Allowance, found: Sequence[list[Snippet]]) -> None:
    step = context.step
    if not context.settings.paper:
        found = [_without_filler(move, hits) for move, hits in zip(step.moves, found, strict=True)]
    taken = allowance.take(step.moves, found)
    step.snippets, step.usage.context_tokens = taken.snippets, taken.tokens
    if taken.budget_is_spent:
        context.progress["spent"] = "token"
    ids = {snippet.id for snippet in taken.snippets}
    for move, hits in zip(step.moves, found, strict=True):
        move.snippet_ids = [hit.id for hit in hits if hit.id in ids]
        move.unread = count_unread(move, hits, ids)


def _without_filler(move: MoveRecord, hits: list[Snippet]) -> list[Snippet]:
    """Drop greetings and goodbyes, unless they are asked for or nothing else was found."""
    if move.is_listing or names_a_courtesy(move.query):
        return hits
    speakers = {hit.speaker for hit in hits if hit.speaker}
    return [hit for hit in hits if not is_pleasantry(hit.text, speakers)] or hits


async def _hints(context: StepContext) -> list[str]:
    if (hints := context.settings.hints) is None:
        return []
    if context.question.is_filtered and getattr(hints, "_reads_all_messages", False):
        return []
    scope = {"user": context.question.user} if accepted(hints, ["user"]) else {}
    work = partial(hints, context.question.text, **scope)
    forms = (None, work) if iscoroutinefunction(hints) else (work, None)
    timeout = min(filter(None, (context.seconds_left(), context.settings.timeout)), default=None)
    try:
        found = await call(*forms, timeout=timeout)
        return [found] if isinstance(found, str) else [str(hint) for hint in found or ()]
    except MemR3Error:
        raise
    except Exception as error:
        context.seconds_left()
        if isinstance(error, TimeoutError) and timeout:
            raise MemR3Error(f"hints gave no reply in {timeout:g} s. Raise timeout.") from error
        raise MemR3Error(f"hints failed: {type(error).__name__}: {error}") from error
