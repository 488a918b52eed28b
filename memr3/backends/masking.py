"""Searches that never return a snippet twice, whatever the backend can do."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from inspect import isawaitable
from typing import Any

from memr3.backends.adapt import as_backend
from memr3.backends.hits import to_snippets
from memr3.backends.protocol import (
    SCOPES,
    KeepsStanding,
    UnsupportedError,
    failures_of,
    refuse_unsupported,
)
from memr3.core.arguments import DEFAULT_USER
from memr3.core.calls import call, either, seconds_left
from memr3.core.errors import BackendError, MemR3Warning
from memr3.core.types import Request, Snippet

_MOST_FETCHES = 4


class MaskedBackend:
    """Any backend, as the controller sees it.

    `supports` names the request's fields that it is known to apply. It may still raise
    `UnsupportedError` for one, as when a collection turns out to have no such field.
    """

    def __init__(self, source: Any) -> None:
        self._backend = as_backend(source)
        self._checked_k = False
        name = getattr(self._backend, "name", None)
        self.name = name if name and isinstance(name, str) else type(self._backend).__name__
        self.round_tokens: int | None = getattr(self._backend, "round_tokens", None)
        most = getattr(self._backend, "pool", None)  # a client may have a pool of connections
        self.pool: int | None = most if type(most) is int else None
        declared = getattr(self._backend, "supports", ())
        self.supports = frozenset(declared if isinstance(declared, Collection) else ())

    async def standing(self, request: Request, max_tokens: int) -> list[Snippet]:
        """What always applies to the request's user, if the backend keeps that."""
        if not isinstance(self._backend, KeepsStanding):
            return []
        return await call(partial(self._backend.retrieve_standing, request, max_tokens))

    async def own_speakers(self, request: Request) -> list[str] | None:
        """Return the speakers whom "I" means, or None if the backend says that it cannot tell."""
        if (ask := getattr(self._backend, "own_speakers", None)) is None:
            return []
        with failures_of(self.name):
            found = await either(partial(ask, request))
        return None if found is None else list(found)

    async def has_users(self) -> bool:
        """Return whether the backend may hold what belongs to a user other than "default"."""
        if (ask := getattr(self._backend, "has_users", None)) is None:
            return "user" in self.supports
        with failures_of(self.name):
            return bool(await either(ask))

    async def search(
        self, request: Request, timeout: float | None = None, deadline: float | None = None
    ) -> list[Snippet]:
        """Up to `k` distinct snippets outside `exclude`. It fetches more to get past repeats."""
        fresh: dict[str, Snippet] = {}
        if request.enough and self.pool is not None:  # as inside a list, which has a wider pool
            request = replace(request, k=min(request.k, max(self.pool, request.enough)))
        asked = request
        for _ in range(_MOST_FETCHES):
            hits = await self.fetch(asked, timeout, deadline)
            for hit in hits:
                if hit.id not in request.exclude and hit.text.strip():
                    fresh.setdefault(hit.id, hit)
            if len(fresh) >= (request.enough or request.k) or len(hits) < asked.k:
                break
            asked = replace(asked, k=2 * asked.k + len(request.exclude))
        if hits and not fresh and request.exclude and not self._checked_k:
            self._checked_k = True
            # Only repeats came back. A small store does that too, but it gives one hit when asked.
            one = replace(request, k=1, exclude=frozenset())
            if len(await self.fetch(one, timeout, deadline)) > 1:
                warnings.warn(
                    f"{self.name} neither excludes seen snippets nor heeds k, so later rounds "
                    "may miss what it holds. Have it return up to k hits.",
                    MemR3Warning,
                    stacklevel=2,
                )
        return list(fresh.values())[: request.k]

    async def fetch(
        self, request: Request, timeout: float | None = None, deadline: float | None = None
    ) -> list[Snippet]:
        """One search, unmasked. Any failure is an error that names the backend."""
        try:
            return await self._fetch(request, timeout, deadline)
        except UnsupportedError:
            if request.user != DEFAULT_USER or await self.has_users():
                raise
        # All that a backend with no users holds is the default user's.
        return await self._fetch(replace(request, user=None), timeout, deadline)

    async def _fetch(
        self, request: Request, timeout: float | None, deadline: float | None
    ) -> list[Snippet]:
        refuse_unsupported(request, self.name, {*SCOPES, *self.supports})
        timeout = min(filter(None, (timeout, seconds_left(deadline))), default=None)
        forms: Any = (getattr(self._backend, name, None) for name in ("retrieve", "aretrieve"))
        with failures_of(self.name):
            try:
                hits = await call(*(f and partial(f, request) for f in forms), timeout=timeout)
                if isawaitable(pending := hits):  # as from `async def retrieve`
                    hits = await call(None, lambda: pending, timeout=timeout)
            except TimeoutError as error:
                seconds_left(deadline)  # raises if it was the deadline that ended the search
                if error.args or not timeout:  # the backend's own
                    raise
                message = f"{self.name} gave no reply in {timeout:g} s. Raise timeout."
                raise BackendError(message) from error
            return to_snippets(hits)
