"""`memr3 hook AGENT`. Whatever goes wrong, it logs the cause and exits with 0, in time.

Other exit codes can block the user's prompt. It has its own parser, since typer is slow to load.
"""

import gc
import json
import os
import sys
import threading
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NoReturn

from memr3.core.arguments import user_name
from memr3.core.errors import InputError
from memr3.core.locations import store_location, without_passwords
from memr3.core.messages import fingerprint
from memr3.integrations.coding.agents import AGENTS
from memr3.integrations.coding.sessions import Sessions

SECONDS = 8  # the most that it runs
_LOG_BYTES = 1_000_000


def folder_of(location: str | Path) -> Path:
    """Return where the hook keeps its log and its sessions for this store."""
    if isinstance(location, Path):
        return location.with_name(f"{location.name}-hooks")
    return Path(store_location(None)).with_name(f"{fingerprint(location)}-hooks")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See: memr3 hook --help")


class Hook:
    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments
        self._folder: Path | None = None
        self.output: dict[str, object] = {}

    def run(self, stdin: BinaryIO) -> None:
        with self.attempt():
            parser = _Parser(add_help=False, allow_abbrev=False)
            parser.add_argument("--db", default=os.environ.get("MEMR3_DB") or None)
            location = store_location(parser.parse_known_args(self._arguments)[0].db)
            self._folder = folder = folder_of(location)
            event = stdin.read()  # before a bad flag ends it, or the agent's write could fail
            parser.add_argument("--user", default=os.environ.get("MEMR3_USER") or None)
            parser.add_argument("--no-embeddings", action="store_true")  # it uses none anyway
            parser.add_argument("agent", choices=AGENTS)
            flags = parser.parse_args(self._arguments)
            from memr3.integrations.coding.events import Event

            user, fields = user_name(flags.user), json.loads(event.decode("utf-8-sig", "replace"))
            one = Event(AGENTS[flags.agent], fields, user, Sessions(folder, user), self.attempt)

            def inject(text: str) -> None:
                if text:
                    added = {"hookEventName": one.name, "additionalContext": text}
                    self.output = {"hookSpecificOutput": added}

            one.handle(location, inject)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.log(f"{type(error).__name__}: {error}")

    def log(self, cause: str) -> None:
        line = " ".join(without_passwords(f"memr3 hook: {cause}").split())
        with suppress(OSError, ValueError, RuntimeError):
            print(line, file=sys.stderr, flush=True)
            folder = self._folder or folder_of(store_location(None))
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if (log := folder / "hook.log").exists() and log.stat().st_size > _LOG_BYTES:
                log.replace(log.with_suffix(".old"))
            with log.open("a", encoding="utf-8", errors="replace") as file:
                print(datetime.now().isoformat(timespec="seconds"), line, file=file)


def main(arguments: list[str]) -> NoReturn:
    # A vocabulary of tokens, and a thread for each core, take longer to start than they save.
    os.environ.update(TIKTOKEN_CACHE_DIR="", OPENBLAS_NUM_THREADS="1")
    gc.disable()  # it would search each new module for cycles, in a process that ends at once
    hook = Hook(arguments)
    try:
        worker = threading.Thread(target=hook.run, args=[sys.stdin.buffer], daemon=True)
        worker.start()
        worker.join(SECONDS)
        if worker.is_alive():
            hook.log(f"stopped after {SECONDS} seconds. The rest is taken from the log later.")
        print(json.dumps(hook.output), flush=True)
    finally:
        os._exit(0)  # a transaction that was under way is rolled back
