"""A user's conversations, as the page lists them."""

from dataclasses import dataclass, field, replace
from datetime import datetime, time, tzinfo

from memr3.core.filters import Filter
from memr3.core.printable import chat_title, one_line
from memr3.core.times import When, in_period, moment, seen_from
from memr3.core.types import Snippet
from memr3.memory import snippets
from memr3.memory.access import UserView
from memr3.memory.storage.protocol import Snapshot, User

_OPENING = 200  # characters


@dataclass(frozen=True)
class Chat:
    session: str | None
    title: str | None
    first_id: str
    opening: str
    first: datetime | None
    last: datetime | None
    messages: int = 0
    speakers: dict[str, None] = field(default_factory=dict)  # in order of appearance
    has_clock: bool = False  # else its midnights are bare dates

    def is_called(self, words: str) -> bool:
        return all(word in (self.title or "").casefold() for word in words.casefold().split())

    def matches(
        self, words: str, speaker: str | None, since: datetime | None, until: datetime | None
    ) -> bool:
        """Whether its names, speakers or opening have all the words, and it fits the filters."""
        label = " ".join([self.title or "", self.session or "", *self.speakers, self.opening])
        return (
            all(word in label.casefold() for word in words.casefold().split())
            and speaker in (None, *self.speakers)
            and in_period(self.last, since, None)
            and in_period(self.first, None, until)
        )


class _Chats:
    """Each session's `Chat`, kept in the user's cache."""

    def __init__(self) -> None:
        self.by_session: dict[str | None, Chat] = {}
        self._last_key = 0

    def catch_up(self, snapshot: Snapshot, user: User) -> None:
        keys = [key for key in snapshot.message_keys(user, Filter()) if key > self._last_key]
        for stored in snippets.by_key(snapshot, user, keys):
            self._add(snippets.as_snippet(stored))
            self._last_key = stored.key

    def _add(self, said: Snippet) -> None:
        chat = self.by_session.get(said.session)
        if chat is None or moment(said.time) < moment(chat.first):
            opening = one_line(said.text[:_OPENING])
            chat = chat or Chat(said.session, None, "", "", None, None)
            chat = replace(chat, first_id=said.id, opening=opening, first=said.time)
        is_new_speaker = said.speaker and said.speaker not in chat.speakers
        self.by_session[said.session] = replace(
            chat,
            title=chat.title or chat_title(said),
            last=max(chat.last, said.time, key=moment),
            messages=chat.messages + 1,
            has_clock=chat.has_clock or bool(said.time and said.time.time() != time.min),
            speakers=chat.speakers | {str(said.speaker): None} if is_new_speaker else chat.speakers,
        )


def latest_first(zone: tzinfo | None, view: UserView) -> list[Chat]:
    def on_clock(chat: Chat) -> Chat:
        first, last = (at and seen_from(zone, at) for at in (chat.first, chat.last))
        return replace(chat, first=first, last=last) if zone else chat

    found = map(on_clock, view.cached(_Chats).by_session.values())
    return sorted(found, key=lambda chat: moment(chat.last), reverse=True)


def pinned_ids(snapshot: Snapshot, user: User) -> set[str]:
    keys = [key for key, one in snapshot.strengths(user, None).items() if one.pinned]
    return {message.id for message in snippets.by_key(snapshot, user, keys)}


def first_from(
    snapshot: Snapshot, user: User, session: str | None, day: When, zone: tzinfo | None
) -> str | None:
    from_day = replace(Filter.of(session, since=day).in_zone(zone), sessionless=session is None)
    found = snapshot.messages(user, from_day, 1)
    found = found or snapshot.messages(user, from_day.at_any_time(), 1, backwards=True)
    return found[0].id if found else None
