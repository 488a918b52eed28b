"""Reading what is new into facts, summaries and notes. Each call is committed by itself."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, Field

from memr3.core.calls import run_blocking
from memr3.core.errors import InputError, MemR3Warning, ModelError
from memr3.core.filters import Filter
from memr3.core.times import moment
from memr3.core.types import Snippet, Usage
from memr3.memory import snippets
from memr3.memory.access import Access
from memr3.memory.ingest.backlog import Progress
from memr3.memory.storage.protocol import Snapshot, StoredMessage, Transaction, User
from memr3.notes import extraction, extracts, records
from memr3.notes.records import Body, Claim, Overview, Preference, Record, Summary
from memr3.notes.standing.upkeep import Upkeep, prompt_tokens
from memr3.prompts.budget import Budget
from memr3.prompts.lines import quoted
from memr3.prompts.tokens import estimate_tokens
from memr3.text.sentences import sentences, short_spans

if TYPE_CHECKING:
    from memr3.chat.client import ChatClient

T = TypeVar("T")
Sitting = Sequence[StoredMessage]  # of one session and one day, as many as one call reads

SITTING_TOKENS = 2500  # with the instructions and the reply, within a context of 4,096
_SUMMARY_TOKENS, _OVERVIEW_TOKENS = 100, 600
_LINE_TOKENS = 8
_BAD_REPLY = "no usable reply"
_MOST_BAD_IN_A_ROW = 3


class Consolidation(BaseModel):
    """What `consolidate` did, or in a dry run what it would do."""

    sittings: int = 0
    messages: int = 0
    tokens: int = 0  # of those messages, estimated
    facts: int = 0
    dropped: int = 0  # facts that the messages did not bear out
    passes: int = 0  # calls that read the user's turns into the notes
    notes: int = 0
    failed: int = 0  # sittings and passes with no usable reply; the next run tries them again
    extractive: bool = False
    usage: Usage = Field(default_factory=Usage)


def chat_client(model: Any, **connection: Any) -> "ChatClient | None":
    if model is None:
        if connection.get("base_url"):
            raise InputError("base_url is set but model is not. Name the model that it serves.")
        return None
    from memr3.chat.client import ChatClient

    return model if isinstance(model, ChatClient) else ChatClient(model, **connection)


class Consolidator:
    def __init__(self, access: Access, name: str, client: "ChatClient | None" = None) -> None:
        self._access, self._name, self._client = access, name, client
        self._upkeep = Upkeep(access)
        self.report = Consolidation(extractive=client is None)

    def plan(self, *, with_model: bool) -> Consolidation:
        """A dry run. It needs no client, and so no key."""
        self.report.extractive = not with_model
        for sitting in self._access.read_user(self._name, self._pending) or ():
            self._count(sitting)
        self.report.passes = len(self._upkeep.backlog(self._name)) if with_model else 0
        return self.report

    def run(self, progress: Progress | None = None) -> Consolidation:
        pending = self._access.read_user(self._name, self._pending) or []
        backlog = self._upkeep.backlog(self._name) if self._client else []
        if total := len(pending) + len(backlog):
            self._access.check_writable()

        def advance(done: int) -> None:
            if progress and total:
                progress(done, total)

        try:
            self._read_all(self._read, pending, advance)
            self._roll_up()
            self._read_all(self._take_notes, backlog, lambda done: advance(len(pending) + done))
        except ModelError as error:
            raise ModelError(
                f"{error} What was read is saved ({self.report.sittings:,} of {len(pending):,} "
                "sittings): consolidate again to go on from there."
            ) from error
        advance(total)
        if self.report.failed:
            warnings.warn(
                f"the model gave no usable reply for {self.report.failed:,} of its calls. "
                "Consolidate again, perhaps with a stronger model, to read those.",
                MemR3Warning,
                stacklevel=3,
            )
        return self.report

    def notes_only(self, progress: Progress | None, *, dry_run: bool) -> Consolidation:
        """Read only the user's turns into the notes. `tokens` is about what the calls are sent."""
        backlog, report = self._upkeep.backlog(self._name), self.report
        report.messages, report.tokens = sum(map(len, backlog)), sum(map(prompt_tokens, backlog))
        if dry_run:
            report.passes = len(backlog)
        elif backlog:
            self._access.check_writable()
            tell = progress or (lambda *_: None)
            self._read_all(self._take_notes, backlog, lambda done: tell(done, len(backlog)))
        return report

    def _read_all(
        self, read: Callable[[Sitting], None], parts: list[Sitting], advance: Callable[[int], None]
    ) -> None:
        """Skip a part with no usable reply, but give up on a model that never gives one."""
        bad = 0
        for done, part in enumerate(parts):
            advance(done)
            try:
                read(part)
                bad = 0
            except ModelError as error:
                bad += 1
                self.report.failed += 1
                if _BAD_REPLY not in str(error) or bad == done + 1 >= _MOST_BAD_IN_A_ROW:
                    raise

    def _take_notes(self, turns: Sitting) -> None:
        assert self._client is not None
        work = self._upkeep.read(self._client, self._name, turns, self.report.usage)
        self.report.notes += run_blocking(work)
        self.report.passes += 1

    def _count(self, sitting: Sitting) -> None:
        self.report.sittings += 1
        self.report.messages += len(sitting)
        self.report.tokens += sum(_tokens(one.text) for one in sitting)

    def _pending(self, snapshot: Snapshot, user: User) -> list[Sitting]:
        """A sitting that has grown is read again whole, so the order of arrival does not matter."""
        done = {
            frozenset(source.key for source in summary.sources)
            for summary in records.load(snapshot, user, Summary)
            if self.report.extractive or not summary.body.extractive
        }
        days: dict[object, list[StoredMessage]] = defaultdict(list)
        for one in snippets.in_spoken_order(snapshot, user, Filter()):
            days[one.session, one.time and one.time[:10]].append(one)
        sittings = (s for day in days.values() for s in _batches(day, lambda m: _tokens(m.text)))
        return [sitting for sitting in sittings if {one.key for one in sitting} not in done]

    def _read(self, sitting: Sitting) -> None:
        messages, keys = [*map(snippets.as_snippet, sitting)], [one.key for one in sitting]
        made: list[tuple[Body, Sequence[int]]]
        if self._client:
            text, claims, dropped = self._extract(self._client, messages)
            made = [(claim, [keys[at] for at in places]) for claim, places in claims]
            replaced = [Summary.kind, Preference.kind, Claim.kind]
        else:
            text = "\n".join(extracts.choose(extracts.lines_of(messages), _SUMMARY_TOKENS))
            made, replaced, claims, dropped = [], [Summary.kind, Preference.kind], [], 0
        made.append((Summary(text=text, extractive=not self._client, time=messages[0].time), keys))

        def save(tx: Transaction) -> bool:
            if not (user := tx.user(self._name)) or [*snippets.by_key(tx, user, keys)] != sitting:
                return False  # a message was forgotten or corrected while the model read it
            records.drop_drawn_from(tx, user, keys, replaced)
            records.add(tx, user, made)
            return True

        if self._access.write(save):
            self._count(sitting)
            self.report.facts += len(claims)
            self.report.dropped += dropped

    def _extract(self, client: "ChatClient", messages: list[Snippet]) -> extraction.Extracted:
        """A message too long for one call is a sitting by itself, and is read in parts."""
        read = []
        for shown in [messages] if len(messages) > 1 else ([part] for part in _parts(messages[0])):
            parse, asked = partial(extraction.parse, messages=shown), extraction.prompt(shown)
            work = client.structured(asked, extraction.SCHEMA, parse, usage=self.report.usage)
            read.append(run_blocking(work))
        summaries = [one.summary for one in read]
        if len(read) > 1 and estimate_tokens(" ".join(summaries)) > _OVERVIEW_TOKENS:
            lines = [line for summary in summaries for line in sentences(summary)]
            summaries = extracts.choose(lines, _OVERVIEW_TOKENS)
        claims = [claim for one in read for claim in one.claims]
        return extraction.Extracted("\n".join(summaries), claims, sum(one.dropped for one in read))

    def _roll_up(self) -> None:
        """A model folds new summaries into the overview. Extracts are chosen afresh from all."""
        while (state := self._access.read_user(self._name, self._unrolled)) is not None:
            user, old, new = state
            if self._client:
                new = next(_batches(new, lambda one: _tokens(one.body.text)))
                text = self._fold(self._client, old, new)
            else:
                lines = [line for one in new for line in _dated_lines(one.body)]
                text = "\n".join(extracts.choose(lines, _OVERVIEW_TOKENS))
            parts = [*old, *new]
            time = max((part.body.time for part in parts), key=moment)
            overview = Overview(text=text, extractive=not self._client, time=time)
            sources = [source.key for part in parts for source in part.sources]
            self._access.write(partial(self._save_overview, user, overview, sources))

    def _unrolled(
        self, snapshot: Snapshot, user: User
    ) -> tuple[User, Sequence[Record[Summary]], Sequence[Record[Summary]]] | None:
        """Return the overview to build on, if there is one, and the summaries to take in."""
        summaries = records.by_time(records.load(snapshot, user, Summary))
        old = records.load(snapshot, user, Overview)[-1:]
        if self._client:
            old = [overview for overview in old if not overview.body.extractive]
        covered = {source for overview in old for source in overview.sources}
        if not (new := [one for one in summaries if not covered.issuperset(one.sources)]):
            return None
        return (user, old, new) if self._client else (user, [], summaries)

    def _fold(
        self, client: "ChatClient", old: Sequence[Record[Summary]], new: Sequence[Record[Summary]]
    ) -> str:
        if not old and len(new) == 1 and not new[0].body.extractive:
            return new[0].body.text
        days = (quoted(" ".join(_dated_lines(one.body))) for one in new)
        so_far = quoted(old[0].body.text if old else "")
        shown = "\n".join([f"The summary so far: {so_far}", "New days:", *days])
        prompt = [("system", extraction.ROLL_UP), ("user", shown)]
        return run_blocking(client.text(prompt, usage=self.report.usage))[: 6 * _OVERVIEW_TOKENS]

    def _save_overview(
        self, user: User, overview: Overview, sources: Sequence[int], tx: Transaction
    ) -> None:
        now = tx.user(self._name)
        if now and (now.key, now.epoch) == (user.key, user.epoch):  # else something was forgotten
            tx.delete_records(user, [record.key for record in tx.records(user, Overview.kind)])
            records.add(tx, user, [(overview, sources)])


def _dated_lines(summary: Summary) -> list[str]:
    day = f"[{summary.time.date()}] " if summary.time else ""
    return [day + line for line in summary.text.splitlines()]


def _tokens(text: str) -> int:
    return estimate_tokens(text) + _LINE_TOKENS


def _batches(items: Sequence[T], cost: Callable[[T], int]) -> Iterator[Sequence[T]]:
    """Cut items into runs that each fit one call. One that is too long is a run by itself."""
    while items:
        yield (batch := Budget(SITTING_TOKENS).prefix(items, cost) or items[:1])
        items = items[len(batch) :]


def _parts(message: Snippet) -> Iterator[Snippet]:
    """Yield a message in parts that each fit one call, cut between sentences if it has any."""
    spans = short_spans(message.text, lambda text: estimate_tokens(text) <= SITTING_TOKENS)
    for pieces in _batches([message.text[start:stop] for start, stop in spans], estimate_tokens):
        yield message.model_copy(update={"text": "".join(pieces)})
