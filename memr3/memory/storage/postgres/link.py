"""How a transaction talks to the server. It begins with its first statement, to save a trip."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any, Self

import psycopg
from psycopg.pq import TransactionStatus

from memr3.core.errors import StoreError
from memr3.memory.storage.postgres.pool import Connection, Connections
from memr3.memory.storage.protocol import CannotWriteError, DamagedError, busy, disk_full
from memr3.memory.storage.sql import Row, SqlTransaction

# Every query is a walk along one index, and must stay one whatever the statistics say of a user.
_SETTINGS = "".join(
    f"SET LOCAL {name} = off; "
    for name in ("enable_seqscan", "enable_bitmapscan", "enable_sort", "jit")
)
_EXACT_FLOATS = "SET LOCAL extra_float_digits = 1"  # a `script` gets its rows as text
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"
_TRY_SECONDS = 0.1  # for the first lock. Between tries the connection serves others
_PAUSE = 0.02
_TYPES = {  # of each table's columns, for COPY
    "api_keys": "int8 text text text bool",
    "ids": "int8 uuid int8",
    "marks": "int8 text text text",
    "messages": "int8 int8 float8 text text text text text text",
    "passages": "int8 int8 float8 int4 int4 int4 int4 text text text",
    "postings": "int8 int8 int8 text bytea",
    "records": "int8 int8 text text int8[]",
    "strengths": "int8 int8 int8 float8 bool",
}


class Link(SqlTransaction):
    def __init__(self, pool: Connections, wait: float, *, writes: bool) -> None:
        self.writes, self.address, self.schema = writes, pool.address, pool.address.schema
        self._pool, self._wait = pool, wait
        self._db: Connection | None = None
        self._cursor: psycopg.RawCursor[Row] | None = None
        self._before_commit: dict[int, Callable[[], None]] = {}  # by user key

    def rows(self, query: str, *values: object) -> list[Row]:
        """Run one statement, with $1, $2 and so on. If it selects nothing, return []."""
        given = [listed(value) if _is_keys(value) else value for value in values]
        cursor = self._begun().execute(query.encode(), given, binary=True)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def insert(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        with self._begun().copy(f"COPY {table} FROM STDIN (FORMAT BINARY)".encode()) as copy:
            copy.set_types(_TYPES[table].split())
            for row in rows:
                copy.write_row(row)

    def script(self, statements: str, *values: object) -> list[Row]:
        """Run statements, with %s, in one trip. Return the rows of the last one that selects."""
        if self._db is not None:
            return _last_rows(self._db, statements, values)
        deadline, broken = time.monotonic() + self._wait, 0
        while True:
            db = self._db = self._pool.take(deadline)
            try:
                return _last_rows(db, self._with_begin(statements), values)
            except psycopg.Error as error:  # nothing is done yet, so it is safe to start again
                broken += db.closed
                is_locked = error.sqlstate == "55P03" and time.monotonic() < deadline
                if not (is_locked or (db.closed and broken <= self.address.pool_size)):
                    raise
                self.rollback()
                time.sleep(_PAUSE * is_locked)

    def take_turn(self, topic: str) -> None:
        """Wait for the other transactions on this store that took a turn at the same topic."""
        name = f"memr3 {topic} {self.schema}"
        self.script("SELECT pg_advisory_xact_lock(hashtext(%s))", name)

    def rollback(self) -> None:
        self._before_commit.clear()
        db, self._db, self._cursor = self._db, None, None
        if db is not None:
            try:
                if db.pgconn.transaction_status != TransactionStatus.IDLE:
                    with suppress(psycopg.Error):
                        db.rollback()
            finally:
                self._pool.give_back(db)

    @contextmanager
    def committing(self) -> Iterator[Self]:
        is_committing = False
        try:
            yield self
            for step in list(self._before_commit.values()):
                step()
            if self.writes and self._db is None:  # the caller wants to know whether it could write
                self.script("DELETE FROM users WHERE false")
            if self._db is not None:
                is_committing = self.writes
                self._db.commit()
        except psycopg.Error as error:
            if self._db is not None and self._db.closed:
                raise _lost(self.address.name, while_committing=is_committing) from error
            raise _explain(error, self.address.name) from error
        finally:
            self.rollback()

    def _begun(self) -> psycopg.RawCursor[Row]:
        if self._db is None:
            self.script("")
        assert self._db is not None
        if self._cursor is None:
            self._cursor = psycopg.RawCursor(self._db)
        return self._cursor

    def _with_begin(self, statements: str) -> str:
        settings = f'SET LOCAL search_path = "{self.schema}"; {_SETTINGS}'
        if not self.writes:
            return f"{_READ}; {settings}{_EXACT_FLOATS}; {statements}"
        first, later = (
            f"SET LOCAL lock_timeout = {max(1, round(seconds * 1000))}"
            for seconds in (min(self._wait, _TRY_SECONDS), self._wait)
        )
        return f"{_WRITE}; {settings}{first}; {statements}; {later}"


def _last_rows(db: Connection, statements: str, values: Sequence[object]) -> list[Row]:
    cursor = psycopg.ClientCursor(db).execute(statements.encode(), values or None)
    rows: list[Row] = []
    while True:
        if cursor.rownumber is not None:
            rows = cursor.fetchall()
        if not cursor.nextset():
            return rows


def _lost(name: str, *, while_committing: bool) -> StoreError:
    outcome = "may or may not have been stored" if while_committing else "changed nothing"
    return StoreError(
        f"the connection to {name} was lost, and its last transaction {outcome}. "
        "Try again when the server is back."
    )


def _explain(error: psycopg.Error, name: str) -> StoreError:
    """Return an error that names the fix. It leaves out the details, which may quote a row."""
    state = error.sqlstate or ""
    cause = error.diag.message_primary or str(error).partition("\n")[0]
    if state in ("55P03", "40P01"):  # a lock's wait is over, or a deadlock
        return busy(name)
    if state == "25006":
        return CannotWriteError(f"the store at {name} is read-only. Write to the primary server.")
    if state == "42501":
        return CannotWriteError(
            f"cannot use the store at {name}: {cause}. Give this role a schema that it owns "
            "(CREATE SCHEMA memr3 AUTHORIZATION the_role), or the right to use the tables."
        )
    if state == "53100":
        return disk_full(name)
    if state in ("42P01", "42703", "XX001", "XX002"):  # a missing table or column, or corruption
        return DamagedError.because(cause, name)
    return StoreError(f"cannot use the store at {name}: {cause}. See the server's log.")


def digest_of(name: str) -> str:
    return sha256(name.encode()).hexdigest()[:32]


def _is_keys(value: object) -> bool:
    return isinstance(value, list) and (not value or isinstance(value[0], int))


def listed(values: Any) -> str:
    """Return keys or digests as an array's literal, which is far quicker to send than a list."""
    return f"{{{','.join(map(str, values))}}}"
