"""The ASGI application, and serving it on a socket."""

import ipaddress
import signal
import socket
import warnings
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

import anyio.to_thread
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Receive, Scope, Send

import memr3
from memr3.core.errors import InputError, MemR3Warning
from memr3.integrations.mcp_server import MemoryServer
from memr3.server import api, limits, pages
from memr3.server.gate import Gate, check_query
from memr3.server.metrics import Metrics
from memr3.server.replies import EXPECTED, explain, failure_response
from memr3.server.service import THREADS, Service

_GRACE = 60  # seconds after SIGTERM, for clients that are slow to send or to read


class _Mcp:
    """It keeps no sessions, so any server on the store can answer any call."""

    def __init__(self, service: Service) -> None:
        self._request: ContextVar[Request] = ContextVar("request")
        self.server = MemoryServer(
            lambda: self._request.get().state.account,
            lambda error: explain(self._request.get(), error)[1].detail,
            lambda: service.writing(self._request.get().state.account.user),
        )
        self.server.streamable_http_app(
            stateless_http=True,
            json_response=True,
            max_request_body_size=limits.BODY_BYTES,
            # The gate has checked Host and Origin.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._request.set(request := Request(scope))
        check_query(request, ["user"])
        user = request.query_params.get("user")
        request.state.account = await anyio.to_thread.run_sync(request.state.caller.account, user)
        await self.server.session_manager.handle_request(scope, receive, send)


def build_app(
    service: Service,
    token: str | None = None,
    hosts: Collection[str] = (),
    rate: int = limits.REQUESTS_A_MINUTE,
) -> FastAPI:
    mcp, metrics = _Mcp(service), Metrics(service)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = THREADS
        service.indexer.start()
        async with mcp.server.session_manager.run():
            yield
        await anyio.to_thread.run_sync(service.close)

    app = FastAPI(
        title="memr3",
        version=memr3.__version__,
        lifespan=lifespan,
        docs_url=None,  # these two pages load scripts from another site
        redoc_url=None,
        redirect_slashes=False,  # else DELETE of the message ".." would lead to DELETE of the user
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(EXPECTED, failure_response),
        telemetry={"tracing": False, "metrics": False, "logs": False},  # they hold names and text
    )

    @app.get("/healthz", openapi_extra={"security": []})
    def health() -> dict[str, str]:
        """Whether the store can be read."""
        service.memory.messages(limit=1)
        return {"status": "ok"}

    for router in api.router, *pages.ROUTERS:
        app.include_router(router)
    app.add_route("/sign-out", pages.sign_out, ["POST"])
    app.add_api_route("/metrics", metrics.metrics, response_class=PlainTextResponse)
    app.add_route("/mcp", mcp, name="mcp")  # type: ignore[arg-type]
    app.add_middleware(Gate, service, token, hosts, rate)
    app.add_middleware(metrics.middleware)

    def openapi() -> dict[str, Any]:
        schema = FastAPI.openapi(app)
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return schema | {"security": [{"key": []}]}

    app.openapi = openapi  # type: ignore[method-assign]
    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {str(error.strerror).partition(' (')[0]}. "
            "Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def build_uvicorn(app: FastAPI) -> uvicorn.Server:
    """It keeps no access log, since URLs hold names, queries and the token."""
    options: dict[str, Any] = {"log_level": "warning", "access_log": False, "ws": "none"}
    return uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=_GRACE, **options))


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Run until SIGTERM or Ctrl-C, and then finish what was accepted."""
    warnings.filterwarnings("ignore", ".* passages are not embedded yet", MemR3Warning)
    server = build_uvicorn(app)
    # uvicorn raises the signal again when it is done, which would skip closing the store.
    signal.signal(signal.SIGTERM, server.handle_exit)
    server.run([listener])
