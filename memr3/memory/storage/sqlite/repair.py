"""Noticing that the indexes are stale or damaged, and making them again from the messages."""

import sqlite3
from collections.abc import Iterable
from contextlib import suppress

from memr3.memory.storage.protocol import PART_MASK, DamagedError, passage_range
from memr3.memory.storage.sqlite import errors, schema
from memr3.memory.storage.sqlite.connection import Database
from memr3.memory.storage.sqlite.transaction import SqliteTransaction
from memr3.ranking.passages import index_version

# What can be made again or done without, with FTS5's own tables, named "words_...".
_INDEXES = ("passages", "words", "postings", "vocabulary", "answers")
_EMBEDDED = frozenset(["vectors", "token_keys"])  # slow to make again, so kept if they are sound
_SMALL_STORE_BYTES = 8 << 20  # up to this size, checking every page takes milliseconds


def check(database: Database) -> None:
    """Rebuild the indexes if they are not sound. The cost does not grow with the store."""
    seen = None
    with suppress(DamagedError), database.read() as snapshot:
        seen = snapshot.value("PRAGMA schema_version")
        if _is_sound(snapshot):
            return
    rebuild(database, unless_changed_since=seen)


def rebuild(database: Database, *, unless_changed_since: int | None = None) -> None:
    """If the damage is not in an index, this raises and changes nothing."""
    with database.read() as tx:
        broken = _broken(tx, ["passages", *_EMBEDDED])
        old_parts = set() if "passages" in broken else _parts(tx)
        tx.rollback()  # a transaction that has met damage can neither write nor commit
    with database.mend() as tx:
        version = tx.value("PRAGMA schema_version")
        if unless_changed_since not in (None, version) and _is_sound(tx):
            return  # another process was quicker
        _unlist_indexes(tx, _EMBEDDED.intersection(broken), version)
        schema.migrate(tx.db, database.name)
        sources = {t for t, _ in schema.objects().values() if not _is_index(t)} - _EMBEDDED
        if lost := _broken(tx, sources):
            raise DamagedError.because(f"its table {lost[0]} cannot be read", database.name)
        for name, (_, sql) in schema.objects().items():
            if name not in _names(tx):  # FTS5 makes its own tables on the way
                tx.rows(sql)
        for user in tx.users():
            tx.index_all(user)
        moved = [key for key, _, _ in _parts(tx) - old_parts]
        tx.rows("DELETE FROM vectors WHERE passage = ANY($1)", moved)
        tx.rows("DELETE FROM vectors WHERE passage NOT IN (SELECT key FROM passages)")
        tx.rows("DELETE FROM token_keys WHERE passage NOT IN (SELECT passage FROM vectors)")
        tx.note_embedded(0)
        tx.note_reindexed()
        tx.mark_all_changed()
        tx.require_vacuum()
        tx.mark_for_erasure()  # which then also frees the old tables' pages


def _is_index(table: str) -> bool:
    return table in _INDEXES or table.startswith("words_")


def _names(tx: SqliteTransaction) -> set[str]:
    return {name for (name,) in tx.rows("SELECT name FROM sqlite_master")}


def _is_sound(tx: SqliteTransaction) -> bool:
    if schema.objects().keys() - _names(tx):
        return False
    if tx.setting("index") != index_version():
        return False
    size = tx.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    if size <= _SMALL_STORE_BYTES and not _is_whole(tx):
        return False
    ends = tx.rows(
        """SELECT key, user FROM messages
           WHERE key IN ((SELECT min(key) FROM messages), (SELECT max(key) FROM messages))"""
    )
    return all(_is_indexed(tx, key, user) for key, user in ends)


def _is_whole(tx: SqliteTransaction) -> bool:
    stored = {table for table, sql in schema.objects().values() if "VIRTUAL" not in sql}
    if _broken(tx, stored):
        return False
    query = f"""SELECT (SELECT count(*) FROM passages) = (SELECT count(*) FROM words_content)
                AND (SELECT count(*) FROM messages)
                  = (SELECT count(*) FROM passages WHERE key & {PART_MASK} <= 1)"""
    return bool(tx.value(query))


def _is_indexed(tx: SqliteTransaction, message: int, user: int) -> bool:
    """Whether the message has a passage, which its first word finds, and the vector it should."""
    query = """SELECT key, terms, key IN (SELECT passage FROM vectors)
               FROM passages CROSS JOIN words ON words.rowid = key
               WHERE user = $1 AND key BETWEEN $2 AND $3 LIMIT 1"""
    if not (rows := tx.rows(query, user, *passage_range(message))):
        return False
    [(key, terms, has_vector)] = rows
    if not has_vector and message <= tx.embedded_through():
        return False
    query = "SELECT 1 FROM words WHERE words MATCH $1 AND rowid = $2"
    phrases = ['"' + term.replace('"', '""') + '"' for term in str(terms).split()[:1]]
    return all(tx.rows(query, phrase, key) for phrase in phrases)


def _broken(tx: SqliteTransaction, tables: Iterable[str]) -> list[str]:
    def is_readable(table: str) -> bool:
        try:
            return tx.rows(f"PRAGMA quick_check({table})") == [("ok",)]
        except sqlite3.DatabaseError as error:
            if errors.code_of(error) not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
                raise
            return False

    return [table for table in sorted(tables) if not is_readable(table)]


def _parts(tx: SqliteTransaction) -> set[tuple[int, int, int]]:
    """The parts of long messages. The span of a whole message cannot change."""
    return set(tx.rows(f"SELECT key, start, stop FROM passages WHERE key & {PART_MASK}"))


def _unlist_indexes(tx: SqliteTransaction, others: Iterable[str], version: int) -> None:
    """DROP fails on a damaged table, or frees pages that are not its own. So only unlist them."""
    names = [name for name in _names(tx) if _is_index(name)] + [*others]
    names += [name for name, (table, _) in schema.objects().items() if name != table]
    tx.rows("PRAGMA writable_schema = ON")
    try:
        tx.db.executemany("DELETE FROM sqlite_master WHERE ? IN (name, tbl_name)", zip(names))
        tx.rows(f"PRAGMA schema_version = {version + 1}")
    finally:
        tx.rows("PRAGMA writable_schema = RESET")
