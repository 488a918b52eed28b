"""The retrievers and vector stores of LangChain and LlamaIndex.

None can exclude hits, and a retriever is made with a fixed count, so a copy of it asks for more.
"""

from copy import copy
from functools import partial
from typing import Any

from langchain_core.vectorstores import InMemoryVectorStore, VectorStoreRetriever

from memr3.backends.adapt import accepted
from memr3.backends.hits import to_snippet, to_snippets
from memr3.backends.protocol import SIGNS, Adapter, simple_conditions
from memr3.core.calls import call, compute
from memr3.core.extras import require
from memr3.core.filters import Filter
from memr3.core.types import Request, Snippet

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
_LLAMA_OPERATORS = {"eq": "==", "in": "in"} | SIGNS


_MOST_FILTERED = 10_000  # hits that are fetched to find those that pass `where`


class _LangChain(Adapter):
    """Each vector store has its own filters. Only the in-memory one is sent any."""

    def _filter_over(self, store: Any) -> None:
        self._is_in_memory = isinstance(store, InMemoryVectorStore)
        self.supports = {"speaker", "where"} if self._is_in_memory else {"where"}
        self._most_hits = self._most_hits if self._is_in_memory else _MOST_FILTERED

    def _filter(self, request: Request, own: Any = None) -> dict[str, Any]:
        """Return the search's option for the request's filters and the retriever's `own`."""
        if not (self.supports and self._is_in_memory and (wanted := Filter.of_request(request))):
            return {}
        return {"filter": lambda hit: (not own or own(hit)) and wanted.keeps(to_snippet(hit))}


class Retriever(_LangChain):
    """A LangChain retriever, or any runnable from a query to documents."""

    def __init__(self, retriever: Any) -> None:
        self.name = type(retriever).__name__
        self._retriever = retriever
        # LangChain has each retriever define this method, and passes it the options of `invoke`.
        search = getattr(retriever, "_get_relevant_documents", None)
        self._takes_k = bool(search and accepted(search, ["k"]))
        self.pool = 0 if _pays_for_each_hit(retriever) else None
        # A subclass may search for anything, and diversity cannot be filtered afterwards.
        if type(retriever) is VectorStoreRetriever:
            store = retriever.vectorstore
            if retriever.search_type != "mmr" or isinstance(store, InMemoryVectorStore):
                self._filter_over(store)

    async def _search(self, request: Request, count: int) -> list[Snippet]:
        wider = _widened(self._retriever, count)
        options = {"k": count} if self._takes_k else {}
        options |= self._filter(request, self.supports and wider.search_kwargs.get("filter"))
        blocking, awaiting = (
            partial(form, request.query, **options) for form in (wider.invoke, wider.ainvoke)
        )
        is_async_lambda = hasattr(wider, "afunc") and not hasattr(wider, "func")
        try:
            hits = to_snippets(await call(None if is_async_lambda else blocking, awaiting))
        except NotImplementedError:  # it has only the async form
            hits = to_snippets(await call(None, awaiting))
        return hits if wider is self._retriever else hits[:count]


class VectorStore(_LangChain):
    """A LangChain vector store."""

    def __init__(self, store: Any) -> None:
        self.name = type(store).__name__
        self._filter_over(store)
        self._store = store

    async def _search(self, request: Request, count: int) -> list[Snippet]:
        options = {"k": count} | self._filter(request)

        async def by(method: str) -> list[Snippet]:
            forms = (getattr(self._store, name) for name in (method, f"a{method}"))
            return to_snippets(await call(*(partial(f, request.query, **options) for f in forms)))

        try:
            return await by("similarity_search_with_score")
        except NotImplementedError:
            return await by("similarity_search")


class LlamaIndex(Adapter):
    """An index or retriever, searched in its sync form: most stores have no working async one."""

    def __init__(self, source: Any) -> None:
        self.name = type(source).__name__
        self._source = source
        # Other kinds of index take filters too, and ignore them.
        kinds = [kind.__name__ for kind in type(source).__mro__]
        self.supports = {"speaker", "where"} if "VectorStoreIndex" in kinds else set()

    async def _search(self, request: Request, count: int) -> list[Snippet]:
        wanted = simple_conditions(request, self.name)
        for key in "speaker", "role":
            said = [] if request.speaker is None else [(key, "eq", request.speaker)]
            hits = await compute(self._nearest, request.query, count, wanted + said)
            if hits or not said:
                break
        return hits

    def _nearest(self, query: str, count: int, wanted: list[tuple[str, str, Any]]) -> list[Snippet]:
        stores, retriever = require("llama_index.core.vector_stores", "llamaindex"), self._source
        if hasattr(retriever, "as_retriever"):  # made anew, since it knows no later nodes
            filters = [
                stores.MetadataFilter(key=key, operator=_LLAMA_OPERATORS[operator], value=value)
                for key, operator, value in wanted
            ]
            options = {"filters": stores.MetadataFilters(filters=filters)} if filters else {}
            retriever = retriever.as_retriever(**options)
        wider = _widened(retriever, count)
        hits = to_snippets(wider.retrieve(query))
        return hits if wider is retriever else hits[:count]


def _pays_for_each_hit(retriever: Any) -> bool:
    """Return whether a part of it has a model read each hit, or fetches a web page for each."""
    if isinstance(retriever, list):
        return any(map(_pays_for_each_hit, retriever))
    state = getattr(retriever, "__dict__", {})
    parts = [part for name, part in state.items() if name.lstrip("_") in _PARTS]
    return bool(state.keys() & {"base_compressor", "top_k_results"}) or _pays_for_each_hit(parts)


def _widened(retriever: Any, k: int) -> Any:
    """Return a copy that asks for at least `k` hits, or the original if it has no such setting."""
    if isinstance(retriever, list):
        parts = [_widened(part, k) for part in retriever]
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
        elif name.lstrip("_") in _PARTS and (part := _widened(value, k)) is not value:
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
