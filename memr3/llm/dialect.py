"""What a server accepts, learned from what it refuses."""

import math
import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from memr3.llm.failures import Failure

SCHEMA, OBJECT, PROMPT = range(3)  # ways to ask for JSON, strictest first
DOUBT_SECONDS = 600.0  # how long a step down holds when it rests on unexplained 500s alone

_FORMAT = re.compile(r"response.?format|json.?(schema|object|mode)|grammar|structured.output", re.I)


@dataclass(frozen=True)
class Form:
    """How one request is put."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    level: int = PROMPT
    guessed: bool = False  # the last step down may have been an outage

    def extras(self, schema: Mapping[str, Any] | None) -> dict[str, Any]:
        if self.level == PROMPT or schema is None:
            return dict(self.settings)
        if self.level == OBJECT:
            return {**self.settings, "response_format": {"type": "json_object"}}
        body = {key: value for key, value in schema.items() if key != "title"}
        strict = {"name": schema.get("title", "reply"), "strict": True, "schema": body}
        return {**self.settings, "response_format": {"type": "json_schema", "json_schema": strict}}


class Dialect:
    """A weaker form is remembered only once it has worked where a stronger one failed."""

    def __init__(self, settings: Mapping[str, Any], *, formats: bool) -> None:
        self._settings = settings
        self._refused_until = [0.0, 0.0] if formats else [math.inf, math.inf]  # by level
        self._proven: set[int] = set()
        self._lock = threading.Lock()

    def first(self, *, structured: bool) -> Form:
        now = time.monotonic()
        levels = (level for level, until in enumerate(self._refused_until) if until <= now)
        return Form(self._settings, next(levels, PROMPT) if structured else PROMPT)

    def weaker(self, form: Form, failure: Failure, *, retries_spent: bool) -> Form | None:
        """A form that may get past this failure, if the form can be to blame."""
        if failure.kind in ("request", "overflow"):
            for name in form.settings:
                if name in failure.detail:
                    return replace(form, settings=_without(form.settings, name, failure.detail))
        crashed = failure.kind == "server" and failure.status == 500
        if form.level == PROMPT or not (failure.kind == "request" or crashed):
            return None
        lower = replace(form, level=form.level + 1)
        if _FORMAT.search(failure.detail):
            return lower
        if form.level in self._proven:
            return None
        if failure.kind == "request":
            return lower
        return replace(lower, guessed=True) if retries_spent else None

    def worked(self, first: Form, form: Form) -> None:
        with self._lock:
            if form.settings != first.settings:
                self._settings = form.settings
            self._proven.add(form.level)
            for level in range(first.level, form.level):
                until = time.monotonic() + DOUBT_SECONDS if form.guessed else math.inf
                self._refused_until[level] = until


def _without(settings: Mapping[str, Any], name: str, complaint: str) -> dict[str, Any]:
    kept = {key: value for key, value in settings.items() if key != name}
    if name == "max_tokens" and "max_completion_tokens" in complaint:
        kept["max_completion_tokens"] = settings[name]
    return kept
