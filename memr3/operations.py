"""What the command, MCP and HTTP can do with one user's memory. Each result dumps to JSON.

Bad input raises `InputError`. No operation takes a user, so a caller cannot reach another's.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from operator import not_
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, Field

from memr3.core.arguments import no_such_message, user_name, whole_number
from memr3.core.errors import InputError
from memr3.core.spoken import in_spoken_order
from memr3.core.times import parse_period
from memr3.core.types import Evidence, Order, Request, Snippet, Step, StopReason
from memr3.memory.search.listing import Place
from memr3.memory.snippets import message_id
from memr3.memory.store import Memory
from memr3.prompts.lines import copies
from memr3.text.words import key_terms, wording

if TYPE_CHECKING:
    from memr3.api import MemR3

QUESTION_CHARACTERS = 10_000  # the most, also of a query
_REPEATS_WITHIN = timedelta(hours=1)
_MOST_FETCHED = 2000  # hits, to get past copies of one text
_FIRST = 12  # matches that are ranked at once; a usual page needs no more
_GROUPED = 120  # matches in a row, among which copies of one text count as one hit
_ECHOES = "The ids of the stored replies that repeat the erased text."

# Arguments that MCP and HTTP describe alike.
Erase = Literal["now", "later"]
SessionName = Annotated[str | None, Field(description="A name for one conversation.")]
Time = Annotated[str | None, Field(description="An ISO date or time, such as 2024-03-02.")]
Threshold = Annotated[
    float, Field(ge=0, le=1, description="Leave out hits of lower relevance. 0.5 is a real match.")
]


class FilterFields(BaseModel):
    """The filters as MCP and HTTP declare them. `Memory` checks their values."""

    session: SessionName = None
    speaker: str | None = None
    since: Time = None
    until: Time = None
    where: dict[str, Any] | None = Field(
        None, description='Conditions on metadata: {"project": "x"}, {"n": {"$gte": 3}}.'
    )


class Remembered(BaseModel):
    id: str
    is_new: bool = Field(True, description="False if it had just been stored, under this id.")


class Hit(Snippet):
    relevance: float = Field(description="From 0 to 1: how well it answers the query.")
    repeats: list[str] = Field([], description="The ids of older messages with the same words.")


class Recalled(BaseModel):
    messages: list[Hit]


class Result(Hit):
    loose: bool = Field(description="It is only near the query, and is not counted in `total`.")


class Found(BaseModel):
    messages: list[Result]
    total: int = Field(description="How many messages have all the query's words, with repeats.")
    next: int | None = Field(description="Give it as `offset` for the next page. Null at the end.")


class Answered(BaseModel):
    text: str
    evidence: list[Evidence]
    gaps: list[str] = Field(description="What was not found.")
    stop_reason: StopReason


class Page(BaseModel):
    messages: list[Snippet]
    next: str | None = Field(description="Give it as `after` for the next page. Null at the end.")


class Standing(BaseModel):
    messages: list[Snippet]


class Corrected(Snippet):
    echoes: list[str] = Field(default=[], exclude_if=not_, description=_ECHOES)


class Forgotten(BaseModel):
    forgotten: int
    echoes: list[str] = Field(default=[], exclude_if=not_, description=_ECHOES)
    dry_run: bool = Field(default=False, exclude_if=not_, description="Nothing was erased.")


class Operations:
    """`filters` are the `FilterFields`. `controller` gives the `MemR3` that `ask` runs."""

    def __init__(
        self, memory: Memory, user: str | None, controller: "Callable[..., MemR3] | None" = None
    ) -> None:
        self.memory, self.user, self._controller = memory, user_name(user), controller

    def remember(
        self,
        text: str,
        speaker: str | None = None,
        session: str | None = None,
        time: str | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> Remembered:
        """Store one message, unless it only repeats what was stored a moment ago."""
        if not text.strip():
            raise InputError("The text is empty. Give the words to remember.")
        note = Snippet(id="", text=text, speaker=speaker, session=session, metadata=metadata or {})
        if time is None and (known := self._just_stored(note)):
            return Remembered(id=known.id, is_new=False)
        fields = note.model_dump(include={"text", "speaker", "session", "metadata"})
        report = self.memory.add(fields | {"time": time}, user=self.user)
        return Remembered(id=report.ids[0], is_new=bool(report.added))

    def recall(self, query: str, k: int = 10, threshold: float = 0, **filters: Any) -> Recalled:
        """Search once. Messages with the same words count as one hit: the newest of them."""
        _check_words(query, "query")
        options: dict[str, Any] = {**filters, "threshold": threshold or None}
        fetched = whole_number(k, "k") + 2  # enough, unless copies crowd the hits
        while True:
            hits = self.memory.search(query, k=fetched, user=self.user, now=_now(), **options)
            kept = _distinct(hits)
            if len(kept) >= k or len(hits) < fetched or fetched >= _MOST_FETCHED:
                return Recalled(messages=kept[:k])
            fetched *= 4

    def search(
        self,
        query: str,
        k: int = 10,
        offset: int = 0,
        *,
        threshold: float = 0,
        loose: bool | None = None,
        order: Order = "relevance",
        since: str | None = None,
        until: str | None = None,
        **filters: Any,
    ) -> Found:
        """Like `recall`, but a page of all that matches. `loose` keeps only one kind of hit."""
        start, end = parse_period(since, until)
        if query or not (start or end or filters or order != "relevance"):
            _check_words(query, "query")
        request = Request(query, user=self.user, since=start, until=end, now=_now(), **filters)
        total, best = self.memory.matches(replace(request, k=_FIRST, order=order))

        def is_wanted(place: Place) -> bool:
            is_ranked = isinstance(place.hit, Snippet)  # no other has a relevance
            return loose in (None, place.is_loose) and (is_ranked or not threshold)

        def results() -> Iterator[Result]:
            first = [*islice(best, _FIRST if order == "relevance" else 0)]
            hits = self._read([*filter(is_wanted, first)])
            if any(hit.repeats for hit in hits):  # more copies may follow
                first, hits = [], []
            yield from hits
            deeper = self.memory.matches(replace(request, k=max(k, _GROUPED), order=order))
            shown = {place.message for place in first}
            rest = (one for one in deeper.places if one.message not in shown and is_wanted(one))
            while stretch := [*islice(rest, _GROUPED)]:
                yield from self._read(stretch)

        kept = (hit for hit in results() if hit.relevance >= threshold)
        page = [*islice(kept, offset, offset + k + 1)]
        return Found(messages=page[:k], total=total, next=offset + k if page[k:] else None)

    def _read(self, places: list[Place]) -> list[Result]:
        read = self.memory.read_matches(places, user=self.user)
        real = {message_id(hit) for hit, is_loose in read if not is_loose}
        hits = _distinct([hit for hit, _ in read])
        return [Result(**dict(h), loose=real.isdisjoint([h.id, *h.repeats])) for h in hits]

    def ask(
        self, question: str, on_step: Callable[[Step], None] | None = None, **options: Any
    ) -> Answered:
        """Run the loop. Evidence names whole messages, as `get` and `forget` take them.

        `options` are those of `MemR3.ask`, and the settings `k` and `max_rounds`.
        """
        _check_words(question, "question")
        assert self._controller is not None
        settings = {name: options.pop(name) for name in ("k", "max_rounds") if name in options}
        options = {"now": _now(), **options, "user": self.user}
        for step in self._controller(**settings).stream(question, **options):
            if on_step:
                on_step(step)
        answer = step.answer
        assert answer is not None
        whole = {hit.id: message_id(hit) for hit in answer.snippets}
        return Answered(
            text=answer.text,
            evidence=[
                item.model_copy(update={"snippet_id": whole.get(item.snippet_id or "")})
                for item in answer.evidence
            ],
            gaps=[gap.text for gap in answer.gaps],
            stop_reason=answer.stop_reason,
        )

    def standing(self, **options: Any) -> Standing:
        """`options` are those of `Memory.standing`."""
        return Standing(messages=self.memory.standing(user=self.user, **options))

    def get(self, id: str) -> Snippet:
        if (message := self.memory.get(id, user=self.user)) is None:
            raise no_such_message(self.user, id)
        return message

    def page(self, limit: int | None = 20, after: str | None = None, **filters: Any) -> Page:
        """List whole messages, oldest first."""
        one_more = None if limit is None else whole_number(limit, "limit") + 1
        found = self.memory.messages(user=self.user, limit=one_more, after=after, **filters)
        return Page(messages=found[:limit], next=found[-2].id if len(found) == one_more else None)

    def correct(self, id: str, text: str) -> Corrected:
        """Replace a message's text, and return the message."""
        echoes = self.memory.correct(id, text, user=self.user)
        return Corrected(**dict(self.get(id)), echoes=echoes)

    def forget(self, dry_run: bool = False, erase: Erase = "now", **targets: Any) -> Forgotten:
        """Erase what `page` lists for these `ids` and filters. No target never means all."""
        targets = {name: value for name, value in targets.items() if value is not None}
        if not any(targets.values()):
            raise InputError("Say what to forget: give ids, which recall shows, or a filter.")
        if empty := [name for name, value in targets.items() if not value]:
            raise InputError(
                f"{empty[0]} is empty, so nothing was erased. Give it a value, or leave it out."
            )
        return self._forget(dry_run, erase=erase, **targets)

    def forget_user(self, dry_run: bool = False, erase: Erase = "now") -> Forgotten:
        """Erase all of this user's memory, and revoke their keys."""
        return self._forget(dry_run, erase=erase)

    def _forget(self, dry_run: bool, **options: Any) -> Forgotten:
        erased = self.memory.forget(user=self.user, dry_run=dry_run, **options)
        return Forgotten(forgotten=erased, echoes=erased.echoes, dry_run=dry_run)

    def _just_stored(self, note: Snippet) -> Snippet | None:
        """Return the note's recent copy, unless something on its topic was said after that."""
        now, topic = _now(), set(key_terms(note.text))
        recent = self.memory.messages(user=self.user, since=now - _REPEATS_WITHIN, until=now)
        for one in reversed(recent):
            if wording(one.text) == wording(note.text):
                same = ("speaker", "session", "metadata")
                return one if all(getattr(one, f) == getattr(note, f) for f in same) else None
            if not topic.isdisjoint(key_terms(one.text)):
                break
        return None


def _now() -> datetime:
    return datetime.now().astimezone()


def _check_words(text: str, what: str) -> None:
    if not text.strip():
        raise InputError(f"The {what} is empty. Give some words.")
    if len(text) > (most := QUESTION_CHARACTERS):
        raise InputError(f"The {what} is past the limit of {most:,} characters. Shorten it.")


def _distinct(hits: list[Snippet]) -> list[Hit]:
    """Return the newest copy of each text, with the rank and score of its best copy."""
    rank, kept = {hit.id: place for place, hit in enumerate(hits)}, {}
    for same in copies(in_spoken_order(hits)).values():
        best, id_ = min(rank[hit.id] for hit in same), message_id(same[-1])
        newest = same[-1].model_copy(update={"id": id_, "score": hits[best].score, "match": None})
        relevance = max(hit.match.relevance if hit.match else 0.0 for hit in same)
        repeats = sorted({*map(message_id, same)} - {id_})
        kept[best] = Hit(**dict(newest), relevance=relevance, repeats=repeats)
    return [kept[place] for place in sorted(kept)]
