"""Connections that threads borrow. They keep no state on the server, and never cross a fork."""

import json
import logging
import os
import re
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.pq import Format
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from memr3.core.errors import StoreError
from memr3.memory.storage.postgres.address import Address
from memr3.memory.storage.protocol import busy, closed

_DEFAULTS = {  # so that a server that has vanished is noticed within a minute
    "fallback_application_name": "memr3",
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}
_LOOK_EVERY = 0.25  # seconds, for a failure of the pool's own threads
_ESCAPED = re.compile("\x01([\x01\x02])")
_IN_JSON = {r"\u0000": r"\u0001\u0001", r"\u0001": r"\u0001\u0002", "\\\\": "\\\\"}
_JSON_ESCAPE = re.compile("|".join(map(re.escape, _IN_JSON)))

# What the pool warns of reaches the caller as an error, and need not be printed as well.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


class _StringDumper(Dumper):
    """`text` cannot hold NUL. It is stored as U+0001 U+0001, and U+0001 as U+0001 U+0002."""

    def dump(self, obj: str) -> bytes:
        return obj.replace("\x01", "\x01\x02").replace("\x00", "\x01\x01").encode()


class _TextDumper(_StringDumper):
    """For COPY, which picks by the column's type."""

    format, oid = Format.BINARY, psycopg.postgres.types["text"].oid


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        return _ESCAPED.sub(lambda pair: chr(ord(pair[1]) - 1), text) if "\x01" in text else text


class _BinaryTextLoader(_TextLoader):
    format = Format.BINARY


def as_json(value: object) -> str:
    """Return JSON whose strings are as `text` columns hold them."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _JSON_ESCAPE.sub(lambda found: _IN_JSON[found[0]], text) if r"\u000" in text else text


_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_dumper(None, _TextDumper)
_ADAPTERS.register_dumper(str, _StringDumper)
_ADAPTERS.register_loader("text", _TextLoader)
_ADAPTERS.register_loader("text", _BinaryTextLoader)


class Connection(psycopg.Connection[Any]):
    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        """The pool connects in a thread of its own, and would only log why it failed."""
        on_failure: Callable[[Exception], None] = options.pop("on_failure")
        try:
            db = super().connect(conninfo, **options)
        except Exception as error:
            on_failure(error)
            raise
        _connections.add(db)
        return db


class Connections:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._failure: list[Exception | None] = [None]  # the latest
        self._pools: dict[int, ConnectionPool[Connection]] = {}  # by process id
        self.close = weakref.finalize(self, _close, self._pools)

    def take(self, deadline: float) -> Connection:
        earlier = self._failure[0]
        while self.close.alive:
            with suppress(PoolTimeout, PoolClosed):
                return self._own().getconn(_LOOK_EVERY)
            pool, failure = self._own(), self._failure[0]
            is_full = pool.get_stats()["pool_size"] >= pool.max_size
            if failure is not None and failure is not earlier:
                raise _cannot_connect(failure, self.address.name)
            if is_full and time.monotonic() >= deadline:
                raise busy(self.address.name)
        raise closed()

    def give_back(self, db: Connection) -> None:
        if db not in _connections:
            raise StoreError("this process was forked in mid-transaction. Its parent finishes it.")
        self._own().putconn(db)

    def _own(self) -> ConnectionPool[Connection]:
        """A child keeps its parent's pool untouched: the threads that hold its locks are gone."""
        if (pool := self._pools.get(os.getpid())) is None:
            failure = self._failure
            timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or 10}
            options = {
                "client_encoding": "utf8",
                "autocommit": True,
                "prepare_threshold": None,
                "context": _ADAPTERS,
                "on_failure": lambda error: failure.__setitem__(0, error),
            }
            made = ConnectionPool(
                connection_class=Connection,
                kwargs=_DEFAULTS | timeout | self.address.parameters | options,
                min_size=0,
                max_size=self.address.pool_size,
                reconnect_timeout=0,
                num_workers=1,
                open=False,
            )
            pool = self._pools.setdefault(os.getpid(), made)
        if pool.closed and self.close.alive:
            pool.open()
        return pool


def _cannot_connect(error: Exception, name: str) -> StoreError:
    first_line = str(error).partition("\n")[0]
    cause = " ".join(re.split(r"failed: |FATAL: ", first_line)[-1].split()).rstrip(".")
    fix = "Check that the server is running, and the host and port in the URL."
    if re.search(r"password|authentication|role \"|pg_hba", cause):
        fix = "Check the user and the password in the URL."
    elif re.search(r"database \"", cause):
        fix = "Create the database, or name one that this user may open."
    elif re.search(r"ssl|connect_timeout", cause, re.IGNORECASE):
        fix = "Check sslmode (or ssl) and connect_timeout in the URL, and PGCONNECT_TIMEOUT."
    elif re.search(r"too many|slots", cause):
        fix = "Lower pool_size in the URL, or put PgBouncer in front of the server."
    return StoreError(f"cannot connect to {name}: {cause}. {fix}")


def _close(pools: dict[int, ConnectionPool[Connection]]) -> None:
    if pool := pools.get(os.getpid()):
        pool.close(timeout=1)


def _let_go_of_sockets() -> None:
    """While a child holds a socket, the server keeps the locks of a parent that has died."""
    inherited = [db for db in _connections if not db.closed]
    _connections.clear()
    for db in inherited:
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, db.fileno(), inheritable=False)
        os.close(nothing)


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()  # those that this process made
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_of_sockets)
