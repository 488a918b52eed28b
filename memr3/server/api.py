"""The routes under /v1/users/{user}. Their docstrings are in /openapi.json."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from memr3.core.arguments import no_such_message
from memr3.core.errors import ConflictError, InputError
from memr3.core.types import Snippet
from memr3.memory.ingest.writer import Report
from memr3.memory.names import name_key
from memr3.notes.consolidation import Consolidation
from memr3.operations import Answered, Corrected, Forgotten, Found, Operations, Page, Standing
from memr3.server import schemas
from memr3.server.gate import check_query
from memr3.server.replies import Events, event_response, json_response, wants_events
from memr3.server.uploads import receive_file

_FAILURE: dict[str, Any] = {"model": schemas.Failure, "description": "Refused, or failed."}
_OR_EVENTS: dict[int | str, Any] = {200: {"content": {"text/event-stream": {}}}}
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


async def _account(request: Request, user: str) -> Any:
    return request.state.caller.account(unquote(user))


Own = Annotated[Operations, Depends(_account)]


async def _known_query(request: Request, _: Own) -> None:
    """A route's query is the one model that it declares, if any."""
    models = request.scope["route"].dependant.query_params
    check_query(
        request, [name for one in models for name in one.field_info.annotation.model_fields]
    )


async def _no_body(request: Request) -> None:
    if (await request.body()).strip() not in (b"", b"{}"):
        raise InputError("DELETE takes no body, so nothing was erased. Filters go to POST forget.")


async def _turn_to_write(request: Request, account: Own) -> AsyncIterator[None]:
    async with request.state.caller.service.writing(account.user):
        yield


NoBody = Annotated[None, Depends(_no_body)]
_WRITES = [Depends(_turn_to_write, scope="function")]

router = APIRouter(
    prefix="/v1/users/{user}", responses={"default": _FAILURE}, dependencies=[Depends(_known_query)]
)


def _stored_message(account: Own, id: str) -> Snippet:
    if message := account.memory.get(unquote(id), user=account.user):
        return message
    raise HTTPException(404, str(no_such_message(account.user, unquote(id))))


Stored = Annotated[Snippet, Depends(_stored_message)]


async def _whole_message(account: Own, id: str, message: Stored) -> Snippet:
    """A change names a message by its own id, and never by a passage's."""
    if message.id != unquote(id):
        raise HTTPException(404, str(no_such_message(account.user, unquote(id))))
    return message


Whole = Annotated[Snippet, Depends(_whole_message)]


