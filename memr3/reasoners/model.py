"""The reasoner that asks a chat model: one call for each step."""

from collections.abc import Sequence

from memr3.chat.client import ChatClient
from memr3.core.calls import compute
from memr3.core.types import Snippet
from memr3.reasoners.model_prompt import answer_prompt, label, reading_prompt
from memr3.reasoners.model_reply import SCHEMA, to_reading, to_wording
from memr3.reasoners.protocol import Reading, Situation


class ModelReasoner:
    """`reader` reads and reflects. `answerer` words the final answer, if another model should."""

    extractive = False
    reads_outlines = True

    def __init__(self, reader: ChatClient, answerer: ChatClient | None = None) -> None:
        self._reader = reader
        self._answerer = answerer or reader

    async def read(self, situation: Situation, snippets: Sequence[Snippet]) -> Reading:
        # The turns around a snippet make no sense without it, so it is shown again.
        anchors = {move.around for moves in situation.rounds[-1:] for move in moves}
        again = [snippet for snippet in situation.seen if snippet.id in anchors]
        unique = {snippet.id: snippet for snippet in (*again, *snippets)}
        return await self._step(situation, list(unique.values()), reflecting=False)

    async def reflect(self, situation: Situation, reread: Sequence[Snippet]) -> Reading:
        return await self._step(situation, reread, reflecting=True)

    async def answer(self, situation: Situation) -> str:
        return await self._answerer.text(
            answer_prompt(situation), to_wording, usage=situation.usage, deadline=situation.deadline
        )

    async def _step(
        self, situation: Situation, snippets: Sequence[Snippet], *, reflecting: bool
    ) -> Reading:
        shown = label(snippets)
        return await self._reader.structured(
            await compute(lambda: reading_prompt(situation, shown, reflecting=reflecting)),
            SCHEMA,
            lambda reply: to_reading(reply, shown, situation),
            usage=situation.usage,
            deadline=situation.deadline,
        )
