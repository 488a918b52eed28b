"""The four nodes. Each takes the state and returns only what it changed."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any, TypeVar

from langgraph.types import Command

from memr3.backends.masking import MaskedBackend
from memr3.backends.waiting import awaited
from memr3.calls import compute
from memr3.controller.context import StepContext, start_run
from memr3.controller.retrieval import retrieve
from memr3.controller.router import route
from memr3.controller.settings import Settings
from memr3.controller.state import RunState, State
from memr3.reasoners.protocol import Reasoner, Situation
from memr3.types import Action, Move, Snippet

T = TypeVar("T")

_REREAD = 5
_STANDING_TOKENS = 200


async def _consult(method: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Call a reasoner's method, on a real event loop unless it is marked as needing none."""
    work = partial(method, *args)
    return await (work() if hasattr(method, "needs_no_loop") else awaited(work))


@dataclass(frozen=True)
class Node:
    backend: MaskedBackend
    reasoner: Reasoner
    settings: Settings

    def _context(self, run: RunState, action: Action) -> StepContext:
        return StepContext(run, self.settings, self.backend.supports, action)

    async def _wording_situation(self, context: StepContext) -> Situation:
        """Return the situation, with standing memory if a model may word the answer from it."""
        settings, standing = self.settings, self.backend.standing
        words = settings.use_draft or context.step.action == "answer"
        skips = context.run["gather"] or self.reasoner.extractive or settings.paper
        if skips or not (standing and words):
            return context.situation()
        share = min(_STANDING_TOKENS, (settings.token_budget or inf) // 8) or 1
        scope = context.question.model_dump(exclude={"text", "now", "history"})
        find = partial(standing, max_tokens=share, query=context.question.text, **scope)
        return replace(context.situation(), standing=await compute(find))


class RouterNode(Node):
    async def __call__(self, state: State) -> Command[Action]:
        run = state["run"]
        rule = route(run["progress"], self.settings)
        routed = {**run, "reason": rule.reason, "stop_reason": rule.stop_reason}
        return Command(goto=rule.action, update={"run": routed})


class RetrieveNode(Node):
    """Search, drop what the run has seen, and have the reasoner read the rest."""

    async def __call__(self, state: State) -> State:
        context = self._context(state.get("run") or start_run(state), "retrieve")
        step, progress = context.step, context.progress
        progress["rounds"] += 1
        progress["reflections"] = 0
        with context.guarded():
            await retrieve(context, self.backend, await self._moves(context))
            progress["empty_searches"] = 0 if step.snippets else progress["empty_searches"] + 1
            if step.snippets:
                situation = await self._wording_situation(context)
                reading = await _consult(self.reasoner.read, situation, step.snippets)
                await compute(context.take, reading)
            elif not progress["spent"]:
                context.close_lists()
        return {"run": context.finish()}

    async def _moves(self, context: StepContext) -> Sequence[Move]:
        """Return the moves of the last reading. With none, the opening moves read on."""
        if not self.settings.refine:
            return []
        if context.before["moves"] or self.settings.paper:
            return [Move.model_validate(move) for move in context.before["moves"]]
        return await _consult(self.reasoner.plan, context.situation())


class ReflectNode(Node):
    """Have the reasoner think over what it holds. Nothing is retrieved."""

    async def __call__(self, state: State) -> State:
        context = self._context(state["run"], "reflect")
        context.progress["reflections"] += 1
        context.progress["rounds"] += self.settings.paper
        with context.guarded():
            reread = self._to_reread(context)
            situation = await self._wording_situation(context)
            reading = await _consult(self.reasoner.reflect, situation, reread)
            await compute(context.take, reading)
        return {"run": context.finish()}

    def _to_reread(self, context: StepContext) -> list[Snippet]:
        """Return the best uncited snippets by rank, or none if the run has reflected before."""
        if self.settings.paper or any(step.action == "reflect" for step in context.earlier):
            return []
        cited = {item.snippet_id for item in context.tracker.evidence}
        ranked = [pair for step in context.earlier for pair in enumerate(step.snippets)]
        best_first = {hit.id: hit for _, hit in sorted(ranked, key=lambda pair: pair[0])}
        return [hit for hit in best_first.values() if hit.id not in cited][:_REREAD]


class AnswerNode(Node):
    """Word the answer from the evidence. With no model, time or evidence, quote what there is."""

    async def __call__(self, state: State) -> State:
        run = state["run"]
        context = self._context(run, "answer")
        text, stop_reason = None, run["stop_reason"] or "unresolved"
        if context.tracker.evidence and not (run["gather"] or self.reasoner.extractive):
            with context.guarded():
                if not (text := run["draft"]):
                    context.seconds_left()
                    situation = await self._wording_situation(context)
                    worded = await _consult(self.reasoner.answer, situation)
                    text = context.tracker.cite(worded)
        return {"answer": context.answer(stop_reason, text).model_dump(mode="json")}
