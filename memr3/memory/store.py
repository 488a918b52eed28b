"""`Memory`: it checks arguments and delegates."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from os import PathLike
from typing import IO, TYPE_CHECKING, Any, Literal, Self, TypeVar

from memr3.core.arguments import (
    as_path,
    id_list,
    label,
    no_such_message,
    user_name,
    whole_number,
)
from memr3.core.errors import InputError, MemR3Warning
from memr3.core.filters import Filter
from memr3.core.messages import Message
from memr3.core.times import When, parse_period, parse_time, seen_from
from memr3.core.types import Order, Request, Snippet
from memr3.core.where import Where
from memr3.memory import (
    chats,
    echoes,
    edits,
    export,
    masking,
    past_imports,
    snippets,
    taken_back,
    transfer,
)
from memr3.memory import names as own_names
from memr3.memory.access import Access, cache_limit
from memr3.memory.edits import Erased
from memr3.memory.embedder import Embedder
from memr3.memory.ingest import backlog
from memr3.memory.ingest.backlog import Progress
from memr3.memory.ingest.messages import as_list, read_batch, texts_of
from memr3.memory.ingest.writer import Report, held, write_batch
from memr3.memory.keys import ApiKeys
from memr3.memory.names import names_of
from memr3.memory.own_output import LatestContexts, hands_out
from memr3.memory.past_imports import PastImport
from memr3.memory.search.listing import Matches, Place, read_places
from memr3.memory.search.scope import Search
from memr3.memory.search.searcher import Searcher, above_threshold
from memr3.memory.storage import open_storage
from memr3.memory.storage.protocol import Session, Transaction
from memr3.notes import backup, fading, records
from memr3.notes.facts import Facts
from memr3.notes.stack import Stack, checked_layers, identity
from memr3.notes.standing import notebook, turns
from memr3.notes.standing.answers import with_standing
from memr3.notes.standing.ledger import Ledger
from memr3.ranking.ranker import Reranker

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import BaseMessage
    from langgraph.store.base import BaseStore

    from memr3.chat.client import ChatClient
    from memr3.importers.input_files import InputFile
    from memr3.notes.answer_cache import AnswerCache
    from memr3.notes.clues import Clues
    from memr3.notes.consolidation import Consolidation
    from memr3.notes.standing.upkeep import Upkeep

T = TypeVar("T")
Messages = Iterable[Any] | Mapping[str, Any] | str

_MOST_RECALLED = 30

_log = logging.getLogger(__name__)


class Memory:
    """Messages, searched by words and by meaning. Safe from several threads and processes.

    Args:
        path: A SQLite file, made if need be, or a postgresql:// URL. With none, it is in RAM.
        embeddings: "auto" (what the file was made with, else the model that suits its language),
            None for words only, "default" (English), "multilingual", or any LangChain `Embeddings`.
        reranker: A function from a query and texts to scores, such as `models.CrossEncoder()`.
        layers: What a search covers besides messages and the facts set by hand: any of "facts",
            "links", "summaries" and "profile".
        forgetting: The days in which a message that is never recalled fades to 37% of its strength.
        cache_bytes: The RAM for searched users' rows. By default `MEMR3_CACHE_BYTES`, else 1 GB.

    Attributes:
        facts: The facts that are set by hand or drawn from messages.
        keys: The server's API keys, to add, list and revoke.

    Wherever `user` is left out, it is the one user named "default". Only `export` then
    covers all users. `session`, `since`, `until`, `speaker` and `where` are filters, and a message
    must pass all that are given. `where` tests metadata: {"project": "x"}, {"n": {"$gte": 3}}.
    """

    pool = 0  # its hits are ranked already
    round_tokens = 1280  # it serves single turns, so five of them would be a thin round
    supports = frozenset("user session since until speaker where order around spread".split())

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        *,
        embeddings: Any = "auto",
        reranker: Reranker | None = None,
        layers: Iterable[str] | str | None = None,
        forgetting: float | None = None,
        cache_bytes: int | None = None,
    ) -> None:
        names, limit = checked_layers(layers), cache_limit(cache_bytes)
        days = None if forgetting is None else fading.checked_days(forgetting)
        self._storage = open_storage(path)
        try:
            self._embedder = Embedder(self._storage, embeddings)
        except BaseException:
            self._storage.close()
            raise
        self._access = Access(self._storage, limit)
        self._searcher = Searcher(self._access, self._embedder, reranker)
        self._stack = Stack(self._access, names, days, ranking=(embeddings, reranker))
        self.facts, self.keys = Facts(self._access), ApiKeys(self._storage)
        self._contexts = LatestContexts()
        self._zone: tzinfo | None = None

    def in_zone(self, zone: tzinfo | None) -> Self:
        """Return this store as it is seen from a time zone, in searches and the list of chats.

        A time that fixes an instant is given on that clock, and bare days are read on it.
        """
        if zone is self._zone:
            return self
        seen = copy(self)
        seen._zone = zone  # noqa: SLF001
        return seen

    @property
    def location(self) -> str:
        """Where the store is, with no password. Each one in RAM has a name of its own."""
        name = self._storage.name
        return f"{name}{id(self)}" if name == ":memory:" else name

    def add(
        self, messages: Messages, *, user: str | None = None, session: str | None = None
    ) -> Report:
        """Store messages, all or none. They are searchable by their words at once.

        Each is a string, a LangChain message, or a dict with "text" and any of "id", "speaker",
        "time", "session" and "metadata". Other text under a known id is an error.
        """
        name, given = user_name(user), as_list(messages)
        own = self._contexts.places(name, session, texts_of(given))
        batch = read_batch(given, session, own)

        def write(tx: Transaction) -> Report:
            report = write_batch(tx, batch, name)
            records.mark_system_messages(tx, name, batch.system_ids)
            return report

        return _logged(self._access.write(write))

    async def aadd(self, messages: Messages, **options: Any) -> Report:
        """`add`, for async code."""
        return await _in_thread(lambda: self.add(messages, **options))

    def import_file(
        self,
        path: "str | PathLike[str] | InputFile",
        *,
        user: str | None = None,
        merge_users: bool = False,
        dry_run: bool = False,
        restore: bool = False,
        progress: Progress | None = None,
        **options: Any,
    ) -> Report:
        """Store the messages of a chat export, all or none. Importing it again changes nothing.

        Forgotten messages stay out, unless `restore` is set. Corrections are always kept. A file of
        several users keeps them apart. With `user` it is refused, unless `merge_users` is set.
        """
        from memr3.importers.input_files import InputFile
        from memr3.memory.ingest.imports import import_messages

        source = path if isinstance(path, InputFile) else as_path(path)
        arguments = source, user, merge_users, dry_run, restore, progress, options
        work = partial(import_messages, self._storage, backup.restore, *arguments)
        return _logged(self._access.repairing(work))

    def imports(self, *, user: str | None = None) -> list[PastImport]:
        """The past imports, oldest first. Each has `id`, `time`, `file` and `messages`."""
        return self._access.read_user(user_name(user), past_imports.listed) or []

    def undo_import(self, id: str, *, user: str | None = None) -> int:
        """Erase what an import added, and return how many messages. It can be imported again."""
        name, id_ = user_name(user), label(id, "the id")
        return self._access.write_and_erase(name, lambda tx: edits.undo_import(tx, name, id_))

    def index(
        self, *, rebuild: bool = False, embeddings: Any = "auto", progress: Progress | None = None
    ) -> int:
        """Embed the passages that need it, the newest first, and return how many. It can resume.

        `rebuild` first makes the word index afresh and drops the vectors. With it, `embeddings`
        names the store's embedder from now on.
        """
        if rebuild:
            self._access.check_writable()
            self._storage.rebuild_index()
            self._embedder.start_afresh(embeddings)
        elif not (isinstance(embeddings, str) and embeddings == "auto"):
            raise InputError("another embedder means embedding afresh. Add rebuild=True.")
        if embeddings is None:
            return 0
        embed_all = partial(backlog.embed_all, self._storage, self._embedder, progress)
        return self._access.repairing(embed_all)

    def has_embedder(self) -> bool:
        """Return whether the store is searched by meaning as well as by words."""
        return self._access.read(self._embedder.follow)

    def limit_embedding_in_searches(self, passages: int) -> None:
        """Set the largest backlog that a search embeds. Use it if `index` runs in a thread."""
        self._searcher.small_backlog = whole_number(passages, "passages", 0)

    @hands_out
    def search(
        self,
        query: str,
        *,
        k: int = 10,
        user: str | None = None,
        session: str | None = None,
        since: When | None = None,
        until: When | None = None,
        now: When | None = None,
        speaker: str | None = None,
        where: Where | None = None,
        order: Order = "relevance",
        threshold: float | None = None,
    ) -> list[Snippet]:
        """The best `k` passages. Filters apply first. `now` dates a query's "last week".

        Words in double quotes must match as a phrase. With `order` "oldest" or "newest", the
        messages that really match come by time. An empty query with a filter or an order matches
        all. `threshold` leaves out hits whose `match.relevance`, from 0 to 1, is lower.
        """
        (start, end), asked_at = parse_period(since, until), parse_time(now, "now")
        request = Request(query, k, frozenset(), user, session, start, end, asked_at)
        request = replace(request, speaker=speaker, where=where, order=order)
        return above_threshold(self._search, Search.of(request).as_typed(), threshold)

    def matches(self, request: Request) -> Matches:
        """List all that matches, `request.k` of them ranked. `read_matches` reads a stretch."""
        search = Search.of(request).as_typed().in_zone(self._zone)
        return self._searcher.matches(search, self._search)

    def read_matches(
        self, places: Sequence[Place], *, user: str | None = None
    ) -> list[tuple[Snippet, bool]]:
        """Return each place's passage, if it is still stored, and whether it is loose."""
        return self._access.read_user(user_name(user), partial(read_places, places)) or []

    async def asearch(self, query: str, **options: Any) -> list[Snippet]:
        """`search`, for async code."""
        return await _in_thread(lambda: self.search(query, **options))

    @hands_out
    def retrieve(self, request: Request) -> list[Snippet]:
        """The backend protocol: `search`, less the ids in `request.exclude` and with no phrases."""
        search = Search.of(request)
        ledger = partial(self._stack.ledger, request.user, search.within, request.me)
        return self._on_clock(with_standing(request, self._search(search), ledger))

    def retrieve_without(self, part: str, request: Request) -> list[Snippet]:
        """For ablations: `retrieve` with one part of the reader left out, "keys" or "lstm"."""
        return self._search(replace(Search.of(request), without=part))

    def retrieve_over(self, base: Callable[[Request], Any], request: Request) -> list[Snippet]:
        """For evaluation: this store's layers over another search of the same messages."""
        stack = copy(self._stack)
        stack.strengthens = False  # or a figure would depend on the order of the questions
        search = Search.of(request)
        self._access.view(search.user, lambda _: None)  # which `base` does not bring up to date
        return stack.search(search, lambda wider: base(wider.request))

    @hands_out
    def messages(
        self,
        *,
        ids: Iterable[str] | str | None = None,
        user: str | None = None,
        session: str | None = None,
        since: When | None = None,
        until: When | None = None,
        speaker: str | None = None,
        where: Where | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> list[Snippet]:
        """Whole messages, by time, ties in the order added.

        For pages, give `limit`, and as `after` the id that ended the page before.
        """
        page = partial(
            snippets.page,
            within=Filter.of(session, since, until, speaker, where),
            ids=None if ids is None else id_list(ids),
            limit=None if limit is None else whole_number(limit, "limit"),
            after=None if after is None else label(after, "after"),
        )
        return self._access.read_user(user_name(user), page) or []

    @hands_out
    def get(self, id: str, *, user: str | None = None) -> Snippet | None:
        """The whole message with this id, or with a passage that has it."""
        find = partial(snippets.find, id_=label(id, "the id"))
        message = self._access.read_user(user_name(user), find)
        return snippets.as_snippet(message) if message else None

    @hands_out
    def around(
        self, id: str, before: int = 3, after: int = 3, *, user: str | None = None
    ) -> list[Snippet]:
        """A message and its neighbours in its session, in spoken order."""
        name, id_ = user_name(user), label(id, "the id")
        around = partial(
            snippets.around,
            id_=id_,
            before=whole_number(before, "before", 0),
            after=whole_number(after, "after", 0),
        )
        if found := self._access.read_user(name, around):
            return found
        raise no_such_message(name, id_)

    def users(self) -> list[str]:
        """The names of the users who have something stored."""
        return self._access.read(lambda snapshot: [user.name for user in snapshot.users()])

    def knows(self, user: str | None) -> bool:
        """Return whether the store has anything of a user, even just an API key or a digest."""
        name = user_name(user)
        has_row = self._access.read(lambda snapshot: snapshot.user(name)) is not None
        return has_row or any(key.user == name for key in self.keys.all())

    def has_users(self) -> bool:
        """Return whether a user other than "default" has something stored."""
        return any(name != user_name(None) for name in self.users())

    def sessions(self, *, user: str | None = None) -> list[Session]:
        """Each session's `name`, count of `messages`, and `first` and `last` time."""
        return self._access.read_user(user_name(user), lambda s, owner: s.sessions(owner)) or []

    def chats(self, *, user: str | None = None) -> "list[chats.Chat]":
        """Return the sessions with their titles, openings and speakers, the latest first."""
        return self._access.view(user_name(user), partial(chats.latest_first, self._zone)) or []

    def first_from(self, day: When, session: str | None, *, user: str | None = None) -> str | None:
        """Return the id of a session's first message from that day on, or else of its last."""
        find = partial(chats.first_from, session=session, day=day, zone=self._zone)
        return self._access.read_user(user_name(user), find)

    def speakers(self, *, user: str | None = None) -> list[str]:
        """The names that `speaker` can take."""
        return self._access.read_user(user_name(user), lambda s, owner: s.speakers(owner)) or []

    def set_names(self, names: Iterable[str] | str, *, user: str | None = None) -> None:
        """Say which speakers are the user, and so who "I" is. An empty list takes that back.

        They replace the names set before, and need not have spoken yet. `me=` overrides them.
        """
        name, chosen = user_name(user), own_names.checked(names)
        self._access.write(lambda tx: own_names.save(tx, name, chosen))

    def names(self, *, user: str | None = None) -> list[str]:
        """Return the names that `set_names` was given."""
        return self._access.read_user(user_name(user), own_names.stored) or []

    def people(self, *, user: str | None = None) -> "own_names.Names | None":
        """Return which speakers are the user, and which are other people."""
        return self._access.view(user_name(user), names_of)

    def own_speakers(self, request: Request) -> Sequence[str] | None:
        """The backend protocol: the speakers whom "I" means, or None if that is unknown."""
        found = self._access.view(user_name(request.user), lambda v: names_of(v, request.me))
        if found is None:
            return ()
        return found.own if found.is_known else None

    def identity(self) -> str | None:
        """Return this store's random id, which marks the rows that a backend copies from it."""
        return transfer.identity(self._access)

    def vectors(self, *, user: str | None = None) -> Iterator[tuple[Snippet, list[float]]]:
        """Each embedded passage with its unit vector, for moving to another engine."""
        return export.vectors(self._storage, user_name(user))

    def export(self, path: str | PathLike[str], *, user: str | None = None) -> int:
        """Write JSONL that imports back to an equal store, and return how many messages.

        It is a backup: with no `user`, it holds every user.
        """
        with export.replacing(as_path(path)) as file:
            return self.export_to(file, user=user)

    def export_to(self, file: IO[bytes], *, user: str | None) -> int:
        """Like `export`, into a binary file that is open. What the file held is replaced."""
        name = None if user is None else user_name(user)
        return self._access.repairing(lambda: export.write(self._storage, backup.lines, file, name))

    def correct(self, id: str, text: str, *, user: str | None = None) -> list[str]:
        """Replace a message's text, and return the ids of the replies that repeat the old one.

        The old text is erased as by `forget`.
        """
        name, id_ = user_name(user), label(id, "the id")

        def write(tx: Transaction) -> list[str]:
            replies = edits.correct(tx, name, id_, text)
            turns.score_again(tx, name, id_)
            return replies

        return self._access.write_and_erase(name, write)

    def forget(
        self,
        *,
        ids: Iterable[str] | str | None = None,
        session: str | None = None,
        user: str | None = None,
        since: When | None = None,
        until: When | None = None,
        speaker: str | None = None,
        where: Where | None = None,
        dry_run: bool = False,
        erase: Literal["now", "later"] = "now",
    ) -> Erased:
        """Erase the user's messages that meet every condition given, and return how many.

        `user` alone means all of that user, API keys too. The result's `echoes` are the ids of
        the assistant's replies that repeat what was erased.

        A passage's id stands for its whole message. The tables that hold text
        are rewritten, so that it leaves the file's bytes. Other writers get turns between. With
        `erase="later"` no search finds the text, but it stays in the bytes until `purge`.
        """
        within, name = Filter.of(session, since, until, speaker, where), user_name(user)
        if where is not None and not within.where:
            raise InputError("where is empty, so it would match every message. Give a condition.")
        if ids is None and user is None and not within:
            raise InputError(
                "forget needs a target. Give ids, session, since, until, speaker, where or user."
            )
        if erase not in ("now", "later"):
            raise InputError(f'erase is {erase!r:.40}. Give "now" or "later".')
        named = None if ids is None else id_list(ids)
        if dry_run:
            preview = partial(edits.preview, within=within, ids=named)
            return self._access.read_user(name, preview) or Erased(0)
        later = erase == "later"
        count = self._access.write(lambda tx: edits.forget(tx, name, within, named, later=later))
        _log.info("forgot %d messages", count)
        if not later:
            self._access.erase(name)
        return count

    async def aforget(self, **options: Any) -> Erased:
        """`forget`, for async code."""
        return await _in_thread(lambda: self.forget(**options))

    def holds(
        self, messages: Sequence[Message], *, user: str | None = None, session: str | None = None
    ) -> set[str]:
        """Return the ids of those that are stored: with that id, or with any id in `session`."""
        find = partial(held, messages=messages, within=Filter.of(session))
        return self._access.read_user(user_name(user), find) or set()

    def taken_back(
        self,
        texts: Iterable[str],
        *,
        user: str | None = None,
        session: str | None = None,
        id: str | None = None,
    ) -> set[str]:
        """Return those of these texts that were forgotten or corrected.

        With `session` or `id`, only a message that had that one counts.
        """
        find = partial(taken_back.among, texts=list(texts), session=session, id_=id)
        return self._access.read_user(user_name(user), find) or set()

    def mask_secrets(self, *, user: str | None = None, dry_run: bool = False) -> int:
        """Mask the API tokens, private keys and passwords in URLs, and return how many.

        The old text is erased as by `correct`.
        """
        name = user_name(user)
        if not (found := self._access.read_user(name, masking.with_secrets)):
            return 0
        if not dry_run:
            self._access.write_and_erase(name, lambda tx: masking.mask(tx, name, found))
        return sum(found.values())

    def purge(self) -> None:
        """Erase from the file's bytes what was forgotten with `erase="later"`, for all users."""
        self._access.check_writable()
        self._access.erase(None)

    def consolidate(
        self,
        model: "str | BaseChatModel | None" = None,
        *,
        user: str | None = None,
        dry_run: bool = False,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> "Consolidation":
        """Read what is new into facts, summaries and notes, at about one call per session.

        It can be resumed. With no model there are no facts or notes, and summaries are extracts.
        """
        from memr3.notes.consolidation import Consolidator, chat_client

        name = user_name(user)
        if dry_run:
            return Consolidator(self._access, name).plan(with_model=model is not None)
        client = chat_client(model, base_url=base_url, api_key=api_key, timeout=timeout)
        return Consolidator(self._access, name, client).run(progress)

    def update_notes(
        self,
        model: "str | BaseChatModel | ChatClient",
        *,
        user: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> "Consolidation":
        """The part of `consolidate` that reads the user's unread turns into the notes."""
        from memr3.notes.consolidation import Consolidator, chat_client

        work = Consolidator(self._access, user_name(user), chat_client(model))
        return work.notes_only(progress, dry_run=dry_run)

    @hands_out
    def summary(self, *, day: When | None = None, user: str | None = None) -> Snippet | None:
        """Of one day, or of everything. None until `consolidate` has made it."""
        wanted = parse_time(day, "day")
        return self._stack.summary(user, wanted.date() if wanted else None)

    @hands_out
    def profile(self, *, user: str | None = None) -> list[Snippet]:
        """What standing memory tells of the user, one line to a snippet, the latest first."""
        return self._stack.profile(user)

    @hands_out
    def standing(
        self,
        *,
        user: str | None = None,
        max_tokens: int | None = None,
        query: str = "",
        me: str | None = None,
        session: str | None = None,
        since: When | None = None,
        until: When | None = None,
        speaker: str | None = None,
        where: Where | None = None,
    ) -> list[Snippet]:
        """Return what always applies: pins, facts set by hand and notes, and then the tail.

        The tail is the user's turns that no model has read, or the likeliest of them to last. Each
        line has its message's id and time. If they exceed `max_tokens`, those that match `query`
        are favoured. `me` is the user's name as a speaker.
        """
        most = None if max_tokens is None else whole_number(max_tokens, "max_tokens")
        within, asker = Filter.of(session, since, until, speaker, where), me and label(me, "me")
        words = label(query, "the query")
        return self._stack.ledger(user, within, asker, whole=True).select(most, words)

    def dismiss(
        self, id: Iterable[str] | str, *, user: str | None = None, dismissed: bool = True
    ) -> int:
        """Take messages out of standing memory for good, and return how many. They stay stored."""
        name, named = user_name(user), id_list(() if id is None else id)
        return self._access.write(lambda tx: notebook.dismiss(tx, name, named, bool(dismissed)))

    def upkeep(self, *, speaker: str | None = None, where: Where | None = None) -> "Upkeep":
        """Return what has a chat model keep the notes, for the messages that pass these filters."""
        from memr3.notes.standing.upkeep import Upkeep

        return Upkeep(self._access, Filter.of(speaker=speaker, where=where))

    def retrieve_standing(self, request: Request, max_tokens: int) -> list[Snippet]:
        """The backend protocol: `standing`, for a request's query and filters."""
        ledger = self._stack.ledger(request.user, Filter.of_request(request), request.me)
        return self._on_clock(ledger.select(max_tokens, request.query))

    def ledger(
        self, *, user: str | None = None, speaker: str | None = None, where: Where | None = None
    ) -> Ledger:
        """Return standing memory whole, with what each line replaced, to build a prompt from."""
        return self._stack.ledger(user, Filter.of(speaker=speaker, where=where))

    def clues(
        self,
        model: "str | BaseChatModel | None" = None,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float | None = None,
        memory_tokens: int = 3000,
    ) -> "Clues":
        """For `MemR3(hints=...)`: drafts words for the first search from the summaries.

        A model reads up to `memory_tokens` of them, the same for every question.
        """
        from memr3.notes.clues import Clues
        from memr3.notes.consolidation import chat_client

        client = chat_client(model, base_url=base_url, api_key=api_key, timeout=timeout)
        size = whole_number(memory_tokens, "memory_tokens")
        return Clues(self._access, client, [identity(model), base_url, size], size)

    def answer_cache(self, models: Iterable[Any], hints: Any) -> "AnswerCache":
        """Return where `MemR3(cache=True)` keeps the answers of these models and hints."""
        from memr3.notes.answer_cache import AnswerCache

        return AnswerCache(self._stack, models, hints)

    def pin(self, ids: Iterable[str] | str, *, user: str | None = None, pinned: bool = True) -> int:
        """Keep messages from fading and from `prune`, and return how many."""
        name, named = user_name(user), id_list(() if ids is None else ids)
        return self._access.write(lambda tx: fading.pin(tx, name, named, bool(pinned)))

    def pinned(self, *, user: str | None = None) -> set[str]:
        """Return the ids of the pinned messages."""
        return self._access.read_user(user_name(user), chats.pinned_ids) or set()

    def prune(
        self,
        below: float = 0.05,
        *,
        user: str | None = None,
        now: When | None = None,
        dry_run: bool = False,
    ) -> int:
        """Forget the messages whose strength has faded below a share, and return how many."""
        name, at = user_name(user), fading.clock(parse_time(now, "now"))
        return fading.prune(self._access, name, below, self._stack.days, at, dry_run=dry_run)

    @hands_out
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
        "summary" sums up what does not fit. "recall" adds standing memory, and what all sessions
        hold on `query`.
        """
        from memr3.notes import context

        context.check(strategy, max_tokens, window)
        name = user_name(user)
        said = context.latest(self._access, name, Filter.of(session).session, max_tokens)
        if strategy == "window":
            messages = context.window(said, max_tokens, window)
        elif strategy == "summary":
            messages = context.summary(self._access, name, said, max_tokens)
        elif strategy == "recall":

            def search(words: str) -> list[Snippet]:
                return self.retrieve(Request(words, _MOST_RECALLED, user=user))

            messages = context.recall(said, max_tokens, query, search, self.ledger(user=user))
        else:
            messages = context.buffer(said, max_tokens)
        self._contexts.keep(name, session, texts_of(messages))
        return context.marked(messages, said)

    def as_store(
        self, *, user: str | None = None, namespace: Sequence[str | Sequence[str]] | None = None
    ) -> "BaseStore":
        """Return this memory as a LangGraph store, for LangMem and `create_agent(store=...)`.

        Items belong to `user`, or else to the user that their namespace names, as in `("memories",
        user)`. `namespace` gives another layout, as in `("notes", "{user}")`, or a list of them.
        A namespace that fits no layout is refused.
        """
        from memr3.integrations.item_store import ItemStore

        return ItemStore(self, self._access, user, namespace)

    def close(self) -> None:
        self._storage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _search(self, search: Search) -> list[Snippet]:
        search = search.in_zone(self._zone)
        hits = self._access.repairing(lambda: self._stack.search(search, self._searcher.search))
        return self._on_clock(echoes.corrections_first(self._access, hits, search))

    def _on_clock(self, hits: list[Snippet]) -> list[Snippet]:
        if not (zone := self._zone):
            return hits
        return [h.model_copy(update={"time": h.time and seen_from(zone, h.time)}) for h in hits]


async def _in_thread(work: Callable[[], T]) -> T:
    from memr3.core.calls import call  # the command starts without asyncio

    return await call(work)


def _logged(report: Report) -> Report:
    _log.info("%d new, %d known, %d skipped", report.added, report.duplicates, report.skipped)
    for message in report.warnings:
        warnings.warn(message, MemR3Warning, stacklevel=3)
    return report
