"""One round: which searches it makes, within the caller's scope, and which hits it takes."""

from collections import deque
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, time
from functools import partial
from inspect import iscoroutinefunction
from typing import Any, NamedTuple

from memr3.backends.adapt import accepted
from memr3.backends.masking import MaskedBackend
from memr3.backends.pool import DEFAULT_K, ROUND_TOKENS, Pool
from memr3.backends.protocol import UnsupportedError
from memr3.controller.question import Question
from memr3.controller.router import READ_ON
from memr3.controller.settings import Settings
from memr3.controller.state import Run
from memr3.core.calls import call, compute, seconds_left, together
from memr3.core.errors import MemR3Error
from memr3.core.times import in_period, instant
from memr3.core.types import Move, MoveRecord, Request, Snippet, Step
from memr3.prompts.tokens import snippet_tokens
from memr3.ranking.arrangement import is_running_text
from memr3.reasoners.protocol import MOST_MOVES
from memr3.text.dates import mentions
from memr3.text.intents import Intent

_UNLIMITED = 1e12
_SHORT_TURN_TOKENS = 14
_LEAST_USEFUL_TOKENS = 8
_REAL_MATCH = 0.5  # of a hit's relevance
_ANCHOR_CHARACTERS = 300
_UNREAD_IF_SURE, _ROUNDING = 0.05, 1e-6  # chances that the evidence is among the unread hits
_WISHES = [(name, unset) for name, unset in Move() if name != "query"]


async def round_moves(
    run: Run, step: Step, settings: Settings, supports: frozenset[str], deadline: float | None
) -> list[MoveRecord]:
    """Return the moves of the last reading. With none, the opening moves are made, or read on."""
    own_words = Move(query=run.question.text)
    wanted = _distinct(run.plan.moves)[:MOST_MOVES]
    if not settings.refine or step.reason == READ_ON:
        wanted = [own_words]
    elif settings.paper:
        refined = [move.query for move in wanted[:1] if move.query not in ("", own_words.query)]
        wanted = [Move(query=" ".join([own_words.query, *refined]))]
    elif not wanted:
        wanted = _distinct([own_words, *_guessed(run, supports)])
    moves = [MoveRecord(**vars(move)) for move in wanted]
    if not run.steps:
        hints = await _hints(run.question, settings, deadline)
        extra = [hint for hint in hints if hint and hint != own_words.query]
        moves[0].query = " ".join([own_words.query, *extra])
    return moves


def may_miss(steps: Sequence[Step], *, is_complete: bool) -> bool:
    """Return whether the search for the question as typed has hits left that are worth reading."""
    searches = [step for step in steps if step.moves]
    if not searches or not searches[-1].snippets or any(s.reason == READ_ON for s in steps):
        return False
    query = searches[0].moves[0].query
    own = [move for step in searches for move in step.moves if move.query == query]
    ids = {id_ for move in own for id_ in move.snippet_ids}
    chances = [h.match.chance for s in searches for h in s.snippets if h.match and h.id in ids]
    if any(move.exhausted for move in own if not move.limits) or (is_complete and not chances):
        return False
    # By words alone, a pool's chances leave out the hits that the backend found by meaning.
    first = [hit for hit in searches[0].snippets if hit.id in ids]
    if not is_complete and not all(hit.match or "layer" in hit.metadata for hit in first):
        return True
    return 1 - sum(chances) >= (_UNREAD_IF_SURE if is_complete else _ROUNDING)


def _distinct(moves: Sequence[Move]) -> list[Move]:
    return [move for n, move in enumerate(moves) if move not in (Move(), *moves[:n])]


def _guessed(run: Run, supports: frozenset[str]) -> list[Move]:
    """Return the extra searches that suit what the question seems to ask."""
    intent, now = run.intent, run.question.now
    moves = [Move(query=meaning) for meaning in intent.meanings]
    if not {"order", "spread"} <= supports:
        return [*moves, _without_listing(intent, now, supports)]
    if intent.kind == "now" and intent.has_short_topic:
        return [*moves, Move(query=intent.meanings[0], order="newest")]
    if intent.kind in ("fact", "now"):
        return moves
    if intent.is_history:
        listing = Move(query=intent.topic, spread=True)
    else:
        listing = Move(query=intent.topic, order="newest" if intent.kind == "last" else "oldest")
    # In a chat with an assistant, its long replies would crowd out what the user said.
    if intent.subject in ("user", "assistant") and intent.kind != "period":
        names = (intent.subject == "user" and run.own) or [intent.subject]
        moves += [listing.model_copy(update={"speaker": name}) for name in names]
    return [*moves, listing]


def _without_listing(intent: Intent, now: datetime | None, supports: frozenset[str]) -> Move:
    """Return a search for the topic, where a listing would serve but the backend has none."""
    if intent.kind in ("fact", "now") or not (intent.is_about_talk or intent.kind == "summary"):
        return Move()
    dates = [date for date in mentions(intent.topic, now) if not date.any_year]
    if intent.kind == "period" and dates and {"since", "until"} <= supports:
        first, last = dates[0].period
        since, until = datetime.combine(first, time.min), datetime.combine(last, time.max)
        return Move(query=intent.topic, since=since, until=until)
    return Move(query=intent.topic)


