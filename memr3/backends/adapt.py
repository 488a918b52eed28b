"""Recognise what the user passed as a backend."""

from typing import Any

from memr3.backends.function import FunctionBackend
from memr3.errors import InputError


def as_backend(source: Any) -> Any:
    """An object with `retrieve(request)`, `aretrieve(request)` or both."""
    if not isinstance(source, type):
        if hasattr(source, "retrieve") or hasattr(source, "aretrieve"):
            return source
        if callable(source):
            return FunctionBackend(source)
    raise InputError(
        f"{source!r:.60} is not a backend. Pass a Memory, a function (query, k), "
        "or an object with retrieve(request)."
    )
