"""A checked search, and the passages that pass its filters."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from math import isnan
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from memr3.core.arguments import user_name, whole_number
from memr3.core.errors import InputError
from memr3.core.filters import Filter
from memr3.core.times import DAY
from memr3.core.types import Order, Request
from memr3.core.where import COMPARISONS, MOST_CONDITIONS, Condition, as_number, hashable, value_at
from memr3.memory import snippets
from memr3.memory.access import UserView
from memr3.memory.search.stored import StoredCorpus
from memr3.memory.storage.protocol import PART_BITS, Keys, Snapshot, User
from memr3.ranking.corpus import Mask
from memr3.text.words import ordered_terms

_QUOTED = re.compile(r'(?<![A-Za-z0-9])["“„]([^"“”„]+)["”“]')  # not the inches in 5" by 7"


@dataclass(frozen=True)
class Search:
    request: Request
    user: str
    within: Filter
    phrases: tuple[tuple[str, ...], ...] = ()  # a hit holds the terms of each, in a row
    without: str | None = None  # for an ablation, a part of the reader: "keys" or "lstm"
    sessions_left_out: frozenset[str] = frozenset()
    zone: tzinfo | None = None  # the asker's clock, as in `Memory.in_zone`

    @classmethod
    def of(cls, request: Request) -> Self:
        if not isinstance(request.query, str):
            raise InputError(f"the query is {request.query!r:.60}. Give a string.")
        whole_number(request.k, "k")
        if request.order not in (orders := get_args(Order)):
            raise InputError(f"order is {request.order!r:.40}. Choose from {', '.join(orders)}.")
        return cls(request, user_name(request.user), Filter.of_request(request))

    def as_typed(self) -> Self:
        """Return the search with quoted words as phrases. A bare filter lists by time."""
        request = self.request
        if self.within and not request.query.strip() and request.order == "relevance":
            request = replace(request, order="oldest")
        quoted = (tuple(ordered_terms(words)) for words in _QUOTED.findall(request.query))
        return replace(self, request=request, phrases=tuple(filter(None, quoted)))

    def in_zone(self, zone: tzinfo | None) -> Self:
        return replace(self, zone=zone, within=self.within.in_zone(zone)) if zone else self

    @property
    def is_listing(self) -> bool:
        request = self.request
        is_plain = request.order == "relevance" and request.around is None and not request.spread
        return not (is_plain and request.query.strip())


def rows_in_scope(view: UserView, search: Search) -> Mask | None:
    """Return for each row whether it passes, or None if there is no filter or phrase."""
    if not ((within := search.within) or search.phrases or search.sessions_left_out):
        return None
    corpus = view.cached(StoredCorpus)
    rows = np.ones(len(corpus), bool)
    if within.session is not None or within.sessionless:
        rows &= corpus.session == corpus.sessions.get(within.session, -1)
    for session in search.sessions_left_out:
        rows &= corpus.session != corpus.sessions.get(session, -1)
    if within.speaker is not None:
        rows &= corpus.speaker == corpus.speakers.get(within.speaker, -1)
    if within.since is not None:
        rows &= corpus.instant >= within.since
    if within.until is not None:
        rows &= corpus.instant <= within.until
    if within.first_day and within.since is not None:
        _keep_own_days(view, rows, within, within.since)
    if within.last_day and within.until is not None:
        _keep_own_days(view, rows, within, within.until - 2 * DAY)
    if within.where:
        rows &= view.cached(MetadataColumns).meeting(within.where, view, corpus.keys)
    for phrase in search.phrases:
        rows &= np.isin(corpus.keys, view.snapshot.phrase(view.user, phrase))
    return rows


def _keep_own_days(view: UserView, rows: Mask, within: Filter, start: float) -> None:
    """In the two days from `start`, only the store knows a message's own day."""
    corpus, edge = view.cached(StoredCorpus), replace(within, since=start, until=start + 2 * DAY)
    if len(near := np.flatnonzero(rows & corpus.during(start, start + 2 * DAY))):
        passing = view.snapshot.message_keys(view.user, edge)
        rows[near] = np.isin(corpus.keys[near] >> PART_BITS, passing)


def messages_in_scope(view: UserView, search: Search) -> set[int] | None:
    """Return the keys of the messages that pass, or None if there is no filter or phrase."""
    if (rows := rows_in_scope(view, search)) is None:
        return None
    return set((view.cached(StoredCorpus).keys[rows] >> PART_BITS).tolist())


class MetadataColumns:
    """The metadata that `where` asks about, as a column for each key."""

    def __init__(self) -> None:
        self._columns: dict[tuple[str, ...], _Column] = {}  # the most recently used last

    def catch_up(self, snapshot: Snapshot, user: User) -> None:
        """Do nothing: a column catches up when it is next used."""

    def meeting(self, where: Sequence[Condition], view: UserView, passages: Keys) -> Mask:
        """Return which passages meet all the conditions. Each message is read at most once."""
        paths = dict.fromkeys(condition.path for condition in where)
        columns = {path: self._columns.pop(path, _Column()) for path in paths}
        start = min((len(column.codes) for column in columns.values()), default=len(passages))
        if len(new := passages[start:] >> PART_BITS):
            keys, places = np.unique(new, return_inverse=True)
            messages = snippets.by_key(view.snapshot, view.user, keys.tolist())
            found = {message.key: snippets.metadata_of(message) for message in messages}
            metadata = [found.get(key) for key in keys.tolist()]
            for path, column in columns.items():
                if len(lacking := places[len(column.codes) - start :]):
                    column.extend((value_at(one, path) for one in metadata), lacking)
        self._columns = dict([*self._columns.items(), *columns.items()][-MOST_CONDITIONS:])
        rows = np.ones(len(passages), bool)
        for condition in where:
            column = columns[condition.path]
            rows &= column.accepted(condition)[column.codes]
        return rows


class _Column:
    """Each row has the code of its value, so that a condition is tested once for each value."""

    def __init__(self) -> None:
        self.codes: NDArray[np.intp] = np.empty(0, np.intp)
        self._values: list[Any] = []
        self._numbers: NDArray[np.float64] = np.empty(0)
        self._code_of: dict[Hashable, int] = {}

    def extend(self, values: Iterable[Any], places: NDArray[np.intp]) -> None:
        """Add a row for each of `places`, which point into `values`."""
        codes = np.array([*map(self._code, values)], np.intp)
        self.codes = np.concatenate([self.codes, codes[places]])
        new = [*map(as_number, self._values[len(self._numbers) :])]
        self._numbers = np.concatenate([self._numbers, new])

    def accepted(self, condition: Condition) -> NDArray[np.bool_]:
        """Return `Condition.accepts` for each value, with no loop where one can be avoided."""
        _, operator, operand = condition
        if operator not in COMPARISONS:
            names = map(hashable, operand if operator == "$in" else [operand])
            equal = np.zeros(len(self._values), bool)
            equal[[self._code_of[name] for name in names if name in self._code_of]] = True
            return ~equal if operator == "$ne" else equal
        if not isnan(bound := as_number(operand)):
            return np.asarray(COMPARISONS[operator](self._numbers, bound))
        return np.array([*map(condition.accepts, self._values)], bool)

    def _code(self, value: Any) -> int:
        name = hashable(value)
        if name not in self._code_of:
            self._code_of[name] = len(self._values)
            self._values.append(value)
        return self._code_of[name]
