"""The ways to answer a question. To add one, write a function and list it in `METHODS`."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, SystemMessage

from memr3.backends.masking import MaskedBackend
from memr3.calls import run_blocking
from memr3.errors import InputError, MemR3Error
from memr3.eval import layered
from memr3.eval.ablations import READER_PARTS, WithoutPart
from memr3.eval.records import Variant
from memr3.eval.retrievers import RERANKED
from memr3.llm.client import ChatClient
from memr3.llm.tokens import within_budget
from memr3.reasoners.extractive import quoted_answer
from memr3.reasoners.model_prompt import instructions, label, reading_prompt
from memr3.reasoners.model_reply import to_wording
from memr3.reasoners.protocol import Situation
from memr3.types import Answer, Gap, Request, Snippet, Step

ONE_ROUND_TOKENS = 1280  # the paper's five chunks of 256
_SHORT_TURN_TOKENS = 20


class MethodInput(NamedTuple):
    """All that a method is given. It holds no gold label."""

    question: str
    now: datetime | None
    messages: Sequence[Snippet]
    backend: Any
    model: ChatClient | None
    timeout: float | None


Answerer = Callable[[MethodInput], Answer]


class Method(NamedTuple):
    """`start` builds the answering function, once for each haystack."""

    start: Callable[[Variant, MethodInput], Answerer]
    takes: tuple[str, ...]  # the fields of `Variant` that it heeds
    fixed: Mapping[str, Any] = {}
    like: str | None = None  # the method that this one is, but for `fixed`


def search(asked: MethodInput, k: int | None, budget: int | None) -> list[Snippet]:
    """The best hits, up to `k` of them and up to the first that does not fit the budget."""
    backend = MaskedBackend(asked.backend)
    enough = RERANKED if backend.name == "RAG" else (budget or 0) // _SHORT_TURN_TOKENS + 1
    depth = k or enough
    while True:
        request = Request(asked.question, depth, now=asked.now)
        hits = run_blocking(backend.search(request, asked.timeout))
        kept, _ = within_budget(hits, budget)
        if k or len(kept) < depth:
            return kept
        depth *= 2


def one_call_instructions() -> str:
    """The loop's rules for answering, which baselines get too so that prompts are equal."""
    return f"{instructions('answer')}\n- Here the evidence is the snippets. Cite them like [s1]."


def one_call_prompt(asked: MethodInput, snippets: Sequence[Snippet]) -> list[BaseMessage]:
    situation = Situation(asked.question, asked.now, gaps=[Gap(id="g1", text=asked.question)])
    shown = reading_prompt(situation, label(snippets), reflecting=False)[-1]
    return [SystemMessage(one_call_instructions()), shown]


def _answer_from(asked: MethodInput, snippets: Sequence[Snippet], steps: list[Step]) -> Answer:
    answer = Answer(text="", snippets=list(snippets), steps=steps, stop_reason="complete")
    if not snippets:  # as in the loop, no call is made for an answer with nothing to go on
        answer.text = quoted_answer(asked.question, [])
    elif asked.model:
        prompt = one_call_prompt(asked, snippets)
        try:
            answer.text = run_blocking(asked.model.text(prompt, to_wording, usage=answer.usage))
        except MemR3Error as error:
            error.partial = answer
            raise
    return answer


def _full_context(variant: Variant, first: MethodInput) -> Answerer:
    return lambda asked: _answer_from(asked, asked.messages, [])


def _one_search(variant: Variant, first: MethodInput) -> Answerer:
    def answer(asked: MethodInput) -> Answer:
        step = Step(action="retrieve", reason="start", query=asked.question)
        return _answer_from(asked, search(asked, variant.k, variant.token_budget), [step])

    return answer


def _loop(variant: Variant, first: MethodInput) -> Answerer:
    from memr3.api import MemR3

    build: Any = MemR3.paper if variant.method == "memr3-paper" else MemR3
    settings = variant.model_dump(include=set(_LOOP) - {"retriever"}, exclude_none=True)
    controller = build(first.backend, first.model, timeout=first.timeout, **settings)
    return lambda asked: controller.ask(asked.question, now=asked.now)


def _layer(variant: Variant, first: MethodInput) -> Answerer:
    """The loop over the store with one layer switched on."""
    from memr3.api import MemR3

    if variant.method == "facts" and first.model is None:
        raise InputError("the method facts needs a model to extract them. Name one with --model.")
    backend = layered.Layered(variant.method, first.backend, first.messages, first.model)
    settings = variant.model_dump(include=set(_LOOP) - {"retriever"}, exclude_none=True)
    model: Any = first.model
    controller = MemR3(backend, model, hints=backend.hints, timeout=first.timeout, **settings)

    def answer(asked: MethodInput) -> Answer:
        backend.prepare()
        found = controller.ask(asked.question, now=asked.now)
        found.usage += backend.unbilled()
        return found

    return answer


def _middleware(variant: Variant, first: MethodInput) -> Answerer:
    """What the agent middleware puts into the prompt. A model only answers from that."""
    from memr3.api import MemR3

    size = variant.model_dump(include={"max_tokens"}, exclude_none=True)
    middleware: Any = MemR3(first.backend).as_middleware(remember=False, **size)

    def answer(asked: MethodInput) -> Answer:
        given = {"question": asked.question, "user": None, "now": asked.now}
        recalled = run_blocking(middleware.recall(given))
        hits = [hit for hit, _ in recalled.hits]
        lines = [one.model_copy(update={"id": f"standing:{one.id}"}) for one in recalled.standing]
        return _answer_from(asked, [*lines, *hits], [])

    return answer


def _without_part(variant: Variant, first: MethodInput) -> Answerer:
    """The loop over the store, whose reader lacks one of its parts."""
    backend = WithoutPart(first.backend, READER_PARTS[variant.method])
    return _loop(variant, first._replace(backend=backend))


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
    **{name: Method(_without_part, _LOOP, {"retriever": "store"}) for name in READER_PARTS},
    **{name: Method(_layer, _LOOP, {"retriever": "store"}) for name in layered.NAMES},
}
