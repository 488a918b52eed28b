"""Reading data files: JSON or JSON Lines, gzipped or not."""

import gzip
import hashlib
import json
import warnings
import zlib
from fnmatch import fnmatchcase
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import Any

from memr3 import live_files
from memr3.errors import InputError, MemR3Warning
from memr3.importers import ImportLog, ImportOptions
from memr3.importers.input_files import InputFile
from memr3.importers.text_file import TextFile


def find(path: Path, pattern: str) -> Path:
    """`path` itself, or the one file in that folder whose name fits, in any letter case."""
    if not path.is_dir():
        return path
    found = [file for file in path.iterdir() if fnmatchcase(file.name.lower(), pattern.lower())]
    if len(found) != 1:
        raise InputError(f"{path} has {len(found)} files like {pattern}. Give one with --data.")
    return found[0]


def read_text(path: Path) -> tuple[str, str]:
    """The text, decoded as an import's is, and the SHA-256 of its bytes once unpacked."""
    live_files.refuse_live(path)
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        source = InputFile(str(path), PurePosixPath(), len(content), partial(BytesIO, content))
        file = TextFile(source, ImportOptions(), ImportLog())
        text = "".join(file.chunks())
    except (OSError, EOFError, zlib.error, InputError) as error:
        cause = "it is not text" if isinstance(error, InputError) else error
        raise InputError(f"cannot read {path}: {cause}. Give a whole file, in UTF-8.") from error
    if not file.encoding.startswith("utf"):
        warnings.warn(
            f"{path} was read as {file.encoding}. If that is wrong, save it as UTF-8.",
            MemR3Warning,
            2,
        )
    return text, hashlib.sha256(content).hexdigest()


def read_json(path: Path) -> tuple[Any, str]:
    text, sha256 = read_text(path)
    try:
        if ".jsonl" in map(str.lower, path.suffixes):
            return [json.loads(line) for line in text.split("\n") if line.strip()], sha256
        return json.loads(text), sha256
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Check that it is whole.") from error
