"""The reasoner that asks a chat model: one call for each step."""

from collections.abc import Sequence

from memr3.calls import compute, needs_no_loop
from memr3.llm.client import ChatClient
from memr3.reasoners.model_prompt import answer_prompt, is_first_reading, label, reading_prompt
from memr3.reasoners.model_reply import SCHEMA, to_reading, to_wording
from memr3.reasoners.protocol import Reading, Situation
from memr3.types import Snippet


class ModelReasoner:
    """`reader` reads and reflects. `answerer` words the final answer, if another model should."""

    extractive = False

    def __init__(self, reader: ChatClient, answerer: ChatClient | None = None) -> None:
        self._reader = reader
        self._answerer = answerer or reader

    @needs_no_loop
    async def read(self, situation: Situation, snippets: Sequence[Snippet]) -> Reading:
        return await self._step(situation, snippets, reflecting=False)

    @needs_no_loop
    async def reflect(self, situation: Situation, reread: Sequence[Snippet]) -> Reading:
        return await self._step(situation, reread, reflecting=True)

    @needs_no_loop
    async def answer(self, situation: Situation) -> str:
        return await self._answerer.text(
            answer_prompt(situation), to_wording, usage=situation.usage, deadline=situation.deadline
        )

    async def _step(
        self, situation: Situation, snippets: Sequence[Snippet], *, reflecting: bool
    ) -> Reading:
        shown = label(snippets)
        first = is_first_reading(situation)
        return await self._reader.structured(
            await compute(lambda: reading_prompt(situation, shown, reflecting=reflecting)),
            SCHEMA,
            lambda reply: to_reading(reply, shown, situation.gaps, first=first),
            usage=situation.usage,
            deadline=situation.deadline,
        )