async def _hints(question: Question, settings: Settings, deadline: float | None) -> list[str]:
    if (hints := settings.hints) is None:
        return []
    if question.filters and getattr(hints, "reads_all_messages", False):
        return []
    scope = {"user": question.user} if accepted(hints, ["user"]) else {}
    work = partial(hints, question.text, **scope)
    forms = (None, work) if iscoroutinefunction(hints) else (work, None)
    timeout = min(filter(None, (seconds_left(deadline), settings.timeout)), default=None)
    try:
        found = await call(*forms, timeout=timeout)
        return [found] if isinstance(found, str) else [str(hint) for hint in found or ()]
    except MemR3Error:
        raise
    except Exception as error:
        seconds_left(deadline)
        if isinstance(error, TimeoutError) and timeout:
            raise MemR3Error(f"hints gave no reply in {timeout:g} s. Raise timeout.") from error
        raise MemR3Error(f"hints failed: {type(error).__name__}: {error}") from error


async def retrieve(
    run: Run,
    step: Step,
    backend: MaskedBackend,
    pool: Pool | None,
    settings: Settings,
    deadline: float | None,
) -> bool:
    """Make the step's moves, and give it their hits. Return whether the token budget is spent."""
    if step.reason == READ_ON:
        settings = replace(settings, max_rounds=1)  # as the last round, it takes all that is left
    allowance = Allowance(settings, backend.round_tokens, run.steps, is_pooled=bool(pool))
    masked = frozenset(one.id for one in run.snippets if settings.mask and not one.cut_from)
    scope = replace(run.question.request, k=allowance.k, exclude=masked)
    if pool and not backend.round_tokens:
        scope = replace(scope, enough=int(settings.k or DEFAULT_K))
    searcher = Searcher(backend, pool, scope, run.snippets, settings.timeout, deadline)
    found = await together([partial(searcher.search, move) for move in step.moves])
    found = [_with_line_opened(one, run.snippets) for one in found]
    taken, step.usage.context_tokens, is_spent = await compute(allowance.take, found)
    # Each search judges a hit by its own query. The figures that are kept are the question's.
    by_question = sorted(found, key=lambda one: one.move.query != run.intent.meanings[0])
    copies = {hit.id: hit for one in reversed(by_question) for hit in reversed(one.hits)}
    step.moves = [_recorded(one, taken) for one in found]
    step.snippets, step.masked = [copies[id_] for id_ in taken], len(masked)
    return is_spent


class Found(NamedTuple):
    move: MoveRecord
    hits: list[Snippet]
    is_full: bool = False  # the backend gave as many hits as were asked for, so it may have more


@dataclass(frozen=True)
class Searcher:
    """Makes one round's searches. `scope` has the caller's filters, and the question as query."""

    backend: MaskedBackend
    pool: Pool | None
    scope: Request
    seen: Sequence[Snippet]
    timeout: float | None
    deadline: float | None

    async def search(self, move: MoveRecord) -> Found:
        """Return the move, with a note of what could not be applied, and its hits."""
        anchor = next((snippet for snippet in self.seen if snippet.id == move.around), None)
        wishes = {name: wish for name, unset in _WISHES if (wish := getattr(move, name)) != unset}
        granted = {name: wishes[name] for name in wishes if self._allows(name, move, anchor)}
        plain = move.query or (anchor.text[:_ANCHOR_CHARACTERS] if anchor else self.scope.query)
        if granted:
            # Only a backend that can list or read around is sent an empty query.
            can_list = "around" in granted or {"order", "spread"} & self.backend.supports
            with suppress(UnsupportedError):
                request = self._narrowed(move.query if can_list else plain, granted)
                return await self._send(request, move, [w for w in wishes if w not in granted])
        return await self._send(replace(self.scope, query=plain), move, list(wishes))

    def _allows(self, wish: str, move: Move, anchor: Snippet | None) -> bool:
        if wish == "speaker" and self.scope.speaker not in (None, move.speaker):
            return False
        return wish in self.backend.supports and (wish != "around" or anchor is not None)

    def _narrowed(self, query: str, granted: dict[str, Any]) -> Request:
        ends = {
            name: tighter(granted[name], bound, key=instant)
            for name, tighter in (("since", max), ("until", min))
            if name in granted and (bound := getattr(self.scope, name))
        }
        return replace(self.scope, query=query, **(granted | ends))

    async def _send(self, request: Request, move: MoveRecord, ignored: list[str]) -> Found:
        move = move.model_copy(update={"ignored": ignored})
        if request.since and request.until and instant(request.since) > instant(request.until):
            return Found(move, [])
        limits = self.timeout, self.deadline
        if self.pool and not (request.order != "relevance" or request.around or request.spread):
            hits = await self.pool.search(self.backend, request, self.seen, *limits)
        else:
            hits = await self.backend.search(request, *limits)
        is_full, ends = len(hits) >= request.k, (self.scope.since, self.scope.until)
        if (request.since, request.until) != ends:
            # A bare day is each message's own. So a move's end can be the tighter one in UTC, and
            # still let in a message of another zone that the caller's end keeps out.
            hits = [hit for hit in hits if not hit.time or in_period(hit.time, *ends)]
        return Found(move, hits, is_full)


