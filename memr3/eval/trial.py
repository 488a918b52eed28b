"""Asks one method one question, with no gold label in sight, and scores the result."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from memr3.errors import MemR3Error
from memr3.eval import judge, word_overlap
from memr3.eval.coverage import gold_quotes, running_costs, shown_at
from memr3.eval.data import Question
from memr3.eval.methods import METHODS, MethodInput, search
from memr3.eval.records import Trial, Variant
from memr3.eval.retriever_pool import OpenRetriever, RetrieverPool
from memr3.llm.client import ChatClient
from memr3.types import Answer, Snippet, Usage


@dataclass(frozen=True)
class TrialRunner:
    dataset: str
    pool: RetrieverPool
    model: ChatClient | None
    judge: ChatClient | None
    timeout: float | None

    def trial(self, variant: Variant, question: Question) -> Trial:
        """Ask and score. A failed question is recorded; a retriever that fails to build raises."""
        record = Trial(method=variant.label, question_id=question.id)
        with self.pool.borrow(variant.retriever, question.haystack) as entry:
            asked = self._method_input(question, entry)
            if variant.label not in entry.answerers:
                entry.answerers[variant.label] = METHODS[variant.method].start(variant, asked)
            began = time.perf_counter()
            try:
                answer = entry.answerers[variant.label](asked)
            except Exception as error:
                record.error = f"{type(error).__name__}: {error}"
                if isinstance(error, MemR3Error) and error.partial:
                    record.usage = error.partial.usage
                return record
            record.usage = answer.usage.model_copy(update={"seconds": time.perf_counter() - began})
        _score_context(record, variant, answer, question, entry.messages)
        if self.model:
            self._score_answer(record, word_overlap.without_citations(answer.text), question)
        return record

    def costs(self, retriever: str | None, question: Question, budget: int) -> list[int]:
        """What one search spends, hit by hit, within `budget`."""
        with self.pool.borrow(retriever, question.haystack) as entry:
            try:
                return running_costs(search(self._method_input(question, entry), None, budget))
            except MemR3Error:
                return []  # the baseline's own trial records it

    def _method_input(self, question: Question, entry: OpenRetriever) -> MethodInput:
        messages = self.pool.haystacks[question.haystack]
        return MethodInput(
            question.text, question.now, messages, entry.backend, self.model, self.timeout
        )

    def _score_answer(self, record: Trial, text: str, question: Question) -> None:
        record.answer = text
        if not question.answers:
            return
        category = question.category if self.dataset == "locomo" else None
        record.f1 = max(word_overlap.f1(text, gold, category) for gold in question.answers)
        record.bleu1 = max(word_overlap.bleu1(text, gold) for gold in question.answers)
        if self.judge:
            record.judge_usage = Usage()
            record.verdicts = judge.grade(self.judge, question, text, record.judge_usage)


def _score_context(
    record: Trial,
    variant: Variant,
    answer: Answer,
    question: Question,
    messages: Mapping[str, Snippet],
) -> None:
    budget = variant.token_budget or float("inf")
    costs = [cost for cost in running_costs(answer.snippets) if cost <= budget]
    context = answer.snippets[: len(costs)]
    places = {gold.id: shown_at(gold, context, messages) for gold in question.gold}
    record.found = {id_: costs[place] for id_, place in places.items() if place is not None}
    record.context_tokens = costs[-1] if costs else 0
    record.context = [snippet.id for snippet in context] if variant.retriever else []
    record.queries = [step.query or "" for step in answer.steps if step.action == "retrieve"]
    record.reflections = sum(step.action == "reflect" for step in answer.steps)
    record.stop_reason = answer.stop_reason if variant.loops else None
    record.quotes = gold_quotes(answer, question.gold, messages) if variant.loops else None