@router.post("/messages", response_model=Report, dependencies=_WRITES)
def add_messages(
    account: Own,
    body: schemas.NewMessages,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Response:
    """Store messages. With ids or an `Idempotency-Key`, a retry adds nothing twice.

    409 means that the ids in `conflicts` hold other text already. Nothing is stored then.
    """
    messages = [
        {"text": one} if isinstance(one, str) else one.model_dump(exclude_unset=True)
        for one in body.messages
    ]
    if idempotency_key:
        stem = hashlib.sha256(idempotency_key.encode()).hexdigest()[:24]
        for number, message in enumerate(messages, 1):
            if message.get("id") in (None, ""):
                message["id"] = f"{stem}-{number}"
    try:
        report = account.memory.add(messages, user=account.user, session=body.session)
    except ConflictError as error:
        return json_response(Report(conflicts=error.ids).model_dump() | {"detail": str(error)}, 409)
    return json_response(report)


@router.get("/messages", response_model=Page)
def list_messages(account: Own, query: Annotated[schemas.PageQuery, Query()]) -> Response:
    """Whole messages, oldest first, a page at a time."""
    return json_response(account.page(**query.given()))


@router.get("/messages/{id:path}", response_model=Snippet)
def get_message(message: Stored) -> Response:
    """One whole message. A passage's id stands for its message."""
    return json_response(message)


@router.patch("/messages/{id:path}", response_model=Corrected, dependencies=_WRITES)
def change_message(account: Own, message: Whole, body: schemas.MessageChange) -> Response:
    """Correct a message's text, pin it or dismiss it."""
    if not body.given():
        raise InputError('there is nothing to change. Give "text", "pinned" or "dismissed".')
    if body.text is not None:
        message = account.correct(message.id, body.text)
    if body.pinned is not None:
        account.memory.pin(message.id, user=account.user, pinned=body.pinned)
    if body.dismissed is not None:
        account.memory.dismiss(message.id, user=account.user, dismissed=body.dismissed)
    return json_response(message)


@router.delete("/messages/{id:path}", dependencies=_WRITES)
def forget_message(
    account: Own, message: Whole, query: Annotated[schemas.Erasure, Query()], _: NoBody
) -> Forgotten:
    """Erase a message, with all that was drawn from it."""
    return account.forget(ids=[message.id], erase=query.erase)


@router.post("/forget", dependencies=_WRITES)
def forget_messages(account: Own, body: schemas.ForgetBody) -> Forgotten:
    """Erase the messages that meet every condition given. It needs ids or a filter."""
    return account.forget(**body.given())


@router.post("/search", response_model=Found)
def search(account: Own, body: schemas.SearchBody) -> Response:
    """A page of what matches, the best first. Words in double quotes match as a phrase."""
    return json_response(account.search(**body.given()))


@router.post("/ask", response_model=Answered, responses=_OR_EVENTS)
async def ask(request: Request, account: Own, body: schemas.AskBody) -> Response:
    """Answer from memory, with quotes. As events: a `step` for each step, then `answer`."""
    options = body.given()

    def streamed(events: Events) -> None:
        with events.telling_retries():
            answered = account.ask(on_step=partial(events.send_or_stop, "step"), **options)
        events.send("answer", answered)

    if body.stream or wants_events(request):
        return await event_response(request, request.state.caller.service.workers, streamed)
    return json_response(await run_in_threadpool(account.ask, **options))


@router.get("/standing", response_model=Standing)
def standing(account: Own, query: Annotated[schemas.StandingQuery, Query()]) -> Response:
    """What always applies to this user."""
    return json_response(account.standing(**query.given()))


@router.post("/notes", response_model=Consolidation, responses=_OR_EVENTS)
async def update_notes(request: Request, account: Own, body: schemas.NotesBody) -> Response:
    """Have the model read the tail into the notes. As events: `progress`, then `report`."""
    service = request.state.caller.service
    if service.model is None:
        raise InputError("the server has no model to keep notes. Start it with --model.")
    run = partial(account.memory.update_notes, service.model, user=account.user, **body.given())

    def streamed(events: Events) -> None:
        with events.telling_retries():
            events.send("report", run(progress=partial(events.progress, or_stop=True)))

    if wants_events(request):
        return await event_response(request, service.workers, streamed)
    return json_response(await run_in_threadpool(run))


@router.get("/names")
def get_names(account: Own) -> schemas.Names:
    """The speakers who were named as the user."""
    return schemas.Names(names=account.memory.names(user=account.user))


@router.put("/names", dependencies=_WRITES)
def set_names(account: Own, body: schemas.Names) -> schemas.Names:
    """Say which speakers are the user. An empty list takes that back."""
    account.memory.set_names(body.names, user=account.user)
    return get_names(account)


@router.get("/facts")
def list_facts(account: Own) -> schemas.FactList:
    """The facts that hold now."""
    return schemas.FactList(facts=account.memory.facts.get(user=account.user))


@router.patch("/facts", dependencies=_WRITES)
def correct_fact(
    account: Own, old: Annotated[schemas.OneFact, Query()], body: schemas.FactChange
) -> schemas.FactList:
    """Put another value in the place of one that was wrong, and return that relation's facts."""
    facts, about = account.memory.facts, (old.subject, old.relation)
    held = {name_key(fact.value): fact for fact in facts.get(*about, user=account.user)}
    if (wrong := held.get(name_key(old.value))) is None:
        raise HTTPException(404, "no such fact holds now. List the facts to see which do.")
    if not body.value.strip():
        raise InputError("the value is empty. Give some words, or forget the fact.")
    state = facts.set if len(held) == 1 else facts.add
    steps: list[Callable[[], object]] = [
        partial(state, *about, body.value, wrong.since, account.user),
        partial(facts.forget, *about, old.value, user=account.user),
    ]
    # The new value goes in first, unless it is so like the old that it would go out with it.
    for step in reversed(steps) if name_key(body.value) == name_key(old.value) else steps:
        step()
    return schemas.FactList(facts=facts.get(*about, user=account.user))


@router.delete("/facts", dependencies=_WRITES)
def forget_fact(account: Own, fact: Annotated[schemas.OneFact, Query()], _: NoBody) -> Forgotten:
    """Erase a fact. The messages that it came from stay."""
    return Forgotten(forgotten=account.memory.facts.forget(user=account.user, **fact.given()))


@router.post(
    "/import",
    response_model=Report,
    responses=_OR_EVENTS,
    openapi_extra={"requestBody": {"required": True, "content": _FILE}},
)
async def import_file(
    request: Request, account: Own, query: Annotated[schemas.ImportQuery, Query()]
) -> Response:
    """Store a chat export, which is the body. As events: `progress` in bytes, then `report`."""
    run, threads = (
        await receive_file(request, account, query),
        request.state.caller.service.importers,
    )
    if wants_events(request):
        return await event_response(request, threads, lambda to: to.send("report", run(to)))
    return json_response(await asyncio.wrap_future(threads.submit(run, None)))


@router.get("/imports")
def list_imports(account: Own) -> schemas.ImportList:
    """The past imports, oldest first."""
    past = account.memory.imports(user=account.user)
    return schemas.ImportList(imports=[schemas.ImportRow(**one._asdict()) for one in past])


@router.delete("/imports/{id}", dependencies=_WRITES)
def undo_import(account: Own, id: str, _: NoBody) -> Forgotten:
    """Erase what an import added. The file can be imported again."""
    if all(one.id != id for one in account.memory.imports(user=account.user)):
        raise HTTPException(404, "there is no such import. It may have been undone already.")
    return Forgotten(forgotten=account.memory.undo_import(id, user=account.user))


def _nameless_file() -> Iterator[IO[bytes]]:
    """The system deletes it even if the server is killed."""
    with TemporaryFile() as file:
        yield file


@router.get("/export", response_class=StreamingResponse)
def export(account: Own, file: Annotated[IO[bytes], Depends(_nameless_file)]) -> Response:
    """All of this user's memory, as JSON lines that `import` reads."""
    account.memory.export_to(file, user=account.user)
    headers = {
        "Content-Length": str(file.tell()),
        "Content-Disposition": 'attachment; filename="memory.jsonl"',
    }
    file.seek(0)
    chunks = iter(partial(file.read, 1 << 16), b"")
    return StreamingResponse(chunks, headers=headers, media_type="application/x-ndjson")


@router.delete("", dependencies=_WRITES)
def forget_user(account: Own, query: Annotated[schemas.Erasure, Query()], _: NoBody) -> Forgotten:
    """Erase all of this user's memory, and revoke their keys."""
    return account.forget_user(erase=query.erase)
