"""Who is asking, and for what. The developer or the caller says so, never a model."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from difflib import get_close_matches
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import get_runtime

from memr3.errors import InputError, MemR3Warning

_KEYS = ("user", "user_id")
_LIKE_KEYS = "user userid username uid customer customerid accountid memberid".split()
_REMEDY = 'Pass {"configurable": {"user_id": "ana"}} as the config, or user_id in the context.'


class Scope:
    """The user and the filters that a tool, retriever or middleware was made with."""

    def __init__(self, user: Any, require_user: bool, filters: Mapping[str, Any]) -> None:
        self._fixed, self._is_required, self.filters = _user_name(user), require_user, filters

    def user(self, config: RunnableConfig) -> str | None:
        """Return the fixed user, else `user` or `user_id` from the config or runtime context."""
        if self._fixed is not None:
            return self._fixed
        sources = config.get("configurable"), _runtime_context()
        for given in (_field(source, key) for source in sources for key in _KEYS):
            if given is not None:
                return _user_name(given)
        slips = *map(_slip, sources), _slip(config.get("metadata"), " in the config's metadata")
        slip = next(filter(None, slips), None)
        if self._is_required:
            raise InputError(f"{slip or 'the call names no user'}, and one is required. {_REMEDY}")
        if slip:
            warnings.warn(
                f"{slip}, so this call shares memory with every other that names no user. "
                f"{_REMEDY} require_user=True refuses such calls.",
                MemR3Warning,
                stacklevel=2,
            )
        return None

    def input(self, question: str, user: str | None, **more: Any) -> dict[str, Any]:
        """Return the graph's input for a question that is asked now."""
        now = datetime.now().astimezone().isoformat()
        return {"question": question, "user": user, "now": now, **self.filters, **more}


def _user_name(given: Any) -> str | None:
    """A blank name is refused, since falling back to the default user would mix people up."""
    if given is None or (isinstance(given, str) and given.strip()):
        return given
    if isinstance(given, int | UUID) and not isinstance(given, bool):
        return str(given)
    raise InputError(f"user is {given!r:.60}. Give a name as a string, or leave it out.")


def _field(source: Any, key: str) -> Any:
    return source.get(key) if isinstance(source, Mapping) else getattr(source, key, None)


def _slip(source: Any, place: str = "") -> str | None:
    """Describe a key with which the caller seems to have meant to name a user."""
    if not isinstance(source, Mapping):
        names = getattr(source, "__dict__", None) or getattr(source, "__match_args__", ())
        source = {name: getattr(source, name, None) for name in names}
    for key, value in source.items():
        if key in _KEYS and value is None:
            return f"{key} is None"
        letters = re.sub(r"[^a-z]", "", str(key).lower())
        is_like = letters.endswith(("user", "userid")) or (
            letters != "runid" and get_close_matches(letters, _LIKE_KEYS, 1, 0.75)
        )
        if is_like and value and letters != "useragent":
            return f"the key {key!r}{place} is not read as the user"
    return None


def _runtime_context() -> Any:
    with suppress(RuntimeError, KeyError):  # outside a graph
        return getattr(get_runtime(), "context", None)
    return None
