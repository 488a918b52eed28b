"""Responses other than a page: JSON, errors, and work that is reported as server-sent events."""

import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from memr3.chat.sender import on_retry
from memr3.core.errors import InputError, MemR3Error, ModelError, OptionNeededError
from memr3.server.rendering import html_response
from memr3.server.schemas import Failure, Needs

EXPECTED = HTTPException, RequestValidationError, MemR3Error

_QUIET = 15  # seconds, after which a proxy is shown that the stream is alive
# An import's messages give advice for the command. Here it is for the API, and for the page.
_REWORDED = [
    (re.compile(advice), for_api, for_page)
    for advice, for_api, for_page in (
        (r" with --encoding\.", " with the parameter encoding.", " under Encoding."),
        (r", or keep them apart with memr3 import FILE .*", ".", "."),
        (r"use: memr3 copy SOURCE TARGET", "import an export of it.", "import an export of it."),
        (r"run: memr3 correct ID TEXT", "PATCH the message.", "use Correct on the message."),
    )
]
_COMMAND_ADVICE = re.compile(r"(?<=\.) [^.]* --(?:day-first|column) [^.]*\.$")
_ADVICE = {
    "day_first": " Send it again with day_first=true or day_first=false.",
    "columns": ' Send it again with columns, as in {"time": "Sent", "speaker": null}.',
}

_log = logging.getLogger(__name__)


def json_response(data: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(_as_json(data), status, headers, "application/json")


def _as_json(data: Any) -> str:
    """ASCII, so that half a surrogate pair in imported metadata cannot fail a reply."""
    plain = data.model_dump(mode="json") if isinstance(data, BaseModel) else data
    return json.dumps(plain, separators=(",", ":"))


def for_client(request: Request, text: str) -> str:
    """Return an import's message without the command's flags. Only an admin sees a path."""
    is_api = request.scope["path"].startswith("/v1/")
    for advice, for_api, for_page in _REWORDED:
        text = advice.sub(for_api if is_api else for_page, text)
    return text if _is_admin(request) else text.partition(" --db ")[0]


def explain(request: Request, error: Exception) -> tuple[int, Failure]:
    """Return the status and the body. Only an admin is told of the server's own affairs."""
    if isinstance(error, HTTPException):
        return error.status_code, Failure(detail=error.detail)
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, e['loc'])):.100}: {e['msg']}." for e in error.errors()[:5])
        return 422, Failure(detail=" ".join([*faults, "See /openapi.json."]))
    if isinstance(error, OptionNeededError):
        cause = for_client(request, _COMMAND_ADVICE.sub("", str(error)))
        needs = Needs(cause=cause, option=error.option, fields=error.fields, choices=error.choices)
        return 422, Failure(detail=cause + _ADVICE.get(error.option, ""), needs=needs)
    if isinstance(error, InputError):
        return 422, Failure(detail=for_client(request, str(error)))
    is_expected = isinstance(error, MemR3Error)
    _log.error("%s", error, exc_info=None if is_expected else error)
    if not is_expected:
        return 500, Failure(detail="the server failed. Its log has the cause.")
    status, part = (502, "model") if isinstance(error, ModelError) else (503, "store")
    detail = f"the server's {part} failed, and its log has the cause. Try again later."
    return status, Failure(detail=str(error) if _is_admin(request) else detail)


def _is_admin(request: Request) -> bool:
    return hasattr(request.state, "caller") and request.state.caller.is_admin


async def failure_response(request: Request, error: Exception) -> Response:
    """Return JSON with one `detail` line, or a page for a browser."""
    status, failure = explain(request, error)
    headers = getattr(error, "headers", None)
    if "text/html" in request.headers.get("accept", "") and "/v1/" not in request.scope["path"]:
        page = "sign_in.html" if status == 401 else "failure.html"
        return html_response(page, {"detail": failure.detail}, status, headers)
    return json_response(failure.model_dump(exclude_none=True), status, headers)


class ClientLeftError(Exception):
    pass


class Events:
    """The thread's end of a stream."""

    def __init__(self) -> None:
        self.client_left = False
        self.queue: asyncio.Queue[bytes | Exception | None] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()

    def send(self, name: str, data: Any) -> None:
        self._put(_event(name, data))

    def send_or_stop(self, name: str, data: Any) -> None:
        """For work that is of no use once nobody listens."""
        if self.client_left:
            raise ClientLeftError
        self.send(name, data)

    def progress(self, done: int, total: int, *, or_stop: bool) -> None:
        (self.send_or_stop if or_stop else self.send)("progress", {"done": done, "total": total})

    @contextmanager
    def telling_retries(self) -> Iterator[None]:
        """In the block, each retry of a model call is an event, and none outlasts the client."""

        def tell(cause: str, attempt: int, most: int) -> None:
            self.send_or_stop("retry", {"cause": cause, "attempt": attempt, "most": most})

        token = on_retry.set(tell)
        try:
            yield
        finally:
            on_retry.reset(token)

    def run(self, work: "Callable[[Events], object]") -> None:
        try:
            work(self)
            self._put(None)
        except Exception as error:
            self._put(error)

    def _put(self, item: bytes | Exception | None) -> None:
        self._loop.call_soon_threadsafe(self.queue.put_nowait, item)


def wants_events(request: Request) -> bool:
    return "text/event-stream" in request.headers.get("accept", "")


async def event_response(
    request: Request, threads: Executor, work: Callable[[Events], object]
) -> Response:
    """An error before the first event has its usual status. A later one is an `error` event."""
    events = Events()
    threads.submit(events.run, work)

    async def following() -> bytes | Exception | None:
        try:
            return await asyncio.wait_for(events.queue.get(), _QUIET)
        except TimeoutError:
            return KEEPALIVE_COMMENT

    async def stream(item: bytes | Exception | None) -> AsyncIterator[bytes]:
        try:
            while isinstance(item, bytes):
                yield item
                item = await following()
            if item:
                status, failure = explain(request, item)
                yield _event("error", {"status": status, **failure.model_dump(exclude_none=True)})
        finally:
            events.client_left = True

    if isinstance(first := await following(), Exception):
        raise first
    return EventSourceResponse(stream(first), headers={"X-Accel-Buffering": "no"})


def _event(name: str, data: Any) -> bytes:
    return format_sse_event(event=name, data_str=_as_json(data))
