"""How much one round may take."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from memr3.controller.settings import Settings
from memr3.llm.tokens import snippet_tokens
from memr3.types import MoveRecord, Snippet, Step

DEFAULT_K = 5
_UNLIMITED = 1e12
_SHORT_TURN_TOKENS = 14
_LEAST_USEFUL_TOKENS = 8


class Taken(NamedTuple):
    snippets: list[Snippet]
    tokens: int
    budget_is_spent: bool


class Allowance:
    """`k` snippets, or `round_tokens` of them from a backend that serves single turns."""

    def __init__(self, settings: Settings, round_tokens: int | None, steps: Sequence[Step]) -> None:
        spent = sum(step.usage.context_tokens for step in steps)
        self._sessions = {snippet.session for step in steps for snippet in step.snippets}
        self._in_run = min(settings.token_budget or _UNLIMITED, _UNLIMITED) - spent
        self._for_turns = self._for_documents = float("inf")
        self.k = int(settings.k or DEFAULT_K)
        if settings.k is None and round_tokens:
            rounds_left = max(1, settings.max_rounds - sum(s.action == "retrieve" for s in steps))
            is_last_of_budget = settings.token_budget is not None and rounds_left == 1
            self._for_turns = self._in_run if is_last_of_budget else min(round_tokens, self._in_run)
            # A question over documents is answered in hops, so there the budget is spread.
            self._for_documents = min(self._for_turns, self._in_run / rounds_left)
            self.k = max(DEFAULT_K, int(min(self._for_turns, 1e6)) // _SHORT_TURN_TOKENS)

    def take(self, moves: Sequence[MoveRecord], found: Sequence[Sequence[Snippet]]) -> Taken:
        """Return the best hits that fit. Each next one is from the move that has spent least."""
        taken: dict[str, Snippet] = {}
        tokens, over_budget = 0, False
        is_talk = any(hit.speaker for hits in found for hit in hits)
        in_round = self._for_turns if is_talk else self._for_documents
        queues, spent = [deque(hits) for hits in found], [0] * len(found)
        while len(taken) < self.k and (waiting := [n for n, hits in enumerate(queues) if hits]):
            if min(self._in_run, in_round) - tokens < _LEAST_USEFUL_TOKENS and taken:
                break
            poorest = min(waiting, key=spent.__getitem__)
            if (hit := queues[poorest].popleft()).id in taken:
                continue
            cost = snippet_tokens(hit, self._sessions)
            fits_run = tokens + cost <= self._in_run
            over_budget |= not fits_run
            if fits_run and (tokens + cost <= in_round or not taken):
                taken[hit.id] = hit
                self._sessions.add(hit.session)
                tokens += cost
                spent[poorest] += cost
            elif moves[poorest].is_listing:  # a ranking may pass over a long hit; a listing not
                queues[poorest].clear()
        left = self._in_run - tokens
        no_room = over_budget and (not taken or left < tokens / len(taken))
        is_spent = no_room or (bool(taken) and left < _LEAST_USEFUL_TOKENS)
        return Taken(list(taken.values()), tokens, is_spent)
