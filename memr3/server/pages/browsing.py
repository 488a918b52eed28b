"""The list of chats, one chat, and search."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import RedirectResponse

from memr3.core.times import parse_period
from memr3.core.types import Order
from memr3.operations import Found
from memr3.server.pages.visit import Visiting
from memr3.text.sentences import Span
from memr3.text.words import key_terms, key_words

_LISTED, _BEFORE = 50, 20
_HITS, _LOOSE_HITS, _NAMED_CHATS = 30, 10, 3

router = APIRouter(include_in_schema=False)

Skip = Annotated[int, Query(ge=0, le=10**9)]


@router.get("/chats")
def chats_page(visit: Visiting, q: str = "", skip: Skip = 0) -> Response:
    filters, found = visit.filters(), []
    if not visit.is_period_backwards:
        period = parse_period(filters.get("since"), filters.get("until"))
        found = [c for c in visit.chats.values() if c.matches(q, filters.get("speaker"), *period)]
    return visit.show(
        "chats.html",
        chats=found[skip : skip + _LISTED],
        found=len(found),
        earlier=skip and visit.link("/chats", q=q, skip=max(0, skip - _LISTED), **filters),
        later=found[skip + _LISTED :] and visit.link("/chats", q=q, skip=skip + _LISTED, **filters),
    )


@router.get("/chat")
def chat_page(
    visit: Visiting,
    at: str = "",
    first: str = "",
    last: str = "",
    day: date | None = None,
    wanted: date | None = None,
    start: int = 0,
    stop: int = 0,
) -> Response:
    """A stretch of a conversation: around the message `at`, from `first`, or up to `last`.

    `day` leads to the stretch from that day on, where it is called `wanted`.
    """
    if (anchor := visit.message(at or first or last)) is None:
        raise HTTPException(404, "this message is not in memory. It may have been forgotten.")
    if day and (from_day := visit.memory.first_from(day, anchor.session, user=visit.user)):
        return RedirectResponse(visit.link("/chat", first=from_day, wanted=day), 303)
    before = _BEFORE if at else 0 if first else _LISTED - 1
    near = visit.memory.around(anchor.id, before + 1, _LISTED - before, user=visit.user)
    place = [message.id for message in near].index(anchor.id)
    begin, end = max(0, place - before), place + _LISTED - before
    return visit.show(
        "chat.html",
        chat=visit.chats[anchor.session],
        messages=near[begin:end],
        cited=at and anchor.id,
        marks=[(start, stop)],
        wanted=wanted,
        earlier=begin and visit.link("/chat", last=near[begin - 1].id) + "#end",
        later=end < len(near) and visit.link("/chat", first=near[end].id),
    )


@router.get("/search")
def search_page(
    visit: Visiting, q: str = "", order: Order = "relevance", skip: Skip = 0
) -> Response:
    """The loose matches follow the last of the real ones."""
    filters, q, search = visit.filters(), q.strip(), visit.account.search
    found: Found | None = None
    if (q or filters or order != "relevance") and not visit.is_period_backwards:
        found = search(q, _HITS, skip, order=order, loose=False, **filters)
    is_last = q and found and found.next is None
    wanted = set(key_terms(q)) | {term for term, _, _ in key_words(q)}
    named = [c for c in visit.chats.values() if c.is_called(q)] if q and not skip else []

    def marks(text: str) -> list[Span]:
        return [(start, stop) for term, start, stop in key_words(text) if term in wanted]

    def page_from(start: int) -> str:
        return visit.link("/search", q=q, order=visit.given("order"), skip=start, **filters)

    return visit.show(
        "search.html",
        found=found,
        loose=search(q, _LOOSE_HITS, loose=True, **filters).messages if is_last else [],
        chats=named[:_NAMED_CHATS],
        marks=marks,
        page=skip // _HITS + 1,
        earlier=skip and page_from(max(0, skip - _HITS)),
        later=found and found.next and page_from(found.next),
    )
