"""Where a store is, by the `--db` flag."""

import re
from pathlib import Path

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
# A URL's password runs to its last "@". `Path` may have made one slash of its two.
_PASSWORD = re.compile(r"(\w:/+[^\s:/]*:)\S*(?=@)|((?i:password)=)[^\s&]+")


def store_location(db: str | None) -> str | Path:
    """Return a URL as it was given, or else a file's path."""
    if db is None:
        from platformdirs import user_data_path

        return user_data_path("memr3", appauthor=False) / "memory.db"
    return db if _URL.match(db) else Path(db).expanduser()


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1\2***", text)
