"""Copies of a retriever that return more hits than it was made for."""

from copy import copy
from typing import Any

# Attributes, less any leading underscore, that hold a number of hits or a part that has one.
_COUNTS = frozenset(
    "k top_k top_n top_k_results n_results num_results max_results fetch_k limit "
    "similarity_top_k sparse_top_k hybrid_top_k".split()
)
_PARTS = frozenset(
    "retriever retrievers base_retriever vector_retriever base_compressor transformers "
    "bound default first middle last runnable fallbacks".split()
)
_MMR_CANDIDATES = 4  # for each hit, as in LangChain's defaults
_CHILDREN = 8  # for each hit, where a search finds chunks and returns their parents


def widened(retriever: Any, k: int) -> Any:
    """Return a copy that asks for at least `k` hits, or the original if it has no such setting."""
    if isinstance(retriever, list):
        parts = [widened(part, k) for part in retriever]
        same = all(new is old for new, old in zip(parts, retriever, strict=True))
        return retriever if same else parts
    if hasattr(retriever, "generate_prompt"):  # a chat model in a chain: its top_k is for sampling
        return retriever
    private = getattr(retriever, "__pydantic_private__", None) or {}
    state = {**getattr(retriever, "__dict__", {}), **private}
    changes: dict[str, Any] = {}
    for name, value in state.items():
        if name.lstrip("_") in _COUNTS and type(value) is int:
            changes[name] = max(value, k)
        elif name.lstrip("_") in _PARTS and (part := widened(value, k)) is not value:
            changes[name] = part
        elif name == "search_kwargs" and isinstance(value, dict):
            wanted = k * _CHILDREN if "docstore" in state else k
            changes[name] = _search_options(value, wanted, state.get("search_type") == "mmr")
        elif name == "kwargs" and isinstance(value, dict) and "k" in value:  # from .bind(k=2)
            changes[name] = _search_options(value, k, False)
    if not changes:
        return retriever
    wider = copy(retriever)
    for name, value in changes.items():
        (wider.__pydantic_private__ if name in private else vars(wider))[name] = value
    return wider


def _search_options(options: dict[str, Any], k: int, is_mmr: bool) -> dict[str, Any]:
    wider = options | {"k": max(options.get("k") or 0, k)}
    if is_mmr or "fetch_k" in options:
        wider["fetch_k"] = max(options.get("fetch_k") or 20, _MMR_CANDIDATES * k)
    return wider
