"""Where downloads, indexes and model replies are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from memr3.errors import InputError
from memr3.live_files import refuse_live


def cache_folder(*names: str) -> Path:
    root = os.environ.get("MEMR3_CACHE_DIR") or user_cache_path("memr3", appauthor=False)
    folder = Path(root, "eval", *names).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot make the cache folder {folder} ({error.strerror}). "
            "Set MEMR3_CACHE_DIR to a folder that you may write to."
        ) from error
    return folder


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that a kill leaves the old one or the new one."""
    refuse_live(path)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(path)
