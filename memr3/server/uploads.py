"""Importing a file that came as a request's body."""

import re
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from memr3.errors import InputError
from memr3.memory.ingest.writer import Report
from memr3.server.events import Events
from memr3.server.schemas import ImportQuery
from memr3.server.service import Account

_NAME = re.compile(r"(?!\.+$)[^/\\\x00-\x1f]+")
_LONGEST_NAME = 200  # bytes
_FLAGS = {  # the command's, in words that fit both the page and the API
    "--day-first or --month-first": "the date order (day_first)",
    "--encoding": "the import's options",
}

Importer = Callable[[Events | None], Report]


async def receive_file(request: Request, account: Account, query: ImportQuery) -> Importer:
    """Save the body, and return a function that imports the file and then deletes it."""
    if not _NAME.fullmatch(query.name):
        raise InputError("name is not a file's name. Give one such as chat.json, with no folder.")
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the file itself as the body, as curl's --data-binary does.")
    folder = TemporaryDirectory(prefix="memr3-upload-")
    # The name's end tells the format. A colon would name a drive on Windows.
    name = query.name.replace(":", "_").encode()[-_LONGEST_NAME:].decode(errors="ignore")
    path = Path(folder.name, name)
    try:
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in request.stream():
                await file.write(chunk)
    except BaseException as error:
        folder.cleanup()
        if isinstance(error, ClientDisconnect):
            raise HTTPException(400, "the upload was cut off. Send it again.") from None
        if isinstance(error, OSError):
            raise HTTPException(
                507, f"the server cannot keep the file: {error.strerror}."
            ) from None
        raise

    def for_client(text: str) -> str:
        text = text.replace(str(path), query.name)
        for flag, words in _FLAGS.items():
            text = text.replace(flag, words)
        return text if request.state.caller.is_admin else text.partition(" --db ")[0]

    def run(events: Events | None) -> Report:
        def progress(done: int, total: int) -> None:
            if events:
                events.send("progress", {"done": done, "total": total})

        options = query.model_dump(exclude={"name", "user"})
        try:
            with folder:
                report = account.memory.import_file(
                    path, user=account.user, progress=progress, **options
                )
        except InputError as error:
            raise InputError(for_client(str(error))) from None
        account.service.indexer.wake()
        report.warnings = [*map(for_client, report.warnings)]
        return report

    return run
