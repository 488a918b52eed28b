"""Ids for messages and conversations that come with none.

They depend only on content, so a renamed file or a chat that has grown gives the same ones.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import time
from hashlib import blake2b
from itertools import starmap

from memr3.core.messages import Message

_LOOKAHEAD = 10_000  # rows to wait for the rest of a conversation's opening
LONGEST_OPENING = 8
_MADE_UP = re.compile(r"[0-9a-f]{16}(-\d+)?")
_GLOBAL_NAME = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|(?=[a-z]*\d)[a-z0-9]{20}", re.I)
_GREETING = re.compile(
    r"\W*(hi+|hello|hey|yo|good \w+|test|start|hola|ol[aá]|oi|hallo|salut|bonjour|ciao|привет"
    r"|[你您]好|こんにちは|안녕(하세요)?)( there)?\W*",
    re.I,
)


def digest(*parts: str) -> str:
    return blake2b("\0".join(parts).encode("utf-8", "replace"), digest_size=8).hexdigest()


def content(message: Message) -> str:
    """Return what an id is made of. It is the same whether the day or the month was read first.

    So a misread date can be mended. The store tells 2 January from 1 February by their times.
    """
    t = message.time
    when = f"{t.year} {min(t.day, t.month)} {max(t.day, t.month)} {t.time()}" if t else ""
    return f"{message.speaker}\0{when}\0{message.text}"


def is_made_up(id_: str | None) -> bool:
    """Whether the id was made from its message's content."""
    return bool(_MADE_UP.fullmatch(id_ or ""))


def follows(previous_id: str, message: Message) -> bool:
    """Whether the message's id was made from this one, as in a chat with no clock times."""
    return str(message.id).startswith(digest(previous_id.partition("-")[0], content(message)))


@dataclass
class _Thread:
    name: str
    opening: list[Message] = field(default_factory=list)
    session: str = ""  # empty until the opening is known
    chain: str = ""  # stands for all that was said so far
    unchained: Message | None = None  # the latest, if `chain` is yet to be made from it


class IdMaker:
    """Makes the ids and session names of one file. Repeats are numbered, so that all count."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()
        self._owners: dict[str, str] = {}  # an id given in the file -> the first session to use it

    def unique(self, name: str) -> str:
        count = self._seen[name] = self._seen.get(name, 0) + 1
        return name if count == 1 else f"{name}-{count}"

    def distinct(self, given: str, session: str | None, is_nested: bool) -> str:
        """Return a file's own id, behind its session if ids start again in each conversation."""
        is_local = is_nested and given.isdigit() and len(given) < 7
        if session and (is_local or self._owners.setdefault(given, session) != session):
            return f"{session}/{given}"
        return given

    def assign(
        self, messages: Iterable[Message], prefix: str, *, keep_sessions: bool = False
    ) -> Iterator[Message]:
        """Give each message an id and a session, in source order.

        A message's `session` comes in as the file's own name for its conversation, or None. Such
        names ("1") recur in other files, so a conversation is known by its opening too.
        """

        def name_session(thread: _Thread) -> None:
            opening = [content(message) for message in thread.opening]
            thread.chain, thread.opening = digest(thread.name, *opening[:2]), []
            if thread.name and (keep_sessions or _GLOBAL_NAME.search(thread.name)):
                thread.session = thread.name
            else:
                thread.session = self.unique(f"{thread.name or prefix}-{digest(*opening)[:10]}")

        def named(message: Message, thread: _Thread) -> Message:
            if not thread.session:
                name_session(thread)
            # A clock time tells a message apart wherever the export starts. Or else its past does.
            text, given, speaker, when, _, metadata, user = message
            if not _has_clock(message):
                if thread.unchained:
                    thread.chain = digest(thread.name, content(thread.unchained))
                thread.chain, thread.unchained = digest(thread.chain, content(message)), None
            elif given:
                thread.unchained = message
            else:
                thread.chain, thread.unchained = digest(thread.name, content(message)), None
            if given and message.session == thread.session:
                return message
            id_ = given or self.unique(thread.chain)
            return Message(text, id_, speaker, when, thread.session, metadata, user)

        threads: dict[str | None, _Thread] = {}
        waiting: deque[tuple[Message, _Thread]] = deque()
        for message in messages:
            if (thread := threads.get(message.session)) is None:
                thread = threads[message.session] = _Thread(message.session or "")
            if not thread.session:
                thread.opening.append(message)
                if _is_distinctive(thread.opening):
                    name_session(thread)
            waiting.append((message, thread))
            while waiting and (waiting[0][1].session or len(waiting) > _LOOKAHEAD):
                yield named(*waiting.popleft())
        yield from starmap(named, waiting)


def _has_clock(message: Message) -> bool:
    return message.time is not None and message.time.time() != time.min


def _is_distinctive(opening: list[Message]) -> bool:
    """Whether another conversation is unlikely to start with these messages."""
    if _has_clock(opening[0]) or len(opening) >= LONGEST_OPENING:
        return True
    return len(opening) > 1 and any(
        m.speaker != "assistant" and not _GREETING.fullmatch(m.text[:40]) for m in opening
    )
