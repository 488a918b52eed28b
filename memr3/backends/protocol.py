"""What the controller needs from a retriever."""

from datetime import datetime
from typing import Protocol

from memr3.errors import BackendError
from memr3.times import instant
from memr3.types import Request, Snippet

FILTERS = ("user", "session", "since", "until")


class Backend(Protocol):
    """It applies each filter of the request before it picks the top `k`, or raises.

    It may ignore `exclude`, and is then asked for more. Optional attributes: `aretrieve`, the async
    form; `name`, for errors; `round_tokens`, if it serves single turns and would have a round take
    that many tokens instead of five snippets.
    """

    def retrieve(self, request: Request) -> list[Snippet]: ...


def refuse_filters(request: Request, backend: str, honoured: tuple[str, ...] = ()) -> None:
    """Raise for a filter that the backend cannot apply, since ignoring one would leak."""
    for name in FILTERS:
        if getattr(request, name) is None or name in honoured:
            continue
        remedy = (
            "Give each user their own: MemR3(memr3.per_user(lambda user: retriever))."
            if name == "user"
            else f"Leave {name} out, or use a function that takes it: (query, k, {name}=None)."
        )
        raise BackendError(f"{backend} cannot filter by {name}. {remedy}")


def within(time: datetime | None, since: datetime | None, until: datetime | None) -> bool:
    """Both ends are included. What has no time is in no period."""
    if time is None:
        return not (since or until)
    moment = instant(time)
    return not (since and moment < instant(since)) and not (until and moment > instant(until))
