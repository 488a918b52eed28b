"""Getting deleted text out of the file's bytes.

Deleting a row leaves its text in FTS5's segments, in free pages, in the slack of live pages and
in the log. A mark, committed with the deletion, stays until all four are clean, so the work is
finished later if this process dies.
"""

import sqlite3
import uuid

from memr3.memory.database import Database, save_setting, setting

_MARK = "unscrubbed"
_REWRITTEN = "rewritten "  # in front of the mark once only the log is left to do


def mark_for_scrub(db: sqlite3.Connection) -> None:
    save_setting(db, _MARK, uuid.uuid4().hex)


def scrub(database: Database, wait_for_writers: float, wait_for_readers: float) -> None:
    """Finish what the mark asks for, if there is one. It may raise `CannotWriteError`."""
    with database.read() as db:
        mark = setting(db, _MARK)
    if mark is None:
        return
    # Each step changes only the mark that it saw: a later deletion needs all the steps again.
    if not mark.startswith(_REWRITTEN):
        with database.write(wait_for_writers) as db:
            db.execute("INSERT INTO words (words) VALUES ('optimize')")
        database.run("VACUUM", wait_for_writers)
        with database.write(wait_for_writers) as db:
            query = "UPDATE settings SET value = ? WHERE name = ? AND value = ?"
            db.execute(query, (_REWRITTEN + mark, _MARK, mark))
        mark = _REWRITTEN + mark
    database.run("PRAGMA wal_checkpoint(TRUNCATE)", wait_for_readers)
    with database.write(wait_for_writers) as db:
        db.execute("DELETE FROM settings WHERE name = ? AND value = ?", (_MARK, mark))
