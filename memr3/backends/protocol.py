"""What the controller needs from a retriever, and what the adapters share to give it."""

import re
from collections.abc import Collection, Container, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Protocol, runtime_checkable

from memr3.core.calls import run_blocking
from memr3.core.errors import BackendError, MemR3Error
from memr3.core.filters import Filter
from memr3.core.times import instant
from memr3.core.types import Request, Snippet
from memr3.core.where import COMPARISONS, Condition, conditions

# Every backend is sent these, and applies them or raises.
SCOPES = ("user", "session", "since", "until")
# A backend is sent these only if its `supports` names them, since it might ignore them.
OPT_IN = ("speaker", "where", "order", "around", "spread")
FEATURES = frozenset({*SCOPES, *OPT_IN})
SIGNS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}  # by operator, less its "$"


class Backend(Protocol):
    """A retriever. It applies each filter of the request before it picks the top `k`, or raises.

    It may ignore `exclude`, and is then asked for more. Optional attributes: `supports`, the set
    of the request's fields that it applies; `aretrieve`, the async form; `name`, for errors;
    `round_tokens`, if it serves single turns and would have a round take that many tokens instead
    of five snippets; `pool`, the most hits worth fetching for memr3 to rank, or 0 to keep its own
    order; `has_users()`, whether it holds any named user's text, by default whether
    `supports` names `user`; `own_speakers(request)`, the speakers whom "I" means, or None if
    several people speak and it cannot tell.
    """

    def retrieve(self, request: Request) -> list[Snippet]: ...


@runtime_checkable
class KeepsStanding(Protocol):
    """A backend that also knows what always applies to a user, such as an allergy."""

    def retrieve_standing(self, request: Request, max_tokens: int) -> list[Snippet]:
        """Return those lines that pass the request's filters, the ones on its query preferred."""


class UnsupportedError(BackendError):
    """The backend cannot apply a filter or an order. A search without it may still work."""


class Adapter:
    """A backend written once for `ask` and `aask`. It waits only through `memr3.core.calls`.

    A subclass gives `_search`. One whose store can exclude ids replaces `aretrieve` instead.
    """

    name: str
    supports: Collection[str] = frozenset()
    _most_hits = 1_000_000

    def retrieve(self, request: Request) -> list[Snippet]:
        return run_blocking(self.aretrieve(request))

    async def aretrieve(self, request: Request) -> list[Snippet]:
        """Ask for more until enough hits really meet the filters, since stores match loosely."""
        refuse_unsupported(request, self.name, self.supports)
        meets = Filter.of(speaker=request.speaker, where=request.where).keeps
        asked = wanted = min(request.k + len(request.exclude), self._most_hits)
        enough = min((request.enough or request.k) + len(request.exclude), wanted)
        while True:
            found = await self._search(request, asked)
            hits = [hit for hit in found if hit and meets(hit)]
            if request.where and not hits and len(found) >= asked == self._most_hits:
                raise UnsupportedError(
                    f"none of the best {asked:,} hits of {self.name} passes where, and it cannot "
                    "be asked for more. Give it a filter of its own, as in search_kwargs."
                )
            if len(hits) >= enough or len(found) < asked or asked == self._most_hits:
                # More than was asked for is passed on whole, so that masking can tell and warn.
                return hits if len(found) > asked else hits[:wanted]
            asked = min(4 * asked, self._most_hits)

    async def _search(self, request: Request, count: int) -> Sequence[Snippet | None]:
        """Return the best `count` hits, with None for each that is outside the request's scope."""
        raise NotImplementedError


@contextmanager
def failures_of(name: str, advice: str = "") -> Iterator[None]:
    """Turn whatever outside code raises into an error that names it."""
    try:
        yield
    except MemR3Error:
        raise
    except Exception as error:
        raise BackendError(f"{name} failed: {type(error).__name__}: {error}{advice}") from error


def requested(request: Request) -> dict[str, Any]:
    """The filters and the order that the request sets, by name."""
    unset: dict[str, Any] = {"where": {}, "order": "relevance", "spread": False}
    values = {name: getattr(request, name) for name in (*SCOPES, *OPT_IN)}
    return {name: value for name, value in values.items() if value not in (None, unset.get(name))}


def refuse_unsupported(request: Request, backend: str, supports: Container[str]) -> None:
    """Raise for what the backend cannot apply, since ignoring a filter would leak."""
    for name in requested(request):
        if name in supports:
            continue
        remedy = f"Leave {name} out, or use a function that takes it: (query, k, {name}=None)."
        if name == "user":
            remedy = (
                "If all users share it, write memr3.per_user(lambda user: retriever) in its place. "
                "If each has their own, have that function return the user's."
            )
        action = f"{name} its hits" if name in ("order", "spread") else f"filter by {name}"
        raise UnsupportedError(f"{backend} cannot {action}. {remedy}")


def period(request: Request) -> list[tuple[str, datetime]]:
    """The ends of the request's period that are set, as ("gte" or "lte", a time in UTC)."""
    ends = ("gte", request.since), ("lte", request.until)
    return [(name, datetime.fromtimestamp(instant(end), UTC)) for name, end in ends if end]


def simple_conditions(
    request: Request, backend: str, operators: Container[str] = ("$eq", "$in", *COMPARISONS)
) -> list[tuple[str, str, Any]]:
    """Each condition as (key, operator without its "$", operand), for a library's own filters.

    Those take only top-level keys and plain values, and some write the key into SQL as it is.
    """
    simple = []
    for condition in conditions(request.where):
        (key, *below), operator, operand = condition
        kinds = int | float if operator in COMPARISONS else int | float | str
        is_plain = all(isinstance(value, kinds) for value in operands(condition))
        if below or not re.fullmatch(r"\w+", key) or operator not in operators or not is_plain:
            raise refusal(backend, condition)
        simple.append((key, operator[1:], operand))
    return simple


def operands(condition: Condition) -> list[Any]:
    return condition.operand if condition.operator == "$in" else [condition.operand]


def refusal(backend: str, condition: Condition) -> UnsupportedError:
    path, operator, operand = condition
    return UnsupportedError(
        f"{backend} cannot filter by {'.'.join(path)!r:.60} {operator} {operand!r:.60}. "
        "Leave that condition out of where, or keep these messages in a Memory."
    )
