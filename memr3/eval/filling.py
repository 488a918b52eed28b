"""A haystack's messages, into a store as they are."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from memr3.memory.store import Memory
from memr3.types import Snippet


def as_rows(messages: Sequence[Snippet]) -> list[dict[str, Any]]:
    return [message.model_dump(mode="json", exclude_defaults=True) for message in messages]


def fill(memory: Memory, messages: Sequence[Snippet]) -> None:
    """All or nothing. A store that holds anything is left alone."""
    if memory.users():
        return
    rows = as_rows(messages)
    if all("time" in row for row in rows):
        memory.add(rows)
        return
    # `add` would stamp them with the date of today, so they go in as an export.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "messages.jsonl")
        path.write_text("\n".join(json.dumps({"memr3": 1, **row}) for row in rows), "ascii")
        memory.import_file(path)
