"""The ways to answer a question. To add one, write a function and list it in `METHODS`."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from langchain_core.messages import SystemMessage

from memr3.api import MemR3
from memr3.backends.masking import MaskedBackend
from memr3.chat.client import ChatClient
from memr3.core.calls import run_blocking
from memr3.core.errors import MemR3Error
from memr3.core.times import instant
from memr3.core.types import Answer, Gap, Request, Snippet, Step, Usage
from memr3.eval.records import Variant
from memr3.eval.retrievers import RERANKED, fill
from memr3.memory.store import Memory
from memr3.notes.stack import LAYERS
from memr3.prompts.budget import within_budget
from memr3.reasoners.extractive import quoted_answer
from memr3.reasoners.model_prompt import instructions, label, reading_prompt
from memr3.reasoners.model_reply import to_wording
from memr3.reasoners.protocol import Situation

SWEPT = ("k", "max_rounds", "token_budget")  # the settings that can be swept
READER_PARTS = {"no-token-matching": "keys", "no-lstm": "lstm"}  # what each method leaves out
LAYER_METHODS = (*LAYERS, "forgetting", "clues")
ONE_ROUND_TOKENS = 1280  # the paper's five chunks of 256

_SHORT_TURN_TOKENS = 20
_FORGETTING_DAYS = 30

Answerer = Callable[[str, datetime | None], Answer]  # from a question and the time of asking


class Haystack(NamedTuple):
    """All that a method is given for one conversation. It holds no gold label."""

    messages: Sequence[Snippet]
    backend: Any
    model: Any
    timeout: float | None
    embeddings: Any = None  # for ranking another backend's pool

    def search(
        self, question: str, now: datetime | None, k: int | None, budget: int | None
    ) -> list[Snippet]:
        """The best hits, up to `k` of them and up to the first that does not fit the budget."""
        backend = MaskedBackend(self.backend)
        depth = k or (
            RERANKED if backend.name == "RAG" else (budget or 0) // _SHORT_TURN_TOKENS + 1
        )
        while True:
            hits = run_blocking(backend.search(Request(question, depth, now=now), self.timeout))
            kept, _ = within_budget(hits, budget)
            if k or len(kept) < depth:
                return kept
            depth *= 2


class Method(NamedTuple):
    start: Callable[[Variant, Haystack], Answerer]  # called once for each haystack
    takes: tuple[str, ...]  # the fields of `Variant` that it heeds
    fixed: Mapping[str, Any] = {}
    like: str | None = None  # the method that this one is, but for `fixed`


def one_call_instructions() -> str:
    """The loop's rules for answering, which baselines get too so that prompts are equal."""
    return f"{instructions('answer')}\n- Here the evidence is the snippets. Cite them like [s1]."


def _one_call(
    model: ChatClient | None, question: str, now: datetime | None, snippets: Sequence[Snippet]
) -> Answer:
    answer = Answer(question=question, text="", snippets=list(snippets), stop_reason="complete")
    if not snippets:  # as in the loop, no call is made for an answer with nothing to go on
        answer.text = quoted_answer(answer)
    elif model:
        situation = Situation(question, now, gaps=[Gap(id="g1", text=question)])
        shown = reading_prompt(situation, label(snippets), reflecting=False)[-1]
        prompt = [SystemMessage(one_call_instructions()), shown]
        try:
            answer.text = run_blocking(model.text(prompt, to_wording, usage=answer.usage))
        except MemR3Error as error:
            error.partial = answer
            raise
    return answer


def _full_context(variant: Variant, haystack: Haystack) -> Answerer:
    return partial(_one_call, haystack.model, snippets=haystack.messages)


def _one_search(variant: Variant, haystack: Haystack) -> Answerer:
    def answer(question: str, now: datetime | None) -> Answer:
        hits = haystack.search(question, now, variant.k, variant.token_budget)
        found = _one_call(haystack.model, question, now, hits)
        found.steps = [Step(action="retrieve", reason="start", query=question)]
        return found

    return answer


