"""The outline move: a wide search, shown as short dated lines that a model can open."""

from dataclasses import replace
from functools import partial

from memr3.backends.masking import MaskedBackend
from memr3.backends.pool import DEFAULT_K, Pool
from memr3.controller.outline_lines import outline_lines
from memr3.controller.retrieval import Found, Searcher, retrieve
from memr3.controller.settings import Settings
from memr3.controller.state import Run
from memr3.core.calls import compute, together
from memr3.core.messages import MACHINE_ROLES
from memr3.core.types import MoveRecord, Step

RUN_TOKENS = 8000  # for a run with an outline, unless the caller set a budget
_MOST_TOKENS = 5200  # for one round's outlines
_LEAST_TOKENS = 600  # fewer are better spent on whole turns
_SEARCHES_TOKENS = 700  # for the other moves of that round
_HITS, _OUTSIDE_HITS = 300, 100  # to choose from


def with_outline(
    moves: list[MoveRecord], run: Run, backend: MaskedBackend, pool: Pool | None, settings: Settings
) -> list[MoveRecord]:
    """Return the moves. If a story is asked for, an outline replaces the first round's listings."""
    others = [move for move in moves if not move.spread]
    is_story = run.intent.kind in ("sequence", "summary") and len(others) < len(moves)
    if run.steps or not is_story or not _room(run, backend, pool, settings):
        return moves
    topic, hints = run.intent.topic, moves[0].query.removeprefix(run.question.text)
    return [*others, MoveRecord(query=topic and topic + hints, outline=True)]


async def retrieve_and_outline(
    run: Run,
    step: Step,
    backend: MaskedBackend,
    pool: Pool | None,
    settings: Settings,
    deadline: float | None,
) -> bool:
    """Make the step's moves, its outlines last. Return whether the token budget is spent.

    An outline that cannot be made is a plain search, with "outline" among its `ignored`.
    """
    room = _room(run, backend, pool, settings)
    outlines = [move for move in step.moves if move.outline and room and not move.around]
    if outlines or any(move.is_outline for before in run.steps for move in before.moves):
        settings = replace(settings, token_budget=settings.token_budget or RUN_TOKENS)
    if not outlines:
        return await retrieve(run, step, backend, pool, settings, deadline)
    left, spent = _left(run, settings), sum(s.usage.context_tokens for s in run.steps)
    step.moves = [move for move in step.moves if move not in outlines]
    tight = replace(settings, token_budget=spent + min(_SEARCHES_TOKENS, left - room))
    if await retrieve(run, step, backend, pool, tight, deadline) and not step.snippets:
        await retrieve(run, step, backend, pool, settings, deadline)  # the best hit is a long one
    size = _HITS if "spread" in backend.supports else _OUTSIDE_HITS
    shown = frozenset(snippet.id for snippet in (*run.snippets, *step.snippets))
    scope = replace(run.question.request, k=size, exclude=shown)
    if not backend.round_tokens:
        scope = replace(scope, enough=DEFAULT_K)  # so the pool keeps to its own size
    searcher = Searcher(backend, pool, scope, (), settings.timeout, deadline)
    share = min(room, left - step.usage.context_tokens) // len(outlines)
    for found in await together([partial(_candidates, searcher, move, run) for move in outlines]):
        await compute(_add_outline, run, step, found, share)
    return False


def _left(run: Run, settings: Settings) -> int:
    spent = sum(step.usage.context_tokens for step in run.steps)
    return int(settings.token_budget or RUN_TOKENS) - spent


def _room(run: Run, backend: MaskedBackend, pool: Pool | None, settings: Settings) -> int:
    """Return the tokens for this round's outlines, or 0 if none can be made."""
    if not (pool or backend.round_tokens):  # it may refuse so many hits, or pay for each
        return 0
    has_order = "spread" in backend.supports or any(hit.time for hit in run.snippets)
    room = min(_MOST_TOKENS, _left(run, settings) * 2 // 3)  # the rest is for opening its lines
    return room if has_order and settings.k is None and room >= _LEAST_TOKENS else 0


async def _candidates(searcher: Searcher, move: MoveRecord, run: Run) -> Found:
    """Return the hits to choose from. With no topic, they are the most telling turns."""
    can = searcher.backend.supports
    spread = not move.query and "spread" in can
    search = move.model_copy(update={"outline": False, "order": "relevance", "spread": spread})
    made, hits, is_full = await searcher.search(search)
    by_machine = [hit for hit in hits if hit.speaker in MACHINE_ROLES]
    may_narrow = {"speaker", "spread"} <= can and not (move.speaker or searcher.scope.speaker)
    if is_full and by_machine and may_narrow:
        # An assistant's long replies crowd out what the user said.
        for name in run.own or ["user"]:
            own = await searcher.search(search.model_copy(update={"speaker": name}))
            hits = own.hits + [hit for hit in hits if hit.speaker != name]
    return Found(move.model_copy(update={"ignored": made.ignored}), hits)


def _machines_share(run: Run) -> float:
    """Return the share of an outline that goes to an assistant's turns."""
    if run.intent.subject == "assistant":
        return 0.7
    # A reply follows its prompt, so it adds to a summary but seldom to an order of events.
    return 0.1 if run.intent.kind == "sequence" else 0.3


def _add_outline(run: Run, step: Step, found: Found, tokens: int) -> None:
    shown = {snippet.id: snippet.session for snippet in (*run.snippets, *step.snippets)}
    hits = [hit for hit in found.hits if hit.id not in shown]
    lines, cost = outline_lines(
        hits, found.move.query, tokens, shown.values(), _machines_share(run)
    )
    step.moves.append(found.move.model_copy(update={"snippet_ids": [line.id for line in lines]}))
    step.snippets += lines
    step.usage.context_tokens += cost
