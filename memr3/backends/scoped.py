"""One retriever for each user."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from memr3.backends.masking import MaskedBackend
from memr3.backends.protocol import Backend
from memr3.calls import run_blocking
from memr3.errors import BackendError
from memr3.types import Request, Snippet


def per_user(retriever_for: Callable[[str], Any]) -> Backend:
    """Scope retrievers that know no users. `retriever_for(user)` is called for each search."""
    return _PerUser(retriever_for)


class _PerUser:
    name = "per_user"

    def __init__(self, retriever_for: Callable[[str], Any]) -> None:
        self._retriever_for = retriever_for

    def retrieve(self, request: Request) -> list[Snippet]:
        return run_blocking(self.aretrieve(request))

    async def aretrieve(self, request: Request) -> list[Snippet]:
        if request.user is None:
            raise BackendError('per_user needs to know whose memory to search. Pass user="…".')
        backend = MaskedBackend(self._retriever_for(request.user))
        return await backend.search(replace(request, user=None))
