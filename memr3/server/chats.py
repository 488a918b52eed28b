"""A user's conversations, as the page lists them."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from math import inf

from memr3.memory import snippets
from memr3.memory.access import UserView
from memr3.memory.layers.timeline import moment
from memr3.memory.storage.protocol import Filter, Snapshot, User
from memr3.memory.store import Memory
from memr3.printable import chat_title, one_line
from memr3.types import Snippet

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

    def matches(self, words: str, within: Filter) -> bool:
        """Whether its title, name or opening has all the words, and it fits the filter."""
        label = f"{self.title or ''} {self.session or ''} {self.opening}".casefold()
        return (
            all(word in label for word in words.casefold().split())
            and (within.speaker is None or within.speaker in self.speakers)
            and (within.since is None or moment(self.last) >= within.since)
            and (within.until is None or -inf < moment(self.first) <= within.until)
        )


class _Chats:
    """A part of the user's cache."""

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
            speakers=chat.speakers | {str(said.speaker): None} if is_new_speaker else chat.speakers,
        )


def chats(memory: Memory, user: str) -> list[Chat]:
    """The latest first."""

    def listed(view: UserView) -> list[Chat]:
        return list(view.cached(_Chats).by_session.values())

    found = memory._access.view(user, listed) or []
    return sorted(found, key=lambda chat: moment(chat.last), reverse=True)


def pinned_ids(memory: Memory, user: str) -> set[str]:
    def read(snapshot: Snapshot, owner: User) -> set[str]:
        keys = [key for key, one in snapshot.strengths(owner, None).items() if one.pinned]
        return {message.id for message in snippets.by_key(snapshot, owner, keys)}

    return memory._access.read_user(user, read) or set()


def first_from(memory: Memory, user: str, session: str | None, day: str) -> str | None:
    """The id of a conversation's first message from that day on, or else of its last."""
    within = Filter.in_session(session)
    from_day = replace(within, since=Filter.of(since=day).since)

    def read(snapshot: Snapshot, owner: User) -> str | None:
        found = snapshot.messages(owner, from_day, 1)
        found = found or snapshot.messages(owner, within, 1, backwards=True)
        return found[0].id if found else None

    return memory._access.read_user(user, read)
