"""The store's tables. To change them, add a migration; never edit one that has shipped."""

import sqlite3
from contextlib import closing
from functools import cache

from memr3.core.errors import StoreError
from memr3.memory.storage.sqlite import files
from memr3.memory.storage.sqlite.pool import SqliteConnection
from memr3.memory.storage.sqlite.transaction import WHOLE, ZEROED, SqliteTransaction
from memr3.ranking.passages import index_version

APPLICATION_ID = 0x6D723321  # "mr3!" in the file's header

_M001_MESSAGES = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- `revision` rises with every write. `epoch` rises when a write is more than an append.
CREATE TABLE users (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL DEFAULT 0,
    epoch INTEGER NOT NULL DEFAULT 0
);

-- `time` is ISO text, with its offset if it had one. `instant` is for comparing.
CREATE TABLE messages (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    user INTEGER NOT NULL,
    id TEXT NOT NULL,
    session TEXT,
    speaker TEXT,
    time TEXT,
    instant REAL,
    text TEXT NOT NULL,
    metadata TEXT,
    UNIQUE (user, id)
);
CREATE INDEX messages_by_session ON messages (user, session);

-- What search ranks: a whole message, or characters `start` to `stop` of a long one. `key` is the
-- message's key * 2^20 + the part's number, which is 0 for a whole message and else counts from 1.
-- It repeats a few columns of the message, so that a user's rows load in one scan.
CREATE TABLE passages (
    user INTEGER NOT NULL,
    key INTEGER NOT NULL,
    start INTEGER NOT NULL,
    stop INTEGER NOT NULL,
    session TEXT,
    speaker TEXT,
    instant REAL,
    tokens INTEGER NOT NULL,
    traits INTEGER NOT NULL,
    PRIMARY KEY (user, key)
) WITHOUT ROWID;

-- A passage's terms. Each starts with its user's key, so a search reads no one else's postings.
CREATE VIRTUAL TABLE words USING fts5(terms, tokenize='ascii', columnsize=0);
CREATE VIRTUAL TABLE postings USING fts5vocab(words, 'instance');

-- Unit vectors, as little-endian 16-bit floats.
CREATE TABLE vectors (passage INTEGER PRIMARY KEY, vector BLOB NOT NULL);
"""

_M002_LAYERS = """
-- Facts, summaries and profile lines. `body` is JSON, in the shape that `kind` names.
CREATE TABLE records (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    user INTEGER NOT NULL,
    kind TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX records_by_kind ON records (user, kind);

-- The messages that a record came from. It goes when any of them goes.
CREATE TABLE sources (
    record INTEGER NOT NULL,
    message INTEGER NOT NULL,
    PRIMARY KEY (record, message)
) WITHOUT ROWID;
CREATE INDEX sources_by_message ON sources (message);

-- Only for messages that were recalled or pinned. `recalled` is the latest recall's instant.
CREATE TABLE strengths (
    message INTEGER PRIMARY KEY,
    recalls INTEGER NOT NULL DEFAULT 0,
    recalled REAL,
    pinned INTEGER NOT NULL DEFAULT 0
);

-- Cached answers. `stamp` is the state of the user's memory, and `digest` stands for the question.
CREATE TABLE answers (
    user INTEGER NOT NULL,
    stamp TEXT NOT NULL,
    digest TEXT NOT NULL,
    answer TEXT NOT NULL,
    UNIQUE (user, digest)
);
"""

_M003_PAGES = """
-- Messages in spoken order, so that a page costs the same wherever it is.
DROP INDEX IF EXISTS messages_by_session;
CREATE INDEX messages_by_session ON messages (user, session, instant);
CREATE INDEX messages_by_time ON messages (user, instant);

CREATE VIRTUAL TABLE IF NOT EXISTS vocabulary USING fts5vocab(words, 'row');

-- The reader's keys, one after another. Only a passage that has a vector has them.
CREATE TABLE IF NOT EXISTS token_keys (passage INTEGER PRIMARY KEY, keys BLOB NOT NULL);
"""

_M004_MARKS = """
-- What was taken back, past imports and the like. They hold no message's text.
CREATE TABLE IF NOT EXISTS marks (
    user INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (user, kind, name)
) WITHOUT ROWID;

-- A revoked key stays, without its user, so that a copy does not bring it back.
CREATE TABLE IF NOT EXISTS api_keys (
    id INTEGER PRIMARY KEY,
    user TEXT,
    created TEXT NOT NULL,
    digest TEXT NOT NULL,
    is_revoked INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS api_keys_by_digest ON api_keys (digest);
"""

# A file's format version, kept in `PRAGMA user_version`, is how many of these have run.
MIGRATIONS = [_M001_MESSAGES, _M002_LAYERS, _M003_PAGES, _M004_MARKS]


def version_of(db: sqlite3.Connection, name: str) -> int:
    """The format version, 0 for an empty file. It refuses a file that this memr3 must not touch."""
    (owner,) = db.execute("PRAGMA application_id").fetchone()
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if owner == APPLICATION_ID and version > len(MIGRATIONS):
        raise StoreError(f"{name} was written by a newer memr3. Upgrade memr3 to open it.")
    has_tables = db.execute("SELECT 1 FROM sqlite_master").fetchone()
    if owner != APPLICATION_ID and (owner or version or has_tables):
        raise StoreError(f"{name} is another program's database. Choose another path.")
    return version


def migrate(db: SqliteConnection, name: str) -> None:
    version = version_of(db, name)  # read again, since another process may have been quicker
    for script in MIGRATIONS[version:]:
        for statement in script.split(";\n"):  # `executescript` would commit
            db.execute(statement)
    if version < 4:
        SqliteTransaction(db).move_keys_out_of_settings()
    if version == 0:
        db.execute("INSERT INTO settings VALUES ('index', ?)", [index_version()])
        db.execute("INSERT INTO settings VALUES (?, ?)", [ZEROED, WHOLE])
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


@cache
def objects() -> dict[str, tuple[str, str]]:
    """The table and the SQL of everything in a sound store, by name, in the order made."""
    with closing(files.connect(None)) as db:
        migrate(db, ":memory:")
        rows = db.execute("SELECT name, tbl_name, sql FROM sqlite_master WHERE sql NOT NULL")
        return {name: (table, sql) for name, table, sql in rows}
