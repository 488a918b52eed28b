"""The storage protocol on SQLite."""

from contextlib import suppress
from pathlib import Path

from memr3.core.errors import StoreError
from memr3.memory.storage.protocol import LONG_WAIT, CannotWriteError, DamagedError
from memr3.memory.storage.sqlite import erasure, repair, schema
from memr3.memory.storage.sqlite.connection import Database

_WAIT_FOR_READERS = 30.0  # seconds


class SqliteStorage(Database):
    def __init__(self, path: Path | None) -> None:
        super().__init__(path)
        try:
            self._upgrade()
            repair.check(self)
            self._erase_if_free()
        except BaseException:
            super().close()
            raise

    def erase(self, *, purging: bool = False) -> None:
        erasure.erase(self, LONG_WAIT, _WAIT_FOR_READERS, only_if_due=False, whole=purging)

    def rebuild_index(self) -> None:
        repair.rebuild(self)
        self._erase_if_free()

    def close(self) -> None:
        with suppress(StoreError):
            self._erase_if_free()
        super().close()

    def _upgrade(self) -> None:
        with self.first_look() as snapshot:
            version = schema.version_of(snapshot.db, self.name)
            schema.objects()  # fails here, with the file untouched, if SQLite lacks a part
        if self.writable:
            self.run("PRAGMA journal_mode = WAL")
        if version < len(schema.MIGRATIONS):
            # If an index is in the way, the check that follows rebuilds and upgrades.
            with suppress(DamagedError), self.mend() as tx:
                schema.migrate(tx.db, self.name)

    def _erase_if_free(self) -> None:
        """Finish an erasure that was cut short, unless that would mean waiting."""
        with suppress(CannotWriteError, DamagedError):
            erasure.erase(self, 0, 0, only_if_due=True, whole=False)
