"""The shared operations, kept within one project."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from memr3 import operations as shared
from memr3.core.arguments import no_such_message
from memr3.core.errors import InputError
from memr3.core.projects import branch_of, place, project_of
from memr3.core.types import Snippet, Step
from memr3.memory.store import Memory
from memr3.models.reader.relevance import from_text
from memr3.text.credentials import masked, masked_json

if TYPE_CHECKING:
    from memr3.api import MemR3

_RELEVANT_PIN = 0.15


class ProjectOperations(shared.Operations):
    """They reach the messages of the folder's project. Pinned messages can be read from any."""

    def __init__(
        self, memory: Memory, user: str | None, controller: "Callable[..., MemR3]", folder: str
    ) -> None:
        super().__init__(memory, user, controller)
        self._folder, self._project = folder, project_of(folder)

    def remember(
        self,
        text: str,
        speaker: str | None = None,
        session: str | None = None,
        time: str | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> shared.Remembered:
        here = masked_json(metadata or {}) | place(self._project, branch_of(self._folder))
        return super().remember(masked(text), speaker, session, time, here)

    def recall(
        self, query: str, k: int = 10, threshold: float = 0, **filters: Any
    ) -> shared.Recalled:
        hits = super().recall(query, k, threshold, **self._narrowed(filters)).messages
        pins = self.memory.messages(
            ids=self.memory.pinned(user=self.user), user=self.user, **filters
        )
        pins = [pin for pin in pins if pin.metadata.get("project") != self._project]
        for pin, relevance in zip(pins, from_text(query, pins, is_ranked=False), strict=True):
            if relevance >= max(threshold, _RELEVANT_PIN):
                at = next((n for n, hit in enumerate(hits) if hit.relevance < relevance), len(hits))
                hits.insert(at, shared.Hit(**dict(pin), relevance=relevance))
        return shared.Recalled(messages=hits[:k])

    def ask(
        self, question: str, on_step: Callable[[Step], None] | None = None, **options: Any
    ) -> shared.Answered:
        return super().ask(question, on_step, **self._narrowed(options))

    def standing(self, **options: Any) -> shared.Standing:
        own = super().standing(**self._narrowed(options)).messages
        everywhere = super().standing().messages if self.memory.pinned(user=self.user) else []
        pins = [line for line in everywhere if line.metadata["kind"] == "pinned"]
        return shared.Standing(messages=[*(line for line in pins if line not in own), *own])

    def get(self, id: str) -> Snippet:
        message = super().get(id)
        if self._is_ours(message) or message.id in self.memory.pinned(user=self.user):
            return message
        raise no_such_message(self.user, id)

    def page(self, limit: int | None = 20, after: str | None = None, **filters: Any) -> shared.Page:
        return super().page(limit, after, **self._narrowed(filters))

    def correct(self, id: str, text: str) -> shared.Corrected:
        if not self._is_ours(self.get(id)):
            raise InputError("That pin is not of this project. Change it with: memr3 correct")
        return super().correct(id, masked(text))

    def _forget(self, dry_run: bool, **options: Any) -> shared.Forgotten:
        return super()._forget(dry_run, **self._narrowed(options))

    def _is_ours(self, message: Snippet) -> bool:
        return message.metadata.get("project") == self._project

    def _narrowed(self, filters: dict[str, Any]) -> dict[str, Any]:
        where = filters.get("where") or {}
        if where.get("project", self._project) != self._project:
            raise InputError(f"This server has only {self._project}. Leave project out of where.")
        return filters | {"where": where | {"project": self._project}}
