"""The embedder that a backend uses for its queries."""

from functools import cache
from typing import Any

from memr3.errors import InputError


def embedder(given: Any) -> Any:
    """Check the given LangChain `Embeddings`, or return a `Memory`'s default model for None."""
    if given is None:
        return _default()
    if isinstance(given, type) or not hasattr(given, "embed_query"):
        raise InputError(
            f"embeddings is {given!r:.60}. Give LangChain Embeddings, "
            "such as memr3.models.LocalEmbeddings()."
        )
    return given


def embedder_name(embeddings: Any) -> str:
    names = (getattr(embeddings, field, None) for field in ("model", "model_name", "model_id"))
    return next((name for name in names if isinstance(name, str)), type(embeddings).__name__)


@cache
def _default() -> Any:
    from memr3.models import LocalEmbeddings

    return LocalEmbeddings()
