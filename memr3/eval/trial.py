"""One method on one question: ask it blind, then score it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from memr3.errors import MemR3Error
from memr3.eval import judge, overlap
from memr3.eval.credit import gold_quotes, running_costs, shown_at
from memr3.eval.data import Question
from memr3.eval.methods import METHODS, Asked, search
from memr3.eval.records import Arm, Record
from memr3.eval.shelf import Entry, Shelf
from memr3.llm.client import ChatClient
from memr3.types import Answer, Snippet, Usage


@dataclass(frozen=True)
class Bench:
    dataset: str
    shelf: Shelf
    model: ChatClient | None
    judge: ChatClient | None
    timeout: float | None

    def trial(self, arm: Arm, question: Question) -> Record:
        """A retriever that cannot be built ends the run. A question that fails is recorded."""
        record = Record(method=arm.label, question_id=question.id)
        with self.shelf.borrow(arm.retriever, question.haystack) as entry:
            asked = self._blind(question, entry)
            if arm.label not in entry.answerers:
                entry.answerers[arm.label] = METHODS[arm.method].start(arm, asked)
            began = time.perf_counter()
            try:
                answer = entry.answerers[arm.label](asked)
            except Exception as error:
                record.error = f"{type(error).__name__}: {error}"
                if isinstance(error, MemR3Error) and error.partial:
                    record.usage = error.partial.usage
                return record
            record.usage = answer.usage.model_copy(update={"seconds": time.perf_counter() - began})
        _score_context(record, arm, answer, question, entry.messages)
        if self.model:
            self._score_answer(record, overlap.without_citations(answer.text), question)
        return record

    def costs(self, retriever: str | None, question: Question, budget: int) -> list[int]:
        """What one search spends, hit by hit, within `budget`."""
        with self.shelf.borrow(retriever, question.haystack) as entry:
            try:
                return running_costs(search(self._blind(question, entry), None, budget))
            except MemR3Error:
                return []  # the baseline's own trial records it

    def _blind(self, question: Question, entry: Entry) -> Asked:
        messages = self.shelf.haystacks[question.haystack]
        return Asked(question.text, question.now, messages, entry.backend, self.model, self.timeout)

    def _score_answer(self, record: Record, text: str, question: Question) -> None:
        record.answer = text
        if not question.answers:
            return
        category = question.category if self.dataset == "locomo" else None
        record.f1 = max(overlap.f1(text, gold, category) for gold in question.answers)
        record.bleu1 = max(overlap.bleu1(text, gold) for gold in question.answers)
        if self.judge:
            record.judge_usage = Usage()
            record.verdicts = judge.grade(self.judge, question, text, record.judge_usage)


def _score_context(
    record: Record, arm: Arm, answer: Answer, question: Question, messages: Mapping[str, Snippet]
) -> None:
    budget = arm.token_budget or float("inf")
    costs = [cost for cost in running_costs(answer.snippets) if cost <= budget]
    context = answer.snippets[: len(costs)]
    places = {gold.id: shown_at(gold, context, messages) for gold in question.gold}
    record.found = {id_: costs[place] for id_, place in places.items() if place is not None}
    record.context_tokens = costs[-1] if costs else 0
    record.context = [snippet.id for snippet in context] if arm.retriever else []
    record.queries = [step.query or "" for step in answer.steps if step.action == "retrieve"]
    record.reflections = sum(step.action == "reflect" for step in answer.steps)
    record.stop_reason = answer.stop_reason if arm.loops else None
    record.quotes = gold_quotes(answer, question.gold, messages) if arm.loops else None
