"""Getting deleted text out of the file's bytes.

Deleting a row leaves its text in FTS5's segments, in free pages, in the slack of live pages and
in the log. A mark, committed with the deletion, stays until all four are clean, so the work is
finished later if this process dies. Only VACUUM reaches the slack, so writers wait for it.
"""

import uuid

from memr3.memory.storage.sqlite.connection import Database
from memr3.memory.storage.sqlite.tables import Tables

_MARK = "unscrubbed"
_LATER = "later "  # in front of the mark while no deletion asks for erasure at once
_REWRITTEN = "rewritten "  # in front of the mark once only the log is left to do


def mark(tables: Tables, *, later: bool = False) -> None:
    is_due = not later or not (tables.setting(_MARK) or _LATER).startswith(_LATER)
    tables.save_setting(_MARK, ("" if is_due else _LATER) + uuid.uuid4().hex)


def erase(
    database: Database, wait_for_writers: float, wait_for_readers: float, *, only_if_due: bool
) -> None:
    """Finish what the mark asks for, if there is one. It may raise `CannotWriteError`."""
    with database.read() as db:
        seen = Tables(db).setting(_MARK)
    if seen is None or (only_if_due and seen.startswith(_LATER)):
        return
    # Each step changes only the mark that it saw: a later deletion needs all the steps again.
    if not seen.startswith(_REWRITTEN):
        with database.write(wait_for_writers) as db:
            db.execute("INSERT INTO words (words) VALUES ('optimize')")
        database.run("VACUUM", wait_for_writers)
        with database.write(wait_for_writers) as db:
            query = "UPDATE settings SET value = ? WHERE name = ? AND value = ?"
            db.execute(query, (_REWRITTEN + seen, _MARK, seen))
        seen = _REWRITTEN + seen
    database.empty_log(wait_for_readers)
    with database.write(wait_for_writers) as db:
        db.execute("DELETE FROM settings WHERE name = ? AND value = ?", (_MARK, seen))