def _middleware(variant: Variant, haystack: Haystack) -> Answerer:
    """What the agent middleware puts into the prompt. A model only answers from that."""
    size = variant.model_dump(include={"max_tokens"}, exclude_none=True)
    middleware: Any = MemR3(haystack.backend).as_middleware(remember=False, **size)

    def answer(question: str, now: datetime | None) -> Answer:
        recalled = run_blocking(middleware.recall({"question": question, "user": None, "now": now}))
        lines = [one.model_copy(update={"id": f"standing:{one.id}"}) for one in recalled.standing]
        return _one_call(haystack.model, question, now, lines + [hit for hit, _ in recalled.hits])

    return answer


def _loop(variant: Variant, haystack: Haystack, **options: Any) -> Answerer:
    backend = haystack.backend
    if part := READER_PARTS.get(variant.method):
        retrieve, tokens = partial(backend.retrieve_without, part), backend.round_tokens
        backend = SimpleNamespace(
            retrieve=retrieve, round_tokens=tokens, supports=backend.supports, pool=0
        )
    build: Any = MemR3.paper if variant.method == "memr3-paper" else MemR3
    options |= variant.model_dump(include=set(_LOOP) - {"retriever"}, exclude_none=True)
    options |= {"timeout": haystack.timeout, "embeddings": haystack.embeddings}
    controller = build(backend, haystack.model, **options)
    return lambda question, now: controller.ask(question, now=now)


class LayeredLoop:
    """The loop over the store with one layer switched on.

    The layer lives in a copy in RAM, so the store that other methods share stays as it is.
    """

    round_tokens, pool, supports = Memory.round_tokens, Memory.pool, Memory.supports

    def __init__(self, variant: Variant, haystack: Haystack) -> None:
        self._haystack, layer = haystack, variant.method
        self._copy = Memory(
            embeddings=None,
            layers=layer if layer in LAYERS else None,
            forgetting=_FORGETTING_DAYS if layer == "forgetting" else None,
        )
        fill(self._copy, haystack.messages)
        self._latest = max((m.time for m in haystack.messages if m.time), key=instant, default=None)
        self._hints = self._copy.clues(haystack.model) if layer == "clues" else None
        self._answer = _loop(variant, haystack._replace(backend=self), hints=self._hints)
        self._lock, self._is_ready = threading.Lock(), layer in ("links", "forgetting")
        self._spent = self._billed = Usage()

    def __call__(self, question: str, now: datetime | None) -> Answer:
        with self._lock:
            if not self._is_ready:  # after a failure, the next question resumes this
                self._spent = self._copy.consolidate(self._haystack.model).usage
                self._is_ready = True
        found = self._answer(question, now)
        with self._lock:  # what consolidation and clues cost is billed once, so that totals hold it
            total = self._spent + (self._hints.usage if self._hints else Usage())
            found.usage += Usage(**{name: n - getattr(self._billed, name) for name, n in total})
            self._billed = total
        return found

    def retrieve(self, request: Request) -> list[Snippet]:
        return self._copy.retrieve_over(
            lambda wider: self._haystack.backend.retrieve(replace(wider, now=request.now)),
            replace(request, now=request.now or self._latest),
        )

    def __del__(self) -> None:
        self._copy.close()


_SEARCH = ("retriever", "k", "token_budget")
_LOOP = (*_SEARCH, "max_rounds", "mask", "refine", "reflect")

METHODS: dict[str, Method] = {
    "full-context": Method(_full_context, ()),
    "bm25": Method(_one_search, _SEARCH, {"retriever": "bm25"}, "single"),
    "rag": Method(_one_search, _SEARCH, {"retriever": "rag"}, "single"),
    "rag-rerank": Method(_one_search, _SEARCH, {"retriever": "rag-rerank"}, "single"),
    "single": Method(_one_search, _SEARCH),
    "memr3": Method(_loop, _LOOP),
    "memr3-paper": Method(_loop, _LOOP),
    "no-mask": Method(_loop, _LOOP, {"mask": False}, "memr3"),
    "no-refinement": Method(_loop, _LOOP, {"refine": False}, "memr3"),
    "no-reflect": Method(_loop, _LOOP, {"reflect": False}, "memr3"),
    "middleware": Method(_middleware, ("retriever", "max_tokens"), {"retriever": "store"}),
    **{name: Method(_loop, _LOOP, {"retriever": "store"}) for name in READER_PARTS},
    **{name: Method(LayeredLoop, _LOOP, {"retriever": "store"}) for name in LAYER_METHODS},
}
