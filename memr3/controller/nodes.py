"""The four nodes. Each takes the state and returns only what it changed."""

from dataclasses import dataclass
from functools import partial
from inspect import iscoroutinefunction

from langgraph.types import Command

from memr3.backends.function import accepted
from memr3.backends.masking import MaskedBackend
from memr3.calls import call
from memr3.controller.allowance import Allowance
from memr3.controller.router import route
from memr3.controller.settings import Settings
from memr3.controller.state import State
from memr3.controller.turn import Turn, start_run
from memr3.errors import MemR3Error
from memr3.reasoners.protocol import Reasoner
from memr3.text.followup import standalone
from memr3.types import Action, Request, Snippet

_REREAD = 5


@dataclass(frozen=True)
class Node:
    backend: MaskedBackend
    reasoner: Reasoner
    settings: Settings


class Router(Node):
    async def __call__(self, state: State) -> Command[Action]:
        run = state["run"]
        action, reason, stop_reason = route(run["progress"], self.settings)
        return Command(
            goto=action, update={"run": {**run, "reason": reason, "stop_reason": stop_reason}}
        )


class Retrieve(Node):
    """Search, drop what the run has seen, and have the reasoner read the rest."""

    async def __call__(self, state: State) -> State:
        turn = Turn(state.get("run") or start_run(state), self.settings, "retrieve")
        step, progress = turn.step, turn.progress
        progress["rounds"] += 1
        progress["reflections"] = 0
        with turn.guarded():
            await self._search(turn)
            progress["empty_searches"] = 0 if step.snippets else progress["empty_searches"] + 1
            turn.run["query"] = None
            if step.snippets:
                reading = await self.reasoner.read(turn.situation(), step.snippets)
                turn.take(reading)
                settled = not (turn.earlier or step.dropped or turn.tracker.open_gaps)
                if settled and reading.draft and self.settings.use_draft:
                    turn.run["draft"] = turn.tracker.cite(reading.draft)
        return {"run": turn.finish()}

    async def _search(self, turn: Turn) -> None:
        question, step = turn.question, turn.step
        step.query = await self._query(turn)
        seen = frozenset(s.id for s in turn.tracker.snippets if self.settings.mask)
        allowance = Allowance(self.settings, self.backend.round_tokens, turn.earlier)
        request = Request(
            query=step.query,
            k=allowance.k,
            exclude=seen,
            user=question.user,
            session=question.session,
            since=question.since,
            until=question.until,
            now=question.now,
        )
        hits = await self.backend.search(request, self.settings.timeout, turn.deadline)
        step.masked = len(seen)
        step.snippets, step.usage.context_tokens, budget_is_spent = allowance.take(hits)
        if budget_is_spent:
            turn.progress["spent"] = "token"

    async def _query(self, turn: Turn) -> str:
        refined = turn.run["query"] if self.settings.refine else None
        if refined and not self.settings.paper:
            return refined
        question = standalone(turn.question.text, turn.question.history)
        additions = [refined] if turn.earlier else await self._hints(turn)
        return " ".join([question, *(text for text in additions if text and text != question)])

    async def _hints(self, turn: Turn) -> list[str]:
        if (hints := self.settings.hints) is None:
            return []
        scope = {"user": turn.question.user} if accepted(hints, ["user"]) else {}
        work = partial(hints, turn.question.text, **scope)
        forms = (None, work) if iscoroutinefunction(hints) else (work, None)
        timeout = min(filter(None, (turn.seconds_left(), self.settings.timeout)), default=None)
        try:
            found = await call(*forms, timeout=timeout)
            return [found] if isinstance(found, str) else [str(hint) for hint in found or ()]
        except MemR3Error:
            raise
        except Exception as error:
            turn.seconds_left()
            if isinstance(error, TimeoutError) and timeout:
                raise MemR3Error(f"hints gave no reply in {timeout:g} s. Raise timeout.") from error
            raise MemR3Error(f"hints failed: {type(error).__name__}: {error}") from error


class Reflect(Node):
    """Have the reasoner think over what it holds. Nothing is retrieved."""

    async def __call__(self, state: State) -> State:
        turn = Turn(state["run"], self.settings, "reflect")
        turn.progress["reflections"] += 1
        turn.progress["rounds"] += self.settings.paper
        with turn.guarded():
            turn.take(await self.reasoner.reflect(turn.situation(), self._to_reread(turn)))
        return {"run": turn.finish()}

    def _to_reread(self, turn: Turn) -> list[Snippet]:
        """Once in a run, the best uncited snippets. Scores of two searches do not compare."""
        if self.settings.paper or any(step.action == "reflect" for step in turn.earlier):
            return []
        cited = {item.snippet_id for item in turn.tracker.evidence}
        ranked = [pair for step in turn.earlier for pair in enumerate(step.snippets)]
        best_first = {hit.id: hit for _, hit in sorted(ranked, key=lambda pair: pair[0])}
        return [hit for hit in best_first.values() if hit.id not in cited][:_REREAD]


class Answer(Node):
    """Word the answer from the evidence. With no model, time or evidence, quote what there is."""

    async def __call__(self, state: State) -> State:
        run = state["run"]
        turn = Turn(run, self.settings, "answer")
        text, stop_reason = None, run["stop_reason"] or "unresolved"
        if turn.tracker.evidence and not (run["gather"] or self.reasoner.extractive):
            with turn.guarded():
                if not (text := run["draft"]):
                    turn.seconds_left()
                    text = turn.tracker.cite(await self.reasoner.answer(turn.situation()))
        return {"answer": turn.answer(stop_reason, text).model_dump(mode="json")}
