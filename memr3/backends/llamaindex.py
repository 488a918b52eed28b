"""A LlamaIndex retriever or index."""

from typing import Any

from memr3.backends.hits import to_snippets
from memr3.backends.protocol import refuse_unsupported
from memr3.backends.widening import widened
from memr3.types import Request, Snippet


class LlamaIndex:
    """It has no async form: for most stores LlamaIndex's own blocks the loop, or fails."""

    def __init__(self, source: Any) -> None:
        self.name = type(source).__name__
        self._source = source

    def retrieve(self, request: Request) -> list[Snippet]:
        refuse_unsupported(request, self.name, ())
        k = request.k + len(request.exclude)
        # An index's retriever knows only the nodes that were there when it was made.
        is_index = hasattr(self._source, "as_retriever")
        retriever = self._source.as_retriever() if is_index else self._source
        wider = widened(retriever, k)
        hits = to_snippets(wider.retrieve(request.query))
        return hits if wider is retriever else hits[:k]
