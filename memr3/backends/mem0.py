"""mem0, open source or hosted, sync or async."""

from collections.abc import Mapping
from typing import Any

from memr3.backends.hits import make_snippet
from memr3.backends.protocol import refuse_unsupported
from memr3.backends.waiting import Adapter, either
from memr3.errors import BackendError
from memr3.types import Request, Snippet

_MOST_HITS = 1000
_SCOPES = {"user": "user_id", "session": "run_id"}


class Mem0(Adapter):
    """`user` is mem0's `user_id` and `session` its `run_id`.

    Args:
        client: A mem0 `Memory` or `MemoryClient`, or an async one.
        filters: mem0 filters for every search, such as `{"agent_id": "tutor"}`.
    """

    name = "mem0"

    def __init__(self, client: Any, filters: Mapping[str, Any] | None = None) -> None:
        self._client = client
        self._filters = dict(filters or {})

    async def aretrieve(self, request: Request) -> list[Snippet]:
        refuse_unsupported(request, self.name, tuple(_SCOPES))
        scope = self._scope(request)
        reply = await either(
            self._client.search,
            request.query,
            filters=self._filters | scope,
            top_k=min(request.k + len(request.exclude), _MOST_HITS),
        )
        found = (reply.get("results") if isinstance(reply, Mapping) else reply) or []
        # A vector store behind mem0 may match names loosely, as words or in any case.
        own = (m for m in found if all(m.get(key, name) == name for key, name in scope.items()))
        return [_snippet(memory) for memory in own]

    def _scope(self, request: Request) -> dict[str, str]:
        scope = {key: name for field, key in _SCOPES.items() if (name := getattr(request, field))}
        if not (scope or self._filters):
            raise BackendError(
                'mem0 needs to know whose memory to search. Pass user="…", or fix a scope: '
                'memr3.backends.Mem0(client, {"agent_id": "…"}).'
            )
        for key, name in scope.items():
            if name == "*" or name != name.strip():
                raise BackendError(f"mem0 would not read {name!r} as a name. Use another {key}.")
            if self._filters.get(key, name) != name:
                raise BackendError(
                    f"this mem0 backend is fixed to another {key}. Take it out of its filters."
                )
        return scope


def _snippet(memory: Mapping[str, Any]) -> Snippet:
    own = memory.get("metadata") or {}
    rest = {k: v for k, v in memory.items() if k not in ("id", "memory", "score", "metadata")}
    return make_snippet(
        memory.get("memory") or "",
        id=memory.get("id"),
        score=memory.get("score"),
        speaker=own.get("speaker") or memory.get("actor_id") or memory.get("attributed_to"),
        session=memory.get("run_id"),
        metadata={key: value for key, value in rest.items() if value is not None} | own,
    )
