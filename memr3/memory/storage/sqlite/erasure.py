"""Getting deleted text out of the file's bytes.

It lingers in FTS5's segments, in the log, and in the unused space of live pages, where SQLite
leaves stray copies of the rows that it has moved. It zeroes deleted rows and free pages.
"""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import chain, repeat

from memr3.memory.storage.sqlite import schema
from memr3.memory.storage.sqlite.connection import Database
from memr3.memory.storage.sqlite.transaction import ERASURE, LATER, WHOLE, ZEROED, SqliteTransaction

_REWRITTEN = "rewritten "  # in front of the `ERASURE` mark once only the log is left to do
_WITHOUT_TEXT = ("vectors", "token_keys", "sqlite_sequence")  # the first two are most of a file
_SMALL_FILE = 32 << 20  # bytes, which VACUUM rewrites in a moment
_PAGES_AT_ONCE = 500
_PAUSE = 0.02  # seconds
# It changes if any user's messages change by more than an append.
_ALL_BUT_APPENDS = """SELECT count(*), sum(epoch),
                      (SELECT seq FROM main.sqlite_sequence WHERE name = 'users') FROM users"""
_IN_STEPS = "in steps"  # a value of `ZEROED`


def erase(
    database: Database, wait: float, wait_for_readers: float, *, only_if_due: bool, whole: bool
) -> None:
    """The mark stays until all is clean, so the work is finished later if this process dies.

    With `whole`, the file is rewritten at once, which also shrinks it and reaches the stray
    copies of vectors.
    """
    if whole:
        with database.write(wait) as tx:
            if tx.setting(ZEROED) != WHOLE:
                tx.mark_for_erasure(later=True)
    with database.read() as snapshot:
        seen = snapshot.setting(ERASURE)
        if seen is None or (only_if_due and seen.startswith(LATER)):
            return
        whole = whole or database.path is None or _needs_vacuum(snapshot)
    # Each step changes only the mark that it saw: a later deletion needs all the steps again.
    if not seen.startswith(_REWRITTEN):
        _merge_segments(database, wait)
        if whole:
            database.run("VACUUM", wait)
        for table in () if whole else _tables():
            with _step(database, wait) as tx:
                _refill(tx, table, database.others_writing(tx, wait))
        with database.write(wait) as tx:
            if tx.setting(ERASURE) == seen:
                tx.save_setting(ERASURE, _REWRITTEN + seen)
                tx.save_setting(ZEROED, WHOLE if whole else _IN_STEPS)
        seen = _REWRITTEN + seen
    database.empty_log(wait_for_readers)
    with database.write(wait) as tx:
        tx.rows("DELETE FROM settings WHERE name = $1 AND value = $2", ERASURE, seen)


def _needs_vacuum(snapshot: SqliteTransaction) -> bool:
    """Whether refilling tables would miss something, or would gain nothing."""
    pages, free, size = (
        snapshot.value(f"PRAGMA {name}") for name in ("page_count", "freelist_count", "page_size")
    )
    if pages * size <= _SMALL_FILE or 2 * free > pages or not snapshot.setting(ZEROED):
        return True
    try:
        snapshot.rows("EXPLAIN DELETE FROM words_data")
    except sqlite3.DatabaseError:  # a build in "defensive" mode keeps FTS5's tables to itself
        return True
    names = snapshot.rows("SELECT name FROM sqlite_master WHERE sql NOT NULL")
    return any(name not in schema.objects() for (name,) in names)  # such as someone's trigger


@contextmanager
def _step(database: Database, wait: float) -> Iterator[SqliteTransaction]:
    """A transaction, and after a long one a pause in which a waiting writer tries again."""
    start = time.monotonic()
    with database.long_write(wait) as tx:
        yield tx
    if time.monotonic() - start > _PAUSE:
        time.sleep(_PAUSE)


def _merge_segments(database: Database, wait: float) -> None:
    """FTS5's "optimize", in steps. A negative count starts it, and a positive one goes on."""
    command = "INSERT INTO words (words, rank) VALUES ($1, $2)"
    for pages in chain([-_PAGES_AT_ONCE], repeat(_PAGES_AT_ONCE)):
        with _step(database, wait) as tx:
            if pages < 0:  # or a few new segments could make it seem that nothing is left to do
                tx.rows(command, "usermerge", 2)
            before = tx.db.total_changes
            tx.rows(command, "merge", pages)
            if tx.db.total_changes - before < _PAGES_AT_ONCE:
                # A merge in steps may keep a deleted term, unless it is into FTS5's last level. In
                # the record of the levels, an empty one is two zeros.
                if tx.value("SELECT block FROM words_data WHERE id = 10").endswith(b"\0\0"):
                    tx.rows("INSERT INTO words (words) VALUES ('rebuild')")
                return


def _tables() -> list[str]:
    stored = (table for table, sql in schema.objects().values() if "VIRTUAL" not in sql)
    return [table for table in dict.fromkeys(stored) if table not in _WITHOUT_TEXT]


def _refill(tx: SqliteTransaction, table: str, unlocked: AbstractContextManager[None]) -> None:
    """Empty a table, which zeroes all its pages and those of its indexes, and put its rows back.

    The spare table has the same indexes, so SQLite copies them in order and need not sort.
    """
    tx.db.execute("ATTACH '' AS spare")
    try:
        tx.db.execute("PRAGMA spare.cache_size = -65536")
        for its_table, sql in schema.objects().values():
            if its_table == table:
                tx.db.execute(re.sub(r"CREATE \w+ ", r"\g<0>spare.", sql, count=1))
        copy = f"INSERT INTO spare.{table} SELECT * FROM main.{table}"
        if table == "messages":  # the slowest, so it is copied first and then brought up to date
            before = tx.rows(_ALL_BUT_APPENDS)
            with unlocked:
                tx.db.execute(copy)
            if tx.rows(_ALL_BUT_APPENDS) == before:
                copy += f" WHERE key > {tx.value('SELECT max(key) FROM spare.messages') or 0}"
            else:
                tx.db.execute("DELETE FROM spare.messages")
        tx.db.execute(copy)
        tx.db.execute(f"DELETE FROM main.{table}")
        tx.db.execute(f"INSERT INTO main.{table} SELECT * FROM spare.{table}")
        if not tx.db.is_inherited:
            tx.db.commit()  # before DETACH, which deletes the spare file
    finally:
        tx.db.rollback()
        if not tx.db.in_transaction:
            tx.db.execute("DETACH spare")
