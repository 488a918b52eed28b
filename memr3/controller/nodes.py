"""The four nodes. Each takes the state and returns only what it changed."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf

from langgraph.types import Command

from memr3.backends.masking import MaskedBackend
from memr3.backends.pool import Pool
from memr3.controller.outline import retrieve_and_outline, with_outline
from memr3.controller.question import Question, read_question
from memr3.controller.retrieval import may_miss, round_moves
from memr3.controller.router import route
from memr3.controller.settings import Settings
from memr3.controller.state import Plan, Progress, Route, Run, State
from memr3.controller.tracker import Tracker
from memr3.core.calls import compute, seconds_left
from memr3.core.errors import MemR3Error, OutOfTimeError
from memr3.core.spoken import evidence_in_spoken_order
from memr3.core.types import Action, Answer, Snippet, Step, StopReason, Usage
from memr3.reasoners.extractive import NOTHING_READ, quoted_answer, with_sources
from memr3.reasoners.protocol import Reading, Reasoner, Situation
from memr3.text.intents import read_intent, speaks_of_self
from memr3.text.questions import asks_about_the_asker, shows_its_asker
from memr3.text.words import terms

_REREAD = 5
_STANDING_TOKENS = 200


@dataclass(frozen=True)
class Node:
    backend: MaskedBackend
    reasoner: Reasoner
    settings: Settings
    pool: Pool | None = None


class RouterNode(Node):
    async def __call__(self, state: State) -> Command[Action]:
        rule = route(state["run"]["progress"], self.settings)
        chosen = Route(reason=rule.reason, stop_reason=rule.stop_reason)
        return Command(goto=rule.action, update={"run": state["run"], "route": chosen})


class RetrieveNode(Node):
    """Search, drop what the run has seen, and have the reasoner read the rest."""

    async def __call__(self, state: State) -> State:
        work = StepInHand(self, state, "retrieve")
        run, step, deadline = work.run, work.step, work.deadline
        with work.guarded():
            if not run.steps and _needs_asker(run.question):
                own = await self.backend.own_speakers(run.question.request)
                run = work.run = run.model_copy(update={"own": own})
            supports = self.backend.supports
            step.moves = await round_moves(run, step, self.settings, supports, deadline)
            if getattr(self.reasoner, "reads_outlines", False):
                step.moves = with_outline(step.moves, run, self.backend, self.pool, self.settings)
            step.query = "; ".join(dict.fromkeys(m.query for m in step.moves if m.query)) or None
            reach = self.backend, self.pool, self.settings, deadline
            if await retrieve_and_outline(run, step, *reach):
                work.spent = "token"
            may_hide = not run.steps and _may_hide_asker(run.question, step.snippets)
            if may_hide and await self.backend.own_speakers(run.question.request) is None:
                run = work.run = run.model_copy(update={"own": None})
            if step.snippets:
                reading = await self.reasoner.read(await work.situation(), step.snippets)
                await compute(work.take, reading)
            elif run.plan.lists and not work.spent:  # the lists that waited for more are whole
                work.tracker.close(run.plan.lists)
                work.plan.draft = run.plan.draft
            seconds_left(deadline)
        return {"run": work.finished().model_dump(mode="json")}


class ReflectNode(Node):
    """Have the reasoner think over what it holds. Nothing is retrieved."""

    async def __call__(self, state: State) -> State:
        work = StepInHand(self, state, "reflect")
        with work.guarded():
            reading = await self.reasoner.reflect(await work.situation(), self._to_reread(work.run))
            await compute(work.take, reading)
            seconds_left(work.deadline)
        return {"run": work.finished().model_dump(mode="json")}

    def _to_reread(self, run: Run) -> list[Snippet]:
        """Return the best uncited snippets by rank, or none if the run has reflected before."""
        if self.settings.paper or any(step.action == "reflect" for step in run.steps):
            return []
        cited = {item.snippet_id for step in run.steps for item in step.evidence}
        ranked = [pair for step in run.steps for pair in enumerate(step.snippets)]
        best_first = {hit.id: hit for _, hit in sorted(ranked, key=lambda pair: pair[0])}
        return [hit for hit in best_first.values() if hit.id not in cited][:_REREAD]


class AnswerNode(Node):
    """Word the answer from the evidence. With no model, time or evidence, quote what there is."""

    async def __call__(self, state: State) -> State:
        work, text = StepInHand(self, state, "answer"), None
        if work.tracker.evidence and work.model_words_answer and not (text := work.run.plan.draft):
            with work.guarded():
                seconds_left(work.deadline)
                text = work.tracker.cite(await self.reasoner.answer(await work.situation()))
        answer = _answer(work.finished(), state["route"]["stop_reason"] or "unresolved", text)
        return {"answer": answer.model_dump(mode="json")}


class StepInHand:
    """The step that a node is making. `run` is the run before it, and is never changed."""

    def __init__(self, node: Node, state: State, action: Action) -> None:
        self._node, self._settings, self._began = node, node.settings, time.monotonic()
        self.run = run = Run.model_validate(state["run"]) if "run" in state else _new_run(state)
        self.step = Step(action=action, reason=state["route"]["reason"] if run.steps else "start")
        self.tracker = Tracker(run.question.text, run.steps)
        self.plan = Plan(leading=run.plan.leading)
        self.proposal, self.spent = run.progress["proposal"], run.progress["spent"]
        self.model_words_answer = not (run.gather or node.reasoner.extractive)
        # Only the steps' own time counts, so that a run resumed tomorrow has what it had left.
        budget, used = node.settings.time_budget, sum(step.usage.seconds for step in run.steps)
        self.deadline = None if budget is None else self._began + budget - used

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """End the step if time runs out. Any other error gets the run so far as its `partial`."""
        try:
            yield
        except OutOfTimeError:
            self.spent = "time"
        except MemR3Error as error:
            error.partial = _answer(self.finished(), "unresolved")
            raise

    async def situation(self) -> Situation:
        """Return what the reasoner is shown, with standing memory if it may word the answer."""
        settings, backend, question = self._settings, self._node.backend, self.run.question
        standing: Sequence[Snippet] = ()
        may_word = settings.use_draft or self.step.action == "answer"
        if may_word and self.model_words_answer and not settings.paper:
            share = int(min(_STANDING_TOKENS, (settings.token_budget or inf) / 8)) or 1
            lines = await backend.standing(question.request, share)
            in_prompt = {hit.text for hit in self.step.snippets}
            standing = [line for line in lines if line.text not in in_prompt]
        return Situation(
            question=question.text,
            intent=self.run.intent,
            now=question.now,
            me=question.me,
            own=self.run.own,
            history=question.history,
            filters=question.filters,
            evidence=list(self.tracker.evidence),
            gaps=self.tracker.open_gaps,
            rounds=[step.moves for step in (*self.run.steps, self.step) if step.moves],
            seen=self.tracker.snippets,
            standing=standing,
            last_round=self._progress()["rounds"] >= settings.max_rounds or bool(self.spent),
            deadline=self.deadline,
            usage=self.step.usage,
        )

    def take(self, reading: Reading) -> None:
        """Keep what the tracker accepts of a reading's evidence and gaps, and plan by it."""
        step, tracker, moves = self.step, self.tracker, list(reading.moves)
        tracker.apply(reading, step)
        is_repeat = all(any(vars(m).items() <= vars(s).items() for s in step.moves) for m in moves)
        if is_repeat and step.moves and all(move.unread == 0 for move in step.moves):
            tracker.close(tracker.lists)
        self.plan = Plan(moves=moves, lists=tracker.lists, leading=list(reading.leading))
        if reading.draft and self._settings.use_draft and not step.dropped:
            cited = tracker.cite(reading.draft)
            # Beside an open gap, only a draft that rests on evidence is trusted.
            self.plan.draft = cited if not tracker.open_gaps or "[e" in cited else None
        self.proposal = reading.action
        lost_all = step.dropped and not tracker.evidence
        if lost_all and (step.action, reading.action) == ("retrieve", "answer"):
            self.proposal = "reflect"  # it rereads, so a misquote can be put right

    def finished(self) -> Run:
        """Return the run with this step as its last."""
        self.step.gaps = self.tracker.changed_gaps()
        self.step.usage.seconds = time.monotonic() - self._began
        changes = {"steps": [*self.run.steps, self.step], "progress": self._progress()}
        return self.run.model_copy(update=changes | {"plan": self.plan})

    def _progress(self) -> Progress:
        """Return the counts that the Router goes by, with this step counted."""
        before, step = self.run.progress, self.step
        searches, reflects = step.action == "retrieve", step.action == "reflect"
        return Progress(
            open_gaps=len(self.tracker.open_gaps),
            rounds=before["rounds"] + (searches or (reflects and self._settings.paper)),
            empty_searches=0 if step.snippets else before["empty_searches"] + searches,
            reflections=0 if searches else before["reflections"] + reflects,
            spent=self.spent,
            proposal=self.proposal,
            may_miss=self._settings.reads_on
            and may_miss([*self.run.steps, step], is_complete=not self.tracker.open_gaps),
        )


