"""Backends made of others: one for each user, or several whose hits are fused by rank."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from memr3.backends.hits import by_rank, content_id
from memr3.backends.masking import MaskedBackend
from memr3.backends.protocol import FEATURES, Adapter, Backend
from memr3.core.calls import either, together
from memr3.core.errors import BackendError, InputError
from memr3.core.locks import ProcessLock
from memr3.core.times import instant
from memr3.core.types import Request, Snippet

_MOST_REMEMBERED = 20_000


def per_user(retriever_for: Callable[[str], Any]) -> Backend:
    """Scope retrievers that know no users. `retriever_for(user)` is called for each search.

    It may be async, and may return None for a user who has nothing stored.
    """
    if not callable(retriever_for):
        raise InputError(
            f"per_user got {retriever_for!r:.60}. Give a function, as in lambda user: retriever."
        )
    return _PerUser(retriever_for)


class _PerUser(Adapter):
    name = "per_user"
    supports = FEATURES  # each user's retriever refuses what it cannot do

    def __init__(self, retriever_for: Callable[[str], Any]) -> None:
        self._retriever_for = retriever_for

    async def aretrieve(self, request: Request) -> list[Snippet]:
        if request.user is None:
            raise BackendError('per_user needs to know whose memory to search. Pass user="…".')
        if (retriever := await either(self._retriever_for, request.user)) is None:
            return []
        backend = MaskedBackend(retriever)
        search = backend.fetch if backend.pool is None else backend.search  # it keeps to its pool
        return await search(replace(request, user=None))


class Fusion(Adapter):
    """A hit's id is "{source}:{id}", so ids cannot collide and each source masks its own."""

    name = "the list of backends"

    def __init__(self, sources: Sequence[Any] | Mapping[str, Any]) -> None:
        if not sources:
            raise InputError("the list of backends is empty. Give at least one.")
        given = list(sources.values() if isinstance(sources, Mapping) else sources)
        backends = [MaskedBackend(source) for source in given]
        labels = list(sources) if isinstance(sources, Mapping) else _labels(backends)
        for label, backend in zip(labels, backends, strict=True):
            if not isinstance(label, str) or not label or ":" in label:
                raise InputError(f"a backend is named {label!r}. Give a string with no colon.")
            if label not in backend.name:
                backend.name += f" ({label})"
        self._sources = dict(zip(labels, backends, strict=True))
        self.round_tokens = max(backend.round_tokens or 0 for backend in backends) or None
        self.pool = 0 if all(backend.pool == 0 for backend in backends) else None
        self.supports = frozenset.intersection(*(backend.supports for backend in backends))
        # What each id served lately said, so that another source's copy of it is masked too.
        self._said: dict[tuple[str | None, str], str] = {}
        self._lock = ProcessLock()

    async def has_users(self) -> bool:
        return any(await together([source.has_users for source in self._sources.values()]))

    async def aretrieve(self, request: Request) -> list[Snippet]:
        found = await together([partial(self._hits_of, label, request) for label in self._sources])
        with self._lock:
            ids = {self._said.get((request.user, id_)): id_ for id_ in request.exclude}
            for hit in (hit for hits in found for hit in hits):
                said = content_id(hit.text, hit.speaker, hit.time and instant(hit.time))
                hit.id = ids.setdefault(said, hit.id)  # copies take one id
                self._said.pop((request.user, hit.id), None)
                self._said[request.user, hit.id] = said
            while len(self._said) > _MOST_REMEMBERED:
                del self._said[next(iter(self._said))]
        fused = by_rank(found)
        if request.order != "relevance":
            sign = 1 if request.order == "oldest" else -1
            fused.sort(key=lambda hit: sign * instant(hit.time) if hit.time else inf)
        counts = [hits[0].match.unread if hits[0].match else None for hits in found if hits]
        unread = None if None in counts else sum(filter(None, counts)) + len(fused[request.k :])
        # Each store's chances sum to one. Unshared, two would tell a reasoner that it has read all.
        stores = sum(any(hit.match for hit in hits) for hits in found)
        for hit in fused:
            if match := hit.match:
                shared = {"chance": match.chance / stores, "worth": match.worth / stores}
                hit.match = match.model_copy(update=shared | {"unread": unread})
        return fused[: request.k]

    async def _hits_of(self, label: str, request: Request) -> list[Snippet]:
        prefix = f"{label}:"
        if request.around is not None:
            if not request.around.startswith(prefix):
                return []
            request = replace(request, around=request.around.removeprefix(prefix))
        own = frozenset(i.removeprefix(prefix) for i in request.exclude if i.startswith(prefix))
        return [
            hit.model_copy(
                update={"id": prefix + hit.id, "metadata": hit.metadata | {"backend": label}}
            )
            for hit in await self._sources[label].search(replace(request, exclude=own))
        ]


def _labels(backends: list[MaskedBackend]) -> list[str]:
    """Their names. Those that two backends share are numbered by their place in the list."""
    names = [re.sub(r"^the function |\W", "", backend.name) or "backend" for backend in backends]
    return [f"{name}-{n}" if names.count(name) > 1 else name for n, name in enumerate(names, 1)]
