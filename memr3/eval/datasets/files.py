"""Reading data files: JSON or JSON Lines, gzipped or not."""

import gzip
import hashlib
import json
import zlib
from pathlib import Path
from typing import Any

from memr3 import live_files
from memr3.errors import InputError


def find(path: Path, pattern: str) -> Path:
    """`path` itself, or the one file in that folder whose name fits."""
    if not path.is_dir():
        return path
    found = sorted(path.glob(pattern))
    if len(found) != 1:
        raise InputError(f"{path} has {len(found)} files like {pattern}. Give one with --data.")
    return found[0]


def read_text(path: Path) -> tuple[str, str]:
    """The text, and the SHA-256 of its bytes once unpacked."""
    live_files.refuse_live(path)
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        return content.decode("utf-8-sig"), hashlib.sha256(content).hexdigest()
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {path}: {error}. Give a whole file, in UTF-8.") from error


def read_json(path: Path) -> tuple[Any, str]:
    text, sha256 = read_text(path)
    try:
        if ".jsonl" in path.suffixes:
            return [json.loads(line) for line in text.split("\n") if line.strip()], sha256
        return json.loads(text), sha256
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Check that it is whole.") from error
