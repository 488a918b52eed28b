"""Importing a file that came as a request's body."""

import re
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryFile
from typing import Any

import anyio
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from memr3.core.errors import InputError
from memr3.importers.input_files import InputFile
from memr3.memory.ingest.writer import Report
from memr3.operations import Operations
from memr3.server.replies import Events, for_client
from memr3.server.schemas import ImportQuery

_NAME = re.compile(r"(?!\.+$)[^/\\\x00-\x1f]+")

Importer = Callable[[Events | None], Report]


async def receive_file(request: Request, account: Operations, query: ImportQuery) -> Importer:
    """Save the body, and return a function that imports it.

    The file has no name on the disk, so the system deletes it even if the server is killed.
    """
    if not _NAME.fullmatch(query.name):
        raise InputError("name is not a file's name. Give one such as chat.json, with no folder.")
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the file itself as the body, as curl's --data-binary does.")
    file = TemporaryFile()  # noqa: SIM115  `run` closes it
    try:
        async for chunk in request.stream():
            await anyio.to_thread.run_sync(file.write, chunk)
        file.flush()
    except BaseException as error:
        file.close()
        if isinstance(error, ClientDisconnect):
            raise HTTPException(400, "the upload was cut off. Send it again.") from None
        if isinstance(error, OSError):
            detail = f"the server cannot keep the file: {error.strerror}."
            raise HTTPException(507, detail) from None
        raise

    def run(events: Events | None) -> Report:
        options: dict[str, Any] = query.model_dump(include={*ImportQuery.model_fields} - {"name"})
        if events:  # only a dry run ends when its client leaves
            options["progress"] = partial(events.progress, or_stop=query.dry_run)
        with file:
            source = InputFile.of(file, query.name)
            report = account.memory.import_file(source, user=account.user, **options)
        if not query.dry_run:
            request.state.caller.service.wrote(account.user)
        report.warnings = [for_client(request, warning) for warning in report.warnings]
        return report

    return run
