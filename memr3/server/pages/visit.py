"""One request for a page: whose memory it shows, on which clock, and the links between pages."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, tzinfo
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from fastapi import Depends, Request, Response

from memr3.core.arguments import DEFAULT_USER
from memr3.core.times import seen_from
from memr3.core.types import Snippet
from memr3.memory.chats import Chat
from memr3.memory.names import Names
from memr3.memory.store import Memory
from memr3.operations import Operations
from memr3.server.gate import Caller
from memr3.server.rendering import html_response, render


@dataclass
class Visit:
    """Templates know it as `visit`."""

    request: Request
    caller: Caller
    account: Operations
    zone: tzinfo | None

    @property
    def memory(self) -> Memory:
        return self.account.memory

    @property
    def user(self) -> str:
        return self.account.user

    @property
    def api(self) -> str:
        return f"/v1/users/{quote(self.user, safe='')}"

    @cached_property
    def users(self) -> list[str]:
        """Those whom the visitor may switch between."""
        if not self.caller.is_admin:
            return [self.user]
        with_keys = (key.user for key in self.memory.keys.all() if key.user)
        return sorted({self.user, *self.memory.users(), *with_keys})

    @cached_property
    def speakers(self) -> list[str]:
        return self.memory.speakers(user=self.user)

    @cached_property
    def people(self) -> Names | None:
        return self.memory.people(user=self.user)

    @cached_property
    def pinned(self) -> set[str]:
        return self.memory.pinned(user=self.user)

    @cached_property
    def chats(self) -> dict[str | None, Chat]:
        """By session, the latest first."""
        return {chat.session: chat for chat in self.memory.chats(user=self.user)}

    def given(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def filters(self) -> dict[str, Any]:
        """A form sends its blank fields too."""
        names = "session", "speaker", "since", "until"
        return {name: self.given(name) for name in names if self.given(name)}

    @property
    def is_period_backwards(self) -> bool:
        return "" < self.given("until")[:10] < self.given("since")[:10]

    def message(self, id: str) -> Snippet | None:
        return self.memory.get(id, user=self.user)

    def local(self, at: datetime) -> datetime:
        return seen_from(self.zone, at)

    def clock(self, message: Snippet) -> str:
        """The time of day. It is empty where a chat has only dates, which are kept as midnight."""
        if message.time is None:
            return ""
        is_bare = message.time.time() == time.min and not message.time.tzinfo
        if is_bare and not ((chat := self.chats.get(message.session)) and chat.has_clock):
            return ""
        return f"{self.local(message.time):%H:%M}"

    def link(self, path: str, **query: Any) -> str:
        pairs = {"user": self.user} | query
        return f"{path}?{urlencode({name: value for name, value in pairs.items() if value})}"

    def link_to(self, message: Snippet, words: str | None = None) -> str:
        """To a message in its conversation. The URL has the words' place, not the words."""
        place = {}
        if words and (start := message.text.find(words)) >= 0:
            place = {"start": start, "stop": start + len(words)}
        return self.link("/chat", at=message.id, **place) + "#cited"

    def path_of(self, message: Snippet) -> str:
        return f"/messages/{quote(message.id, safe='')}"

    def show(self, template: str, **values: Any) -> Response:
        return html_response(template, {"visit": self, **values})

    def render(self, template: str, **values: Any) -> str:
        """Return a part of a page, for the script to put in."""
        return render(template, {"visit": self, **values})


def _visit_of(request: Request, user: str | None) -> Visit:
    """The script keeps the browser's time zone in a cookie."""
    caller, zone = request.state.caller, None
    with suppress(KeyError, ValueError, OSError):
        zone = ZoneInfo(request.cookies["memr3-zone"])
    return Visit(request, caller, caller.account(user, zone), zone)


def _visit(request: Request) -> Visit:
    """An admin who names no user starts with the server's own, and the page says whose it is."""
    caller = request.state.caller
    named = request.query_params.get("user")
    return _visit_of(request, named or caller.user or caller.service.user or DEFAULT_USER)


def _named_visit(request: Request) -> Visit:
    return _visit_of(request, request.query_params.get("user"))


Visiting = Annotated[Visit, Depends(_visit)]
Acting = Annotated[Visit, Depends(_named_visit)]
