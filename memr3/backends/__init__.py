"""The backend protocol, and adapters for other retrievers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memr3.backends.protocol import Backend
    from memr3.backends.rag import RAG

__all__ = ["RAG", "Backend"]

# Names load on first use, so that no backend's library is imported before it is needed.
_HOMES = {"Backend": "protocol", "RAG": "rag"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"memr3.backends.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'memr3.backends' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
