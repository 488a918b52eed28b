"""Getting one reply out of a server: timeouts, retries, and simpler requests if it refuses."""

import math
import random
import re
import time
import traceback
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage

from memr3.chat.endpoint import Endpoint
from memr3.chat.failures import Diagnosis, diagnose
from memr3.chat.replies import Json, cut_off_by_thinking, raise_if_broken
from memr3.core.calls import seconds_left, sleep
from memr3.core.errors import ModelError, OutOfTimeError
from memr3.core.locks import ProcessLock
from memr3.core.types import Usage
from memr3.prompts.tokens import count_tokens

FIRST_WAIT = 0.5  # seconds; doubles with each try
LONGEST_WAIT = 120.0  # a server that asks for more is reported instead
DOUBT_SECONDS = 600.0  # how long a simpler JSON mode is used after unexplained HTTP 500s
SCHEMA, OBJECT, PROMPT = range(3)  # ways to ask for JSON, strictest first

_FORMAT = re.compile(
    r"(response|text).?format|json.?(schema|object|mode)|grammar|structured.output", re.I
)
_REPLY_LIMITS = ("max_tokens", "max_completion_tokens")
_jitter = random.Random()  # the module's own generator may have been seeded by the caller

# Told of each retry: the kind of failure, the next try's number, and the most tries. It may raise.
on_retry: ContextVar[Callable[[str, int, int], None]] = ContextVar(
    "memr3_on_retry", default=lambda *_: None
)


@dataclass(frozen=True)
class _Form:
    """The settings of one request, and how it asks for JSON."""

    settings: Mapping[str, Any]
    level: int
    guessed: bool = False  # the last step down may have been for an outage

    def response_format(self, schema: Mapping[str, Any] | None) -> Json | None:
        if self.level == PROMPT or schema is None:
            return None
        if self.level == OBJECT:
            return {"type": "json_object"}
        body = {key: value for key, value in schema.items() if key != "title"}
        strict = {"name": schema.get("title", "reply"), "strict": True, "schema": body}
        return {"type": "json_schema", "json_schema": strict}

    @property
    def limits_reply(self) -> bool:
        return any(name in self.settings for name in _REPLY_LIMITS)

    def without(self, *names: str) -> "_Form":
        return replace(self, settings={k: v for k, v in self.settings.items() if k not in names})


class Sender:
    """Sends requests to one endpoint. A simpler form is remembered once it has worked."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        self._settings = endpoint.settings
        self._refused_until = [0.0 if endpoint.api else math.inf] * PROMPT  # by level
        self._proven: set[int] = set()  # the levels that have worked
        self._lock = ProcessLock()

    async def send(
        self,
        messages: list[BaseMessage],
        schema: Mapping[str, Any] | None,
        usage: Usage,
        deadline: float | None,
        once: bool = False,
    ) -> BaseMessage:
        """Return a reply, and add its cost to `usage`. A request that fails counts as a call."""
        now, tries = time.monotonic(), 1
        levels = (level for level, until in enumerate(self._refused_until) if until <= now)
        first = form = _Form(self._settings, PROMPT if schema is None else next(levels, PROMPT))
        while True:
            timeout = min(self._timeout, seconds_left(deadline) or math.inf)
            usage.calls += 1
            try:
                json_format = form.response_format(schema)
                reply = await self._endpoint.send(messages, form.settings, json_format, timeout)
                raise_if_broken(reply)
                break
            except Exception as error:
                failure, cause = diagnose(error), self._safe_cause(error)
            if failure.kind == "timeout":
                seconds_left(deadline)  # raises if it was the deadline that ended the request
            last_try = tries >= failure.tries
            if simpler := self._simpler(form, failure, last_try=last_try):
                form = simpler  # it is sent at once, as part of the same try
                continue
            advice = failure.explain(self._endpoint, self._timeout)
            if once or last_try or failure.retry_after > LONGEST_WAIT:
                raise ModelError(advice) from cause
            backoff = FIRST_WAIT * 2.0 ** (tries - 1) * _jitter.uniform(0.75, 1.0)
            wait = max(backoff, failure.retry_after)
            if deadline is not None and time.monotonic() + wait >= deadline:
                raise OutOfTimeError(f"no time is left to try again: {advice}")
            on_retry.get()(failure.kind, tries + 1, failure.tries)
            await sleep(wait)
            tries += 1
        if not self._endpoint.user_set_reply_limit and cut_off_by_thinking(reply):
            form = form.without(*_REPLY_LIMITS)  # for the client's second request, and later ones
        self._remember(first, form)
        _add_tokens(messages, reply, usage)
        return reply

    def _simpler(self, form: _Form, failure: Diagnosis, *, last_try: bool) -> _Form | None:
        """Return a form that may get past this failure, or None if the form is not to blame."""
        # vLLM refuses a request whose prompt and reply limit together exceed the context.
        if failure.kind == "overflow" and form.limits_reply:
            return form.without(*_REPLY_LIMITS)
        is_refusal = failure.kind == "request"
        for name, value in form.settings.items():
            if is_refusal and name in failure.detail:
                if name == "max_tokens" and "max_completion_tokens" in failure.detail:
                    form = replace(form, settings={**form.settings, "max_completion_tokens": value})
                return form.without(name)
        crashed = failure.kind == "server" and failure.status == 500
        if form.level == PROMPT or not (is_refusal or crashed):
            return None
        lower, is_proven = replace(form, level=form.level + 1), form.level in self._proven
        if _FORMAT.search(failure.detail) or (is_refusal and not is_proven):
            return lower
        return replace(lower, guessed=True) if last_try and not is_proven else None

    def _remember(self, first: _Form, worked: _Form) -> None:
        drops_users_limit = self._endpoint.user_set_reply_limit and not worked.limits_reply
        with self._lock:
            if worked.settings != first.settings and not drops_users_limit:
                self._settings = worked.settings
            self._proven.add(worked.level)
            for level in range(first.level, worked.level):
                until = time.monotonic() + DOUBT_SECONDS if worked.guessed else math.inf
                self._refused_until[level] = until

    def _safe_cause(self, error: Exception) -> Exception | None:
        """Return the error unless it holds the key, since a traceback prints the cause."""
        printed = "".join(traceback.format_exception(error, limit=0))
        return error if self._endpoint.redact(printed) == printed else None


def _add_tokens(sent: list[BaseMessage], reply: BaseMessage, usage: Usage) -> None:
    """Add the server's figures, or our own if it reports none."""
    reported = getattr(reply, "usage_metadata", None) or {}
    if reported.get("input_tokens"):
        usage.input_tokens += reported["input_tokens"]
        usage.output_tokens += reported["output_tokens"]
        usage.cached_tokens += reported.get("input_token_details", {}).get("cache_read") or 0
    else:
        usage.input_tokens += count_tokens("\n".join(message.text for message in sent))
        usage.output_tokens += count_tokens(reply.text)