def _new_run(state: State) -> Run:
    question = read_question(state)
    intent = read_intent(question.text, question.history, question.me, question.now)
    return Run(question=question, intent=intent, gather=bool(state.get("gather")))


def _needs_asker(question: Question) -> bool:
    """Return whether the question has an "I", and the caller has not said who that is."""
    has_i = speaks_of_self(question.text) or asks_about_the_asker(question.text)
    return has_i and not (question.me or question.speaker)


def _may_hide_asker(question: Question, hits: Sequence[Snippet]) -> bool:
    """Return whether it names no speaker, in a language where an "I" would go unnoticed."""
    if question.me or question.speaker or shows_its_asker(question.text):
        return False
    names = {term for hit in hits for term in terms(hit.speaker or "")}
    return names.isdisjoint(terms(question.text))


def _answer(run: Run, stop_reason: StopReason, text: str | None = None) -> Answer:
    """Return the run as an `Answer`. With no `text`, the evidence is quoted."""
    tracker = Tracker(run.question.text, run.steps)
    answer = Answer(
        question=run.question.text,
        text=with_sources(text or "", tracker.evidence),
        evidence=tracker.evidence,
        gaps=tracker.open_gaps,
        snippets=tracker.snippets,
        steps=run.steps,
        stop_reason=stop_reason,
        usage=sum((step.usage for step in run.steps), Usage()),
        extractive=not text,
    )
    if not text:
        is_unread = run.progress["spent"] and not answer.snippets
        answer.text = NOTHING_READ if is_unread else _quoted(run, answer)
    return answer


def _quoted(run: Run, answer: Answer) -> str:
    places = {id_: place for place, id_ in enumerate(run.plan.leading)}
    evidence = sorted(answer.evidence, key=lambda item: places.get(item.snippet_id or "", inf))
    if run.intent.is_history and not places:
        evidence = evidence_in_spoken_order(evidence, answer.snippets)
    answer = answer.model_copy(update={"evidence": evidence})
    return quoted_answer(answer, run.question.filters, own=run.own)
