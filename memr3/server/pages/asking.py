"""Ask. The browser's tab keeps the thread, and checks it against memory before it shows it."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse
from pydantic import Field

from memr3.core.messages import fingerprint
from memr3.core.types import Answer, Step
from memr3.memory.snippets import message_id
from memr3.server import schemas
from memr3.server.gate import check_query
from memr3.server.pages.importing import import_page
from memr3.server.pages.signing_in import signed_in
from memr3.server.pages.visit import Acting, Visit, Visiting
from memr3.server.replies import Events, event_response, json_response
from memr3.text.questions import whose_words
from memr3.viz.trace import Piece, Trace

_FACTS = ""  # among an answer's sources, all of the user's facts

router = APIRouter(include_in_schema=False)


class _Kept(schemas.Strict):
    sources: list[dict[str, str]] = Field(max_length=1000)  # of each answer in the thread


@router.get("/")
def ask_page(visit: Visiting) -> Response:
    if visit.given("token"):  # it moves to a cookie, and so out of the address bar
        return signed_in(visit, RedirectResponse("/", 303))
    if visit.account.page(1).messages or visit.memory.facts.get(user=visit.user):
        return visit.show("ask.html")
    is_chosen = visit.given("user") or visit.caller.service.user or not visit.caller.is_admin
    if not is_chosen and (others := [u for u in visit.memory.users() if u != visit.user]):
        return RedirectResponse(visit.link("/", user=others[0]), 303)
    return import_page(visit)


@router.post("/ask")
async def ask_on_page(visit: Acting, body: schemas.AskBody) -> Response:
    check_query(visit.request, ["user"])
    options: dict[str, Any] = {"now": datetime.now().astimezone(visit.zone)} | body.given()

    def work(events: Events) -> None:
        steps: list[Step] = []

        def on_step(step: Step) -> None:
            steps.append(step)
            if step.answer:
                events.send("answer", _turn(visit, step.answer))
            else:
                events.send_or_stop("found", sum(len(one.evidence) for one in steps))

        events.send_or_stop("found", 0)
        with events.telling_retries():
            visit.account.ask(on_step=on_step, **options)

    return await event_response(visit.request, visit.caller.service.workers, work)


@router.post("/thread")
def check_thread(visit: Acting, body: _Kept) -> Response:
    """Tell for each answer whether all that it was made from is still stored, unchanged."""
    now = _digests(visit, {id_ for sources in body.sources for id_ in sources})
    return json_response([sources.items() <= now.items() for sources in body.sources])


def _turn(visit: Visit, answer: Answer) -> dict[str, object]:
    """Return an answer as the thread keeps it. `text` is for the next question's history."""
    links = {
        item.id: visit.link_to(message, item.quote)
        for item in answer.evidence
        # A fact or a summary is a snippet too, but it has no place in a conversation.
        if item.snippet_id and (message := visit.message(item.snippet_id))
    }
    trace = Trace(answer, None, links)
    doubt = "" if answer.stop_reason == "complete" else "Unsure" if answer.evidence else "Not found"
    is_about_me = whose_words(answer.question) == "user"
    asks_names = is_about_me and visit.people is not None and not visit.people.is_known
    if answer.extractive:
        trace.lines = _without_remarks(trace.lines, doubt)
    words = ("".join(piece.text for piece in line if not piece.marked) for line in trace.lines)
    ids = _source_ids(visit, answer)
    return {
        "html": visit.render("reply.html", trace=trace, doubt=doubt, asks_names=asks_names),
        "text": "\n".join(words) or doubt,
        "sources": dict.fromkeys(ids, "") | _digests(visit, ids),
    }


def _without_remarks(lines: list[list[Piece]], doubt: str) -> list[list[Piece]]:
    """Of the lines after the quotes, drop those that the page says with a label or a form."""
    quotes = max((n for n, line in enumerate(lines, 1) if any(p.marked for p in line)), default=0)
    return lines[:quotes] + [
        line
        for line in lines[quotes:]
        if not (line[0].text.startswith(f"{doubt}: ") or "set_names(" in line[0].text)
    ]


def _source_ids(visit: Visit, answer: Answer) -> set[str]:
    """A model that words an answer has seen standing memory too."""
    seen = [*answer.snippets, *(() if answer.extractive else visit.account.standing().messages)]
    ids: set[str] = set()
    for hit in seen:
        layer = hit.metadata.get("layer")
        if layer and (layer == "standing" or not visit.message(hit.id)):
            drawn_from = hit.metadata.get("message_ids") or []
            ids.update(drawn_from, [_FACTS] * (layer != "standing" or not drawn_from))
        else:
            ids.add(message_id(hit))
    return ids


def _digests(visit: Visit, ids: Collection[str]) -> dict[str, str]:
    messages = visit.memory.messages(ids=[id_ for id_ in ids if id_ != _FACTS], user=visit.user)
    digests = {message.id: fingerprint(message.text) for message in messages}
    if _FACTS in ids:
        digests[_FACTS] = fingerprint(repr(visit.memory.facts.history(user=visit.user)))
    return digests
