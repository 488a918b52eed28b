"""Noticing that the indexes are stale or damaged, and making them again from the messages."""

import sqlite3
from collections.abc import Iterable
from contextlib import suppress

from memr3.memory.ingest.passages import index_version
from memr3.memory.storage.protocol import ALL_KEYED, PART_MASK, DamagedError
from memr3.memory.storage.sqlite import erasure, errors, schema
from memr3.memory.storage.sqlite.connection import Database
from memr3.memory.storage.sqlite.index import IndexTables, passage_range

# What can be made again or done without, with FTS5's own tables, named "words_...".
_INDEXES = ("passages", "words", "postings", "vocabulary", "answers")
_EMBEDDED = frozenset(["vectors", "token_keys"])  # slow to make again, so kept if they are sound
_SMALL_STORE_BYTES = 8 << 20  # up to this size, checking every page takes milliseconds
_BATCH = 2000


def check(database: Database) -> None:
    """Rebuild the indexes if they are not sound. The cost does not grow with the store."""
    seen = None
    with suppress(DamagedError), database.read() as db:
        seen = _schema_version(db)
        if _is_sound(db):
            return
    rebuild(database, unless_changed_since=seen)


def rebuild(database: Database, *, unless_changed_since: int | None = None) -> None:
    """If the damage is not in an index, this raises and changes nothing."""
    with database.read() as db:
        broken = _broken(db, ["passages", *_EMBEDDED])
        old_parts = set() if "passages" in broken else _parts(db)
        db.rollback()  # a transaction that has met damage can neither write nor commit
    with database.mend() as db:
        if unless_changed_since not in (None, _schema_version(db)) and _is_sound(db):
            return  # another process was quicker
        _unlist_indexes(db, _EMBEDDED.intersection(broken))
        schema.migrate(db, schema.version_of(db, database.name))
        sources = {t for t, _ in schema.objects().values() if not _is_index(t)} - _EMBEDDED
        if lost := _broken(db, sources):
            raise DamagedError.because(f"its table {lost[0]} cannot be read", database.name)
        for name, (_, sql) in schema.objects().items():
            if name not in _names(db):  # FTS5 makes its own tables on the way
                db.execute(sql)
        tables = IndexTables(db)
        rows = db.execute("SELECT key, user, session, speaker, instant, text FROM messages")
        while batch := rows.fetchmany(_BATCH):
            tables.index(batch)
        moved = [(key,) for key, _, _ in _parts(db) - old_parts]
        db.executemany("DELETE FROM vectors WHERE passage = ?", moved)
        db.execute("DELETE FROM vectors WHERE passage NOT IN (SELECT key FROM passages)")
        db.execute("DELETE FROM token_keys WHERE passage NOT IN (SELECT passage FROM vectors)")
        db.execute("DELETE FROM settings WHERE name = ?", [ALL_KEYED])
        tables.note_embedded(0)
        tables.save_setting("index", index_version())
        tables.mark_all_changed()
        erasure.mark(tables)  # which also frees the old tables' pages


def _schema_version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA schema_version").fetchone()[0])


def _is_index(table: str) -> bool:
    return table in _INDEXES or table.startswith("words_")


def _names(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master")}


def _is_sound(db: sqlite3.Connection) -> bool:
    if schema.objects().keys() - _names(db):
        return False
    if IndexTables(db).setting("index") != index_version():
        return False
    (size,) = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    if size[0] <= _SMALL_STORE_BYTES and not _is_whole(db):
        return False
    ends = db.execute(
        """SELECT key, user FROM messages
           WHERE key IN ((SELECT min(key) FROM messages), (SELECT max(key) FROM messages))"""
    )
    return all(_is_indexed(db, key, user) for key, user in ends.fetchall())


def _is_whole(db: sqlite3.Connection) -> bool:
    stored = {table for table, sql in schema.objects().values() if "VIRTUAL" not in sql}
    if _broken(db, stored):
        return False
    (agree,) = db.execute(
        f"""SELECT (SELECT count(*) FROM passages) = (SELECT count(*) FROM words_content)
               AND (SELECT count(*) FROM messages)
                 = (SELECT count(*) FROM passages WHERE key & {PART_MASK} <= 1)"""
    ).fetchone()
    return bool(agree)


def _is_indexed(db: sqlite3.Connection, message: int, user: int) -> bool:
    """Whether the message has a passage, which its first word finds, and the vector it should."""
    row = db.execute(
        """SELECT p.key, w.terms, p.key IN (SELECT passage FROM vectors)
           FROM passages p CROSS JOIN words w ON w.rowid = p.key
           WHERE p.user = ? AND p.key BETWEEN ? AND ? LIMIT 1""",
        (user, *passage_range(message)),
    ).fetchone()
    if row is None or (not row[2] and message <= IndexTables(db).embedded_through()):
        return False
    query = "SELECT 1 FROM words WHERE words MATCH ? AND rowid = ?"
    phrases = ['"' + term.replace('"', '""') + '"' for term in str(row[1]).split()[:1]]
    return all(db.execute(query, (phrase, row[0])).fetchone() for phrase in phrases)


def _broken(db: sqlite3.Connection, tables: Iterable[str]) -> list[str]:
    def is_readable(table: str) -> bool:
        try:
            return db.execute(f"PRAGMA quick_check({table})").fetchall() == [("ok",)]
        except sqlite3.DatabaseError as error:
            if errors.code_of(error) not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
                raise
            return False

    return [table for table in sorted(tables) if not is_readable(table)]


def _parts(db: sqlite3.Connection) -> set[tuple[int, int, int]]:
    """The parts of long messages. The span of a whole message cannot change."""
    return set(db.execute(f"SELECT key, start, stop FROM passages WHERE key & {PART_MASK}"))


def _unlist_indexes(db: sqlite3.Connection, others: Iterable[str]) -> None:
    """DROP fails on a damaged table, or frees pages that are not its own. So only unlist them."""
    names = [name for name in _names(db) if _is_index(name)] + [*others]
    names += [name for name, (table, _) in schema.objects().items() if name != table]
    version = _schema_version(db)
    db.execute("PRAGMA writable_schema = ON")
    try:
        db.executemany("DELETE FROM sqlite_master WHERE ? IN (name, tbl_name)", zip(names))
        db.execute(f"PRAGMA schema_version = {version + 1}")
    finally:
        db.execute("PRAGMA writable_schema = RESET")
