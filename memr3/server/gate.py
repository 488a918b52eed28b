"""What every request passes: its host and origin, its key, the key's rate, and its size."""

import hmac
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from time import monotonic

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memr3.core.arguments import DEFAULT_USER, user_name
from memr3.core.errors import InputError
from memr3.core.users import decide_user
from memr3.operations import Operations
from memr3.server import limits
from memr3.server.replies import EXPECTED, failure_response
from memr3.server.service import Service

_OPEN = "/healthz", "/openapi.json", "/sign-out"
_LOOPBACK = "localhost", "127.0.0.1", "::1"
_UPLOADS = re.compile(r"(/v1/users/[^/]+)?/import")
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


@dataclass(frozen=True)
class Caller:
    service: Service
    secret: str
    user: str | None  # None for an admin
    has_link: bool = False  # the token that a loopback server prints

    @property
    def is_admin(self) -> bool:
        return self.user is None

    def account(self, user: str | None, zone: tzinfo | None = None) -> Operations:
        """Return that user's operations, or with None the caller's own. All routes start here."""
        name = user_name(self._own_user() if user is None else user)
        if self.user not in (None, name):
            raise HTTPException(403, "this key is for another user. Use that user's key.")
        return Operations(
            self.service.memory.in_zone(zone), name, partial(self.service.controller, zone)
        )

    def _own_user(self) -> str | None:
        """An admin has none, unless the server was started for one, or is one person's own."""
        is_alone = self.has_link and {*self.service.memory.users()} <= {DEFAULT_USER}
        fix = "An admin names the user in the address, as in ?user=ana."
        return decide_user(self.user or self.service.user, {}, fix=fix, required=not is_alone)


def check_query(request: Request, known: Collection[str]) -> None:
    """Refuse a parameter that would be ignored: one that is unknown, or given twice."""
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in known:
            takes = ", ".join(known) or "none"
            raise InputError(f"there is no parameter {name!r:.60} here. It takes: {takes}.")
        if count > 1:
            raise InputError(f"the parameter {name} is given {count} times. Give it once.")


class Gate:
    """ASGI middleware. It leaves the `Caller` in `request.state.caller`.

    `token` is an admin key for this run only. `hosts` are the server's names besides loopback's.
    """

    def __init__(
        self, app: ASGIApp, service: Service, token: str | None, hosts: Collection[str], rate: int
    ) -> None:
        self._app, self._service, self._token, self._rate = app, service, token, rate
        self._hosts = {*_LOOPBACK, *(_without_port(host.lower()) for host in hosts)}
        self._minute_end, self._requests = 0.0, Counter[int]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        # Routes match the path as it was sent, so that a "%2F" stays inside its user or id.
        scope["path"] = scope["raw_path"].decode(errors="replace")
        request = Request(scope)
        most_bytes = limits.UPLOAD_BYTES if _UPLOADS.fullmatch(scope["path"]) else limits.BODY_BYTES
        try:
            self._check_source(request)
            if scope["path"] not in _OPEN:
                request.state.caller = await self._caller(request)
            if int(request.headers.get("content-length", 0)) > most_bytes:
                limit = f"{most_bytes // 10**6:,} MB"
                raise HTTPException(
                    413, f"the body is past the limit of {limit}. Send it in parts."
                )
            app: ASGIApp = RequestBodyLimitMiddleware(self._app, most_bytes)
        except EXPECTED as error:
            app = await failure_response(request, error)
        await app(scope, receive, send_with_headers)

    def _check_source(self, request: Request) -> None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if (name := _without_port(host)) not in self._hosts and name != request.scope["server"][0]:
            advice = "If it should, start it with --allow-host NAME."
            raise HTTPException(403, f"the server does not answer to this Host. {advice}")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "a page of another Origin may not call this server.")

    async def _caller(self, request: Request) -> Caller:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            secret = request.cookies.get(cookie_name(request), "")
        secret = secret.strip()
        in_link = request.query_params.get("token", "") if request.scope["path"] == "/" else ""
        for given in in_link, secret:
            if self._token and hmac.compare_digest(given.encode(), self._token.encode()):
                self._count(0)
                return Caller(self._service, given, None, has_link=True)
        if key := await run_in_threadpool(self._service.memory.keys.find, secret):
            self._count(key.id)
            return Caller(self._service, secret, key.user)
        fault = "the key is wrong or revoked" if secret else "this needs a key"
        advice = "Make one with `memr3 keys add`, and send it as `Authorization: Bearer KEY`."
        raise HTTPException(401, f"{fault}. {advice}", {"WWW-Authenticate": "Bearer"})

    def _count(self, key: int) -> None:
        if (now := monotonic()) >= self._minute_end:
            self._minute_end, self._requests = now + 60, Counter()
        self._requests[key] += 1
        if self._requests[key] > self._rate:
            wait = int(self._minute_end - now) + 1
            detail = f"this key is past {self._rate:,} requests a minute. Wait {wait} s."
            raise HTTPException(429, detail, {"Retry-After": str(wait)})


def cookie_name(request: Request) -> str:
    """A browser shares cookies between a host's ports, so each port has its own name."""
    return "memr3" + "".join(re.findall(r":([0-9]+)$", request.headers["host"]))


def _without_port(host: str) -> str:
    return re.sub(r"^\[(.*)\](?::\d+)?$|^([^:]*):\d+$", r"\1\2", host)
