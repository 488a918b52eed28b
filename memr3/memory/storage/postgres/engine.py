"""The storage protocol on PostgreSQL."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from memr3.core.errors import StoreError
from memr3.memory.storage.postgres import schema
from memr3.memory.storage.postgres.address import read_address
from memr3.memory.storage.postgres.latest import PostgresSnapshot
from memr3.memory.storage.postgres.pool import Connections
from memr3.memory.storage.postgres.transaction import PostgresTransaction
from memr3.memory.storage.protocol import LONG_WAIT, CannotWriteError
from memr3.ranking.passages import index_version

# The owners of tables that VACUUM would skip for this role, with no more than a warning.
_OTHER_OWNERS = f"""SELECT pg_get_userbyid(relowner)::text FROM pg_database, {schema.TABLES}
    AND datname = current_database()
    AND NOT (pg_has_role(relowner, 'USAGE') OR pg_has_role(datdba, 'USAGE')
        OR CASE WHEN current_setting('server_version_num')::int >= 170000
            THEN has_table_privilege(c.oid, 'MAINTAIN') ELSE false END)"""


class PostgresStorage:
    def __init__(self, url: str) -> None:
        self._pool = Connections(read_address(url))
        self.name = self._pool.address.name
        self._writers: set[threading.Thread] = set()
        try:
            self._upgrade()
        except BaseException:
            self.close()
            raise

    def read(self) -> AbstractContextManager[PostgresSnapshot]:
        return PostgresSnapshot(self._pool, LONG_WAIT).committing()

    @contextmanager
    def write(
        self, wait: float = LONG_WAIT, *, several_users: bool = False
    ) -> Iterator[PostgresTransaction]:
        if (me := threading.current_thread()) in self._writers:  # it could wait for itself
            raise CannotWriteError("the store is in mid-import. Do this after it.")
        self._writers.add(me)
        try:
            with PostgresTransaction(self._pool, wait, writes=True).committing() as tx:
                if several_users:  # they take turns, so that no two lock users in opposite orders
                    tx.take_turn("users")
                yield tx
        finally:
            self._writers.discard(me)

    def erase(self, *, purging: bool = False) -> None:
        """A vacuum reads whole indexes, so after one deletion it is left to the server."""
        if purging:
            with self.read() as link:
                if owner := link.value(_OTHER_OWNERS, link.schema):
                    raise StoreError(
                        f"nothing was purged: this role may not vacuum the tables at {self.name}. "
                        f'Purge as their owner, "{owner}".'
                    )
                names = ", ".join(f'"{link.schema}"."{table}"' for table in schema.tables(link))
                link.script("COMMIT")  # VACUUM cannot be part of a transaction
                link.script(f"VACUUM (INDEX_CLEANUP ON) {names}")

    def rebuild_index(self) -> None:
        with self.write() as tx:
            tx.reindex()

    def close(self) -> None:
        self._pool.close()

    def _upgrade(self) -> None:
        """A store that is up to date is only read, so a standby or a reading role can open it."""
        with self.read() as snapshot:
            is_current = schema.version_of(snapshot) == len(schema.MIGRATIONS)
            if is_current and snapshot.setting("index") == index_version():
                return
        with self.write() as tx:
            schema.migrate(tx)
            if tx.setting("index") != index_version():
                tx.reindex()
