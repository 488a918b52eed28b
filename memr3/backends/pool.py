"""Fetches a wide pool of a backend's hits, and ranks it as the store ranks its own passages."""

import sys
import warnings
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from memr3.backends.hits import by_rank
from memr3.backends.masking import MaskedBackend
from memr3.backends.protocol import UnsupportedError
from memr3.core.calls import call, seconds_left
from memr3.core.errors import BackendError, MemR3Warning, OutOfTimeError
from memr3.core.locks import ProcessLock
from memr3.core.types import Request, Snippet
from memr3.models import meaning
from memr3.models.encoders import Vector, built_in
from memr3.models.hub import ModelUnavailableError
from memr3.models.language import embedder_for
from memr3.models.reader.keys import Meaning
from memr3.ranking.arrangement import is_running_text, with_table_headers
from memr3.ranking.corpus import NO_ROW
from memr3.ranking.loose import LooseIndex, Part, Said, said_in
from memr3.ranking.query import Query
from memr3.ranking.ranker import Ranking, chances, worth

ROUND_TOKENS = 1280
DEFAULT_K = 5
_CACHED_CHARACTERS = 5_000_000  # about 100 MB with terms, vectors and keys
_ENTRY_CHARACTERS = 150  # what an entry counts for, beside its text
_LANGUAGE_SAMPLE = 24  # texts
# The backend's own order is a signal too: its first hit has four times the odds of its 150th.
_ORDER_WEIGHT, _ORDER_DAMPING = 0.5, 10


@dataclass
class _Known:
    part: Part
    embedded: tuple[Any, Vector, bytes | None] | None = None  # the model, its vector and keys


