"""The methods of `Memory` that belong to its layers. What a search does not need loads on use."""

import sqlite3
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from memr3.errors import InputError, MemR3Warning
from memr3.memory import changing
from memr3.memory.layers import answers, fading
from memr3.memory.layers.stack import Stack
from memr3.memory.users import find_user, label, user_name
from memr3.times import When, instant, parse_time
from memr3.types import Snippet

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import BaseMessage

    from memr3.memory.layers.clues import Clues
    from memr3.memory.layers.consolidating import Consolidation

_MOST_RECALLED = 30


class LayeredMemory(ABC):
    _stack: Stack

    @abstractmethod
    def messages(self, *, user: str | None = None, session: str | None = None) -> list[Snippet]: ...

    @abstractmethod
    def search(self, query: str, *, k: int = 10, user: str | None = None) -> list[Snippet]: ...

    def consolidate(
        self,
        model: "str | BaseChatModel | None" = None,
        *,
        user: str | None = None,
        dry_run: bool = False,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> "Consolidation":
        """Read what is new into facts, summaries and a profile, at about one call per session.

        It can be resumed. With no model there are no facts, and the rest is made of extracts.
        """
        from memr3.memory.layers.consolidating import Consolidator, chat_client

        access, name = self._stack.access, user_name(user)
        if dry_run:
            return Consolidator(access, name).plan(with_model=model is not None)
        client = chat_client(model, base_url=base_url, api_key=api_key, timeout=timeout)
        report = Consolidator(access, name, client).run(progress)
        if report.failed:
            warnings.warn(
                f"the model gave no usable reply for {report.failed:,} of the sittings. "
                "Consolidate again, perhaps with a stronger model, to read those.",
                MemR3Warning,
                stacklevel=2,
            )
        return report

    def summary(self, *, day: When | None = None, user: str | None = None) -> Snippet | None:
        """Of one day, or of everything. None until `consolidate` has made it."""
        wanted, digest = parse_time(day, "day"), self._stack.digest(user)
        return digest.summary(wanted.date() if wanted else None) if digest else None

    def profile(self, *, user: str | None = None) -> list[Snippet]:
        """The preferences and traits that hold now, one to a snippet."""
        return self._stack.access.read(lambda db: self._stack.profile(db, user_name(user)))

    def clues(
        self,
        model: "str | BaseChatModel | None" = None,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float | None = None,
    ) -> "Clues":
        """For `MemR3(hints=...)`: drafts words for the first search from the summaries."""
        from memr3.memory.layers.clues import Clues
        from memr3.memory.layers.consolidating import chat_client

        client = chat_client(model, base_url=base_url, api_key=api_key, timeout=timeout)
        return Clues(self._stack.digest_for_clues, client, [answers.identity(model), base_url])

    def pin(self, ids: Iterable[str] | str, *, user: str | None = None, pinned: bool = True) -> int:
        """Keep messages from fading and from `prune`, and return how many."""
        target = changing.Target.of(() if ids is None else ids, None, user, None, None)

        def mark(db: sqlite3.Connection) -> int:
            for id_ in target.ids or ():
                if not changing.select(db, target._replace(ids=[id_])):
                    raise InputError(
                        f'user "{target.user}" has no message "{id_}". A search shows each id.'
                    )
            fading.pin(db, keys := changing.select(db, target), bool(pinned))
            if owner := find_user(db, target.user):
                answers.drop(db, owner.key)
            return len(keys)

        return self._stack.access.write(mark)

    def prune(
        self,
        below: float = 0.05,
        *,
        user: str | None = None,
        now: When | None = None,
        dry_run: bool = False,
    ) -> int:
        """Forget the messages whose strength has faded below a share, and return how many."""
        if (days := self._stack.days) is None:
            raise InputError(
                "nothing fades in this Memory. Open it with Memory(path, forgetting=30)."
            )
        if isinstance(below, bool) or not isinstance(below, int | float) or not 0 < below < 1:
            raise InputError(f"below is {below!r:.40}. Give a strength between 0 and 1.")
        name, at = user_name(user), parse_time(now, "now")

        def weak(db: sqlite3.Connection) -> list[str]:
            owner, moment = find_user(db, name), instant(at) if at else time.time()
            left = fading.strengths(db, owner.key, None, days, moment) if owner else {}
            return [id_ for id_, strength in left.items() if strength < below]

        access = self._stack.access
        if dry_run:
            return len(access.read(weak))
        count = access.write(
            lambda db: changing.forget(db, changing.Target(name, weak(db), None, None, None))
        )
        access.erase()
        return count

    def context(
        self,
        session: str | None,
        *,
        strategy: str = "buffer",
        max_tokens: int = 2000,
        user: str | None = None,
        query: str | None = None,
        window: int = 5,
    ) -> "list[BaseMessage]":
        """LangChain messages for the next prompt. A tool call never comes without its result.

        "buffer" is the latest messages that fit, and "window" the last `window` exchanges.
        "summary" sums up what does not fit. "recall" adds what all sessions hold on `query`.
        """
        from memr3.memory import context

        context.check(strategy, max_tokens, window)
        name = None if session is None else label(session, "session")
        said = [one for one in self.messages(user=user, session=name) if one.session == name]
        if strategy == "window":
            return context.window(said, max_tokens, window)
        if strategy == "summary":
            digest = self._stack.digest(user)
            return context.summary(said, max_tokens, digest.sittings if digest else [])
        if strategy == "recall":

            def search(words: Any) -> list[Snippet]:
                return self.search(words, k=_MOST_RECALLED, user=user)

            return context.recall(said, max_tokens, query, search)
        return context.buffer(said, max_tokens)
