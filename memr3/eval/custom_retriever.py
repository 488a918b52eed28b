"""A user's own retriever: a function from a haystack's messages to a backend."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from memr3.backends.masking import MaskedBackend
from memr3.calls import run_blocking
from memr3.errors import BackendError, InputError, MemR3Error
from memr3.eval.local_models import LocalModels
from memr3.eval.retrievers import RETRIEVERS, Builder
from memr3.types import Request, Snippet

_USAGE = "It must take one argument, a list of messages, and return a backend over them."


def retriever_name(given: str | Callable[..., Any] | None) -> str:
    if given is None or isinstance(given, str):
        return given or "store"
    named = given if hasattr(given, "__qualname__") else getattr(given, "func", type(given))
    return f"{named.__module__}:{named.__qualname__}"


def find_builder(given: str | Callable[..., Any]) -> Builder:
    if isinstance(given, str) and given in RETRIEVERS:
        return RETRIEVERS[given]
    make, name = _imported(given) if isinstance(given, str) else given, retriever_name(given)

    def build(messages: Sequence[Snippet], models: LocalModels) -> Any:
        try:
            backend = make([message.model_copy(deep=True) for message in messages])
        except MemR3Error:
            raise
        except Exception as error:
            raise BackendError(
                f"{name} failed: {type(error).__name__}: {error}. {_USAGE}"
            ) from error
        return _Attributed(backend, messages)

    return build


def _imported(name: str) -> Any:
    if ":" not in name:
        raise InputError(
            f"there is no retriever {name!r}. Give {', '.join(RETRIEVERS)} or module:function."
        )
    if (here := str(Path.cwd())) not in sys.path:  # a script's path lacks it, unlike python -m's
        sys.path.append(here)
    try:
        return resolve_name(name)
    except Exception as error:
        raise InputError(
            f"cannot import {name} ({type(error).__name__}: {error}). "
            "Give module:function, for a module that is installed or in this folder."
        ) from error


class _Attributed:
    """Gives hits their message's speaker, time and session, so that all methods pay alike."""

    def __init__(self, backend: Any, messages: Sequence[Snippet]) -> None:
        self._backend = MaskedBackend(backend)
        self.name, self.round_tokens = self._backend.name, self._backend.round_tokens
        self.close = getattr(backend, "close", None)
        self._by_id = {message.id: message for message in messages}
        self._by_text = {f"{m.speaker}: {m.text}": m for m in messages if m.speaker}
        self._by_text |= {message.text: message for message in messages}

    def retrieve(self, request: Request) -> list[Snippet]:
        return [self._attribute(hit) for hit in run_blocking(self._backend.search(request))]

    def _attribute(self, hit: Snippet) -> Snippet:
        source = self._by_id.get(str(hit.metadata.get("message_id", hit.id)))
        if source is None or not (hit.text in source.text or source.text in hit.text):
            source = self._by_text.get(hit.text)
        if source is None:
            return hit
        names_speaker = hit.text not in source.text and f"{source.speaker}: " in hit.text
        return hit.model_copy(
            update={
                "speaker": None if names_speaker else source.speaker,
                "time": source.time,
                "session": source.session,
                "metadata": {**hit.metadata, "message_id": source.id},
            }
        )
