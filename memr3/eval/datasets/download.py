"""One announced download of a pinned file."""

import hashlib
import sys
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

from memr3.errors import MemR3Error
from memr3.eval.cache import write_whole
from memr3.live_files import refuse_live

_TIMEOUT_SECONDS = 20
_MOST_BYTES = 50_000_000


class Pinned(NamedTuple):
    title: str
    url: str
    sha256: str
    licence: str


def fetch(pinned: Pinned, path: Path) -> Path:
    refuse_live(path)
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == pinned.sha256:
        return path
    print(f"Downloading {pinned.title}, once. Its licence is {pinned.licence}.", file=sys.stderr)
    try:
        with urlopen(pinned.url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read(_MOST_BYTES)
    except (OSError, HTTPException) as error:
        raise MemR3Error(
            f"cannot download {pinned.url} ({error}). "
            f"Save it yourself as {path.name}, and give its folder with --data."
        ) from error
    if (found := hashlib.sha256(content).hexdigest()) != pinned.sha256:
        raise MemR3Error(
            f"{pinned.url} has the SHA-256 {found}, not {pinned.sha256}, so it was not kept. "
            "Try again, or give a copy that you trust with --data."
        )
    write_whole(path, content)
    return path
