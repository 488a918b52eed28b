"""Retrievers, built when first needed and shared by all methods and threads."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from memr3.eval.local_models import LocalModels
from memr3.eval.methods import Answerer
from memr3.eval.retrievers import Builder
from memr3.types import Snippet

_MOST_OPEN = 64  # each store holds three files open


@dataclass
class OpenRetriever:
    backend: Any
    messages: dict[str, Snippet]
    answerers: dict[str, Answerer] = field(default_factory=dict)  # by method label

    def close(self) -> None:
        if close := getattr(self.backend, "close", None):
            close()


class RetrieverPool:
    def __init__(
        self,
        haystacks: Mapping[str, Sequence[Snippet]],
        builders: Mapping[str, Builder],
        models: LocalModels,
    ) -> None:
        self.haystacks = haystacks
        self._builders = builders
        self._models = models
        self._open: dict[tuple[str | None, str], OpenRetriever] = {}
        self._users: Counter[tuple[str | None, str]] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def borrow(self, retriever: str | None, haystack: str) -> Iterator[OpenRetriever]:
        key = retriever, haystack
        with self._lock:
            if key not in self._open:
                idle = [other for other in self._open if not self._users[other]]
                if idle and len(self._open) >= _MOST_OPEN:
                    self._open.pop(idle[0]).close()
                messages = self.haystacks[haystack]
                backend = self._builders[retriever](messages, self._models) if retriever else None
                self._open[key] = OpenRetriever(
                    backend, {message.id: message for message in messages}
                )
            self._users[key] += 1
        try:
            yield self._open[key]
        finally:
            with self._lock:
                self._users[key] -= 1

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