def _with_line_opened(found: Found, seen: Sequence[Snippet]) -> Found:
    """A move around a line of an outline first gives the text from which the line was cut."""
    line = next((snippet for snippet in seen[::-1] if snippet.id == found.move.around), None)
    if line is None or line.cut_from is None:
        return found
    whole = line.model_copy(update={"text": line.cut_from, "cut_from": None})
    return found._replace(hits=[whole, *(hit for hit in found.hits if hit.id != whole.id)])


class Allowance:
    """`k` snippets, or `round_tokens` of them from a backend that serves single turns."""

    def __init__(
        self,
        settings: Settings,
        round_tokens: int | None,
        steps: Sequence[Step],
        *,
        is_pooled: bool = False,
    ) -> None:
        # Another backend's hits may be whole pages, of which a round still reads five.
        is_outside = is_pooled and not round_tokens
        self._least = DEFAULT_K if is_outside and settings.token_budget is None else 1
        round_tokens = ROUND_TOKENS if is_outside else round_tokens
        spent = sum(step.usage.context_tokens for step in steps)
        self._sessions = frozenset(snippet.session for step in steps for snippet in step.snippets)
        self._in_run = min(settings.token_budget or _UNLIMITED, _UNLIMITED) - spent
        self._for_turns = self._for_documents = float("inf")
        self.k = int(settings.k or DEFAULT_K)
        if settings.k is None and round_tokens:
            rounds_left = max(1, settings.max_rounds - sum(s.action == "retrieve" for s in steps))
            is_last_of_budget = settings.token_budget is not None and rounds_left == 1
            self._for_turns = self._in_run if is_last_of_budget else min(round_tokens, self._in_run)
            # A question over separate documents is answered in hops, so there the budget is spread.
            self._for_documents = min(self._for_turns, self._in_run / rounds_left)
            self.k = max(DEFAULT_K, int(min(self._for_turns, 1e6)) // _SHORT_TURN_TOKENS)

    def take(self, found: Sequence[Found]) -> tuple[list[str], int, bool]:
        """Return the ids of the best hits that fit, their tokens, and whether the budget is spent.

        Each next hit is from the move that has spent least. So the first move's best hit is taken
        first, whenever the run's budget has room for it.
        """
        taken: dict[str, Snippet] = {}
        tokens, over_budget, sessions = 0, False, set(self._sessions)
        runs_on = any(is_running_text(one.hits) for one in found)
        in_round = self._for_turns if runs_on else self._for_documents
        queues, spent = [deque(one.hits) for one in found], [0] * len(found)
        while len(taken) < self.k and (waiting := [n for n, hits in enumerate(queues) if hits]):
            limit = self._in_run if len(taken) < self._least else min(self._in_run, in_round)
            if limit - tokens < _LEAST_USEFUL_TOKENS and taken:
                break
            poorest = min(waiting, key=spent.__getitem__)
            if (hit := queues[poorest].popleft()).id in taken:
                continue
            cost = snippet_tokens(hit, sessions)
            fits_run = tokens + cost <= self._in_run
            over_budget |= not fits_run
            if tokens + cost <= limit:
                taken[hit.id] = hit
                sessions.add(hit.session)
                tokens += cost
                spent[poorest] += cost
            elif found[poorest].move.is_listing:  # a ranking may pass over a long hit
                queues[poorest].clear()
        left = self._in_run - tokens
        no_room = over_budget and (not taken or left < tokens / len(taken))
        return list(taken), tokens, no_room or (bool(taken) and left < _LEAST_USEFUL_TOKENS)


def _recorded(found: Found, taken: Container[str]) -> MoveRecord:
    """Return the move with what the round took of its hits, and what it left."""
    move, hits, is_full = found
    if move.is_listing and hits and hits[0].id not in taken:
        taken = ()  # a later hit that another move brought must not pass for the first
    left = [hit for hit in hits if hit.id not in taken]
    unread = hits[-1].match.unread if hits and hits[-1].match else None
    if unread is not None:
        all_count = move.is_listing or move.spread  # such a search returns no padding
        unread += sum(all_count or hit.match.relevance >= _REAL_MATCH for hit in left if hit.match)
    changes = {
        "snippet_ids": [hit.id for hit in hits if hit.id in taken],
        "unread": unread,
        "exhausted": unread == 0 and not left and not is_full,
    }
    return move.model_copy(update=changes)
