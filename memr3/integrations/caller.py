"""Who is asking. The developer or the caller says so, never a model."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import get_runtime

from memr3.errors import InputError


def user_name(given: Any) -> str | None:
    """A blank name is refused, since falling back to the default user would mix people up."""
    if given is None or (isinstance(given, str) and given.strip()):
        return given
    if isinstance(given, int | UUID) and not isinstance(given, bool):
        return str(given)
    raise InputError(f"user is {given!r:.60}. Give a name as a string, or leave it out.")


def calling_user(fixed: str | None, config: RunnableConfig) -> str | None:
    """The fixed user, else `user` or `user_id` from the config, else from the runtime context."""
    if fixed is not None:
        return fixed
    for source in config.get("configurable"), _runtime_context():
        for key in "user", "user_id":
            given = source.get(key) if isinstance(source, Mapping) else getattr(source, key, None)
            if given is not None:
                return user_name(given)
    return None


def asked_now(question: str, user: str | None, **more: Any) -> dict[str, Any]:
    """The graph's input for a live question."""
    now = datetime.now().astimezone().isoformat()
    return {"question": question, "user": user, "now": now, **more}


def _runtime_context() -> Any:
    with suppress(RuntimeError, KeyError):  # outside a graph
        return getattr(get_runtime(), "context", None)
    return None