class Pool:
    """`size` hits are fetched for each search. `embeddings` is as for a `Memory`."""

    def __init__(self, size: int, embeddings: Any) -> None:
        self.size = size
        self._is_auto = meaning.is_auto(embeddings)
        self._model = None if self._is_auto else meaning.as_model(embeddings)
        self._unavailable: set[str] = set()
        # In hits, with those that are masked: most backends are asked for them again.
        self._most_accepted, self._ceiling = 0, sys.maxsize
        self._known: OrderedDict[tuple[str | None, Said], _Known] = OrderedDict()
        self._characters, self._lock = 0, ProcessLock()

    async def search(
        self,
        backend: MaskedBackend,
        request: Request,
        seen: Sequence[Snippet],
        timeout: float | None,
        deadline: float | None,
    ) -> list[Snippet]:
        """Return the best `k` hits. Those that the run has `seen` serve as their neighbours."""
        hits = await self._fetch(backend, request, timeout, deadline)
        of_stores, others = ([h for h in hits if bool(h.match) is has] for has in (True, False))
        # Among separate documents a later search follows names, which the backend matches best.
        if not others or (seen and not of_stores and not is_running_text(others)):
            return hits[: request.k]
        limit = seconds_left(deadline)
        try:
            ranked = await call(partial(self._ranked, request, others, seen), timeout=limit)
        except TimeoutError:
            raise OutOfTimeError("the time budget has ended") from None
        if not of_stores:
            return ranked
        for match in filter(None, (hit.match for hit in (*of_stores, *ranked))):
            match.chance, match.worth = match.chance / 2, match.worth / 2
        return by_rank([of_stores, ranked])[: request.k]

    async def _fetch(
        self, backend: MaskedBackend, request: Request, *limits: float | None
    ) -> list[Snippet]:
        """A service may refuse a large `k`. Then it is asked for few, and next time for half."""
        enough = request.enough or request.k
        request = replace(request, k=max(self.size, enough), enough=enough)
        asked, ceiling = request.k + len(request.exclude), max(self._ceiling, enough)
        try:
            if asked <= ceiling:
                hits = await backend.search(request, *limits)
            else:
                hits = await _fresh_among(asked := ceiling, backend, request, *limits)
        except BackendError as error:
            is_other = isinstance(error, UnsupportedError) or isinstance(
                error.__cause__, TimeoutError | ConnectionError | None
            )
            if is_other or asked <= (safe := max(self._most_accepted, enough)):
                raise
            hits = await _fresh_among(safe, backend, request, *limits)
            self._ceiling = max(safe, asked // 2)
            warnings.warn(
                f"{backend.name} failed when asked for {asked} hits, but not for {safe}. Its pool "
                f"is at most {self._ceiling} from now on. If it has a limit, give a lower pool=.",
                MemR3Warning,
                stacklevel=2,
            )
            return hits
        self._most_accepted = max(self._most_accepted, asked)
        return hits

    def _ranked(
        self, request: Request, fresh: list[Snippet], seen: Sequence[Snippet]
    ) -> list[Snippet]:
        ids = {hit.id for hit in fresh}
        hits = [*fresh, *{hit.id: hit for hit in seen if hit.id not in ids}.values()]
        hits = with_table_headers(hits)
        known = self._recall(request.user, said_in(hits))
        index = LooseIndex(hits, [[one.part for one in its] for its in known])
        query = Query(request, index.corpus, index, index.owner != NO_ROW)
        by_part = {id(one.part): one for its in known for one in its}
        rows = [by_part[id(index.parts[row])] for row in index.fetched]
        if (ranking := Ranking.of(query, self._meaning(query, index, rows))) is None:
            return fresh[: request.k]
        owner = index.owner[ranking.rows]
        rank = np.where(owner < len(fresh), owner, 0)
        chance = chances(ranking.odds() - _ORDER_WEIGHT * np.log(_ORDER_DAMPING + rank))
        # A chunk of several turns has the chance of them all, and the figures of its likeliest.
        total = np.bincount(owner, chance, len(hits))
        tokens = np.bincount(index.owner[index.fetched], index.corpus.tokens[index.fetched])
        is_chunk = np.array([len(its) > 1 for its in known])
        own = np.bincount(owner, ranking.worth(chance), len(hits))
        value = np.where(is_chunk, worth(np.asarray(total, "f"), np.asarray(tokens, "f")), own)
        best = np.argsort(-value[: len(fresh)], kind="stable")[: request.k].tolist()
        if 0 not in best[:DEFAULT_K] and request.k >= DEFAULT_K:
            # The backend may know more than its texts show, so its best hit is always read.
            best = [*dict.fromkeys([*best[: DEFAULT_K - 1], 0, *best])][: request.k]
        place = {int(owner[at]): int(at) for at in np.argsort(chance)}
        judged = [at for at in best if at in place]
        places = np.array([place[at] for at in judged], np.int64)
        parts = (index.parts[row] for row in ranking.rows[places])
        turns = [
            hits[at].model_copy(update={"text": part.text, "speaker": part.speaker})
            for at, part in zip(judged, parts, strict=True)
        ]
        matches = dict(zip(judged, ranking.matches(places, turns, chance), strict=True))
        for at, match in matches.items():
            match.chance, match.worth = min(float(total[at]), 1), float(value[at])
        return [hits[at].model_copy(update={"match": matches.get(at)}) for at in best]

    def _meaning(self, query: Query, index: LooseIndex, rows: list[_Known]) -> Meaning | None:
        """Embed the query and what is new of the pool. Return None if there is no embedder."""
        texts = [one.part.text for one in rows]
        model = self._model
        if self._is_auto:
            model = built_in(embedder_for(texts[:: 1 + len(texts) // _LANGUAGE_SAMPLE]))
        if model is None or getattr(model, "model", None) in self._unavailable:
            return None
        try:
            asked = meaning.of_query(model, query.request.query, query.topic)
        except ModelUnavailableError as error:
            self._unavailable.add(model.model)
            warnings.warn(f"{error}, so hits are ranked by words only.", MemR3Warning, stacklevel=2)
            return None
        if asked is None:
            return None
        held = [one.embedded for one in rows]  # another thread may change them
        if new := [at for at, its in enumerate(held) if not its or its[0] is not model]:
            vectors, keys = meaning.of_documents(model, [texts[at] for at in new])
            for n, at in enumerate(new):
                rows[at].embedded = held[at] = model, vectors[n].copy(), keys[n] if keys else None
        index.embed([its[1] for its in held if its], [its[2] for its in held if its])
        return asked

    def _recall(self, user: str | None, hits: list[list[Said]]) -> list[list[_Known]]:
        """Return what is known of each text. Each user has their own, and the oldest goes first."""
        with self._lock:
            for said in (said for its in hits for said in its):
                if (user, said) not in self._known:
                    self._known[user, said] = _Known(Part.of(*said))
                    self._characters += len(said[0]) + _ENTRY_CHARACTERS
                self._known.move_to_end((user, said))
            found = [[self._known[user, said] for said in its] for its in hits]
            while self._characters > _CACHED_CHARACTERS:
                (_, (text, _)), _ = self._known.popitem(last=False)
                self._characters -= len(text) + _ENTRY_CHARACTERS
        return found


async def _fresh_among(
    count: int, backend: MaskedBackend, request: Request, *limits: float | None
) -> list[Snippet]:
    """Return those of the backend's best `count` hits that the request does not exclude."""
    hits = await backend.search(replace(request, k=count, exclude=frozenset()), *limits)
    fresh = [hit for hit in hits if hit.id not in request.exclude]
    if not fresh and len(hits) == count:
        with suppress(BackendError):  # it has just answered, so this is past its limit
            return await backend.search(replace(request, k=request.enough or 1), *limits)
    return fresh
