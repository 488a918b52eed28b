"""Getting one reply out of a server: timeouts, retries and weaker forms of the request."""

import random
import time
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from memr3.calls import sleep
from memr3.errors import ModelError, OutOfTimeError
from memr3.llm.dialect import Dialect
from memr3.llm.endpoint import Endpoint
from memr3.llm.failures import Failure, diagnose
from memr3.types import Usage

FIRST_WAIT = 0.5  # seconds; doubles with each try
LONGEST_WAIT = 120.0  # a server that asks for more is reported instead

_jitter = random.Random()  # leaves the caller's seeded generator alone


class Sender:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        self._dialect = Dialect(endpoint.settings, formats=endpoint.speaks_openai)

    async def send(
        self,
        messages: Sequence[BaseMessage],
        schema: Mapping[str, Any] | None,
        usage: Usage,
        deadline: float | None,
    ) -> BaseMessage:
        """Each request adds one to `usage.calls`, whether or not a reply comes."""
        first = form = self._dialect.first(structured=schema is not None)
        tries = 0
        while True:
            timeout = self._time_for_request(deadline)
            usage.calls += 1
            try:
                reply = await self._endpoint.send(messages, form.extras(schema), timeout)
            except Exception as error:
                failure = diagnose(error)
                if failure.kind == "timeout":
                    self._time_for_request(deadline)
                spent = tries + 1 >= failure.tries
                if weaker := self._dialect.weaker(form, failure, retries_spent=spent):
                    form = weaker
                    continue
                if spent or (failure.retry_after or 0) > LONGEST_WAIT:
                    # A traceback prints the cause, so one that holds the key is left out.
                    printed = "".join(traceback.format_exception(error, limit=0))
                    safe = self._endpoint.redact(printed) == printed
                    raise ModelError(self._explain(failure)) from (error if safe else None)
            else:
                self._dialect.worked(first, form)
                return reply
            await self._back_off(failure, tries, deadline)
            tries += 1

    def _time_for_request(self, deadline: float | None) -> float:
        if deadline is None:
            return self._timeout
        left = deadline - time.monotonic()
        if left <= 0:
            raise OutOfTimeError(
                f"time ran out before {self._endpoint.name} replied. Raise time_budget."
            )
        return min(self._timeout, left)

    async def _back_off(self, failure: Failure, tries: int, deadline: float | None) -> None:
        wait = FIRST_WAIT * 2**tries * _jitter.uniform(0.75, 1.0)
        wait = max(wait, failure.retry_after or 0.0)
        if deadline is not None and time.monotonic() + wait >= deadline:
            raise OutOfTimeError(f"no time is left to try again: {self._explain(failure)}")
        await sleep(wait)

    def _explain(self, failure: Failure) -> str:
        detail = " ".join(self._endpoint.redact(failure.detail).split())
        notes = [
            f"HTTP {failure.status}" if failure.status else "",
            "".join(filter(str.isprintable, detail[:200])),
            f"retry after {failure.retry_after:.0f} s" if failure.retry_after else "",
        ]
        note = "; ".join(filter(None, notes))
        advice = failure.explain(self._endpoint.name, self._timeout)
        return f"{advice}. ({note})" if note else f"{advice}."
