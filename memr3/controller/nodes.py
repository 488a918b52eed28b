"""The four nodes. Each takes the state and returns only what it changed."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from inspect import iscoroutinefunction
from typing import Any, TypeVar

from langgraph.types import Command

from memr3.backends.function import accepted
from memr3.backends.masking import MaskedBackend
from memr3.backends.waiting import awaited
from memr3.calls import call, compute
from memr3.controller.allowance import Allowance
from memr3.controller.context import StepContext, start_run
from memr3.controller.router import route
from memr3.controller.settings import Settings
from memr3.controller.state import State
from memr3.errors import MemR3Error
from memr3.reasoners.protocol import Reasoner
from memr3.text.followup import standalone
from memr3.types import Action, Request, Snippet

T = TypeVar("T")

_REREAD = 5


async def _consult(method: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Call a reasoner's method, on a real event loop unless it is marked as needing none."""
    work = partial(method, *args)
    return await (work() if hasattr(method, "needs_no_loop") else awaited(work))


@dataclass(frozen=True)
class Node:
    backend: MaskedBackend
    reasoner: Reasoner
    settings: Settings


class RouterNode(Node):
    async def __call__(self, state: State) -> Command[Action]:
        run = state["run"]
        rule = route(run["progress"], self.settings)
        routed = {**run, "reason": rule.reason, "stop_reason": rule.stop_reason}
        return Command(goto=rule.action, update={"run": routed})


class RetrieveNode(Node):
    """Search, drop what the run has seen, and have the reasoner read the rest."""

    async def __call__(self, state: State) -> State:
        context = StepContext(state.get("run") or start_run(state), self.settings, "retrieve")
        step, progress = context.step, context.progress
        progress["rounds"] += 1
        progress["reflections"] = 0
        with context.guarded():
            await self._search(context)
            progress["empty_searches"] = 0 if step.snippets else progress["empty_searches"] + 1
            context.run["query"] = None
            if step.snippets:
                reading = await _consult(self.reasoner.read, context.situation(), step.snippets)
                await compute(context.take, reading)
                settled = not (context.earlier or step.dropped or context.tracker.open_gaps)
                if settled and reading.draft and self.settings.use_draft:
                    context.run["draft"] = context.tracker.cite(reading.draft)
        return {"run": context.finish()}

    async def _search(self, context: StepContext) -> None:
        question, step = context.question, context.step
        step.query = await self._query(context)
        seen = frozenset(s.id for s in context.tracker.snippets if self.settings.mask)
        allowance = Allowance(self.settings, self.backend.round_tokens, context.earlier)
        request = Request(
            query=step.query,
            k=allowance.k,
            exclude=seen,
            user=question.user,
            session=question.session,
            since=question.since,
            until=question.until,
            now=question.now,
            speaker=question.speaker,
            where=question.where,
        )
        hits = await self.backend.search(request, self.settings.timeout, context.deadline)
        step.masked = len(seen)
        step.snippets, step.usage.context_tokens, budget_is_spent = await compute(
            allowance.take, hits
        )
        if budget_is_spent:
            context.progress["spent"] = "token"

    async def _query(self, context: StepContext) -> str:
        refined = context.run["query"] if self.settings.refine else None
        if refined and not self.settings.paper:
            return refined
        question = standalone(context.question.text, context.question.history)
        additions = [refined] if context.earlier else await self._hints(context)
        return " ".join([question, *(text for text in additions if text and text != question)])

    async def _hints(self, context: StepContext) -> list[str]:
        if (hints := self.settings.hints) is None:
            return []
        scope = {"user": context.question.user} if accepted(hints, ["user"]) else {}
        work = partial(hints, context.question.text, **scope)
        forms = (None, work) if iscoroutinefunction(hints) else (work, None)
        timeout = min(filter(None, (context.seconds_left(), self.settings.timeout)), default=None)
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


class ReflectNode(Node):
    """Have the reasoner think over what it holds. Nothing is retrieved."""

    async def __call__(self, state: State) -> State:
        context = StepContext(state["run"], self.settings, "reflect")
        context.progress["reflections"] += 1
        context.progress["rounds"] += self.settings.paper
        with context.guarded():
            reread = self._to_reread(context)
            reading = await _consult(self.reasoner.reflect, context.situation(), reread)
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
        context = StepContext(run, self.settings, "answer")
        text, stop_reason = None, run["stop_reason"] or "unresolved"
        if context.tracker.evidence and not (run["gather"] or self.reasoner.extractive):
            with context.guarded():
                if not (text := run["draft"]):
                    context.seconds_left()
                    worded = await _consult(self.reasoner.answer, context.situation())
                    text = context.tracker.cite(worded)
        return {"answer": context.answer(stop_reason, text).model_dump(mode="json")}
