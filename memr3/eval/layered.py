"""The loop over the store with one layer switched on."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from memr3.eval.retrievers import fill
from memr3.memory.layers.stack import LAYERS
from memr3.memory.search.scope import Search
from memr3.memory.store import Memory
from memr3.times import instant
from memr3.types import Request, Snippet, Usage

NAMES = (*LAYERS, "forgetting", "clues")
FORGETTING_DAYS = 30


class Layered:
    """The layer lives in a copy in RAM, so the store that other methods share stays as it is."""

    round_tokens = Memory.round_tokens

    def __init__(self, layer: str, store: Any, messages: Sequence[Snippet], model: Any) -> None:
        self._layer, self._store, self._messages = layer, store, messages
        self._model = model
        self._copy = Memory(
            embeddings=None,
            layers=layer if layer in LAYERS else None,
            forgetting=FORGETTING_DAYS if layer == "forgetting" else None,
        )
        self._copy._stack.strengthens = False  # or a figure would depend on the questions' order
        self._latest = max((m.time for m in messages if m.time), key=instant, default=None)
        self._lock, self._is_ready = threading.Lock(), False
        self._spent = self._billed = Usage()
        self.hints = self._copy.clues(self._model) if layer == "clues" else None

    def prepare(self) -> None:
        """The first question's work. After a failure, the next question resumes it."""
        with self._lock:
            if not self._is_ready:
                fill(self._copy, self._messages)
                if self._layer not in ("links", "forgetting"):
                    self._spent = self._copy.consolidate(self._model).usage
                self._is_ready = True

    def retrieve(self, request: Request) -> list[Snippet]:
        return self._copy._stack.search(
            Search.of(replace(request, now=request.now or self._latest)),
            lambda wider: self._store.retrieve(replace(wider.request, now=request.now)),
        )

    def unbilled(self) -> Usage:
        """What consolidation and clues have cost since the last call, so that totals hold it."""
        with self._lock:
            total, before = (
                self._spent + (self.hints.usage if self.hints else Usage()),
                self._billed,
            )
            self._billed = total
        return Usage(**{name: value - getattr(before, name) for name, value in total})

    def __del__(self) -> None:
        self._copy.close()
