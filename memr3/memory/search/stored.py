"""One user's stored passages, as `ranking` reads them."""

import json
from collections.abc import Collection, Hashable, Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from memr3.core.kept import Kept
from memr3.core.times import DAY
from memr3.core.types import Snippet
from memr3.memory import snippets
from memr3.memory.access import UserView
from memr3.memory.storage.protocol import (
    PART_BITS,
    PART_MASK,
    DamagedError,
    Keys,
    PassageFeatures,
    Snapshot,
    User,
)
from memr3.models.encoders import Vector
from memr3.ranking.corpus import LATER_PART, Corpus, Mask, Trait, numbered
from memr3.ranking.postings import Posting, Rows

_PASSAGES_AT_ONCE, _VECTORS_AT_ONCE = 20_000, 4096
_MOST_TOKEN_KEYS, _MOST_HITS = 4000, 1000  # passages


class _Hit(NamedTuple):
    """A passage as it is kept. Each search gets a snippet of its own, which it may change."""

    id: str
    text: str
    speaker: str | None
    time: datetime | None
    session: str | None
    metadata: str | None  # JSON

    @classmethod
    def of(cls, hit: Snippet) -> "_Hit":
        metadata = json.dumps(hit.metadata) if hit.metadata else None
        return cls(hit.id, hit.text, hit.speaker, hit.time, hit.session, metadata)

    def snippet(self) -> Snippet:
        id_, text, speaker, time, session, kept = self
        metadata = json.loads(kept) if kept else {}
        return Snippet(
            id=id_, text=text, speaker=speaker, time=time, session=session, metadata=metadata
        )


class StoredCorpus(Corpus):
    """It loads on a user's first search, and then follows appends."""

    def __init__(self) -> None:
        super().__init__()
        self.keys: Keys = np.empty(0, np.int64)
        self.session: Rows = np.empty(0, np.int64)
        self.sessions: dict[Hashable, int] = {}
        self.token_keys: Kept[int, bytes] = Kept(_MOST_TOKEN_KEYS)
        self.hits: Kept[int, _Hit] = Kept(_MOST_HITS)

    def catch_up(self, snapshot: Snapshot, user: User) -> None:
        known, last = len(self), int(self.keys[-1]) if self else 0
        while rows := snapshot.passage_features(user, last, _PASSAGES_AT_ONCE):
            keys, sessions, speakers, instants, tokens, traits = zip(*rows, strict=True)
            threads = map(_thread, rows) if None in sessions else sessions
            part, last = np.minimum(np.array(keys) & PART_MASK, LATER_PART), keys[-1]
            own = {"keys": keys, "session": numbered(sessions, self.sessions), "part": part}
            self.append(threads, speakers, instant=instants, tokens=tokens, traits=traits, **own)
            if len(rows) < _PASSAGES_AT_ONCE:
                break
        if len(self) > known:
            for key in [key for key in self.hits if key & PART_MASK]:
                del self.hits[key]  # a new message may have taken its id
            self.postings.catch_up(StoredIndex(snapshot, user, self), len(self))
            # The latest message's clock stands for the user's.
            latest = next(snippets.by_key(snapshot, user, [last >> PART_BITS]), None)
            time = datetime.fromisoformat(latest.time) if latest and latest.time else None
            offset = time.utcoffset() if time else None
            self.utc_offset = None if offset is None else offset.total_seconds()


class StoredIndex(NamedTuple):
    """Ranking's `PassageIndex` over a snapshot. It also turns rows into hits, and ids into rows."""

    snapshot: Snapshot
    user: User
    corpus: StoredCorpus

    @classmethod
    def of(cls, view: UserView) -> "StoredIndex":
        return cls(view.snapshot, view.user, view.cached(StoredCorpus))

    def postings(self, terms: Collection[str]) -> dict[str, Posting]:
        postings, keys = {}, self.corpus.keys
        for term, occurrences in self.snapshot.postings(self.user, terms).items():
            found, counts = np.unique(occurrences, return_counts=True)
            rows = np.searchsorted(keys, found)
            if not np.array_equal(keys.take(rows, mode="clip"), found):
                raise DamagedError.because("the word index names a passage that is not there")
            postings[term] = Posting(rows, counts.astype(np.float32))
        return postings

    def terms(self, rows: Rows) -> list[list[str]]:
        found = self.snapshot.terms(self.user, keys := self.corpus.keys[rows].tolist())
        return [found.get(key, []) for key in keys]

    def vocabulary(self) -> list[str]:
        return self.snapshot.vocabulary(self.user)

    def vectors(self, first_row: int) -> Iterator[tuple[Rows, Vector]]:
        after = int(self.corpus.keys[first_row]) - 1
        while batch := self.snapshot.vectors(self.user, after, _VECTORS_AT_ONCE):
            keys, blobs = zip(*batch, strict=True)
            vectors = np.frombuffer(b"".join(blobs), "<f2").reshape(len(keys), -1)
            yield np.searchsorted(self.corpus.keys, keys), vectors
            if len(batch) < _VECTORS_AT_ONCE:
                break
            after = keys[-1]

    def token_keys(self, rows: Rows) -> list[bytes | None]:
        read = partial(self.snapshot.token_keys, self.user)
        return self.corpus.token_keys.of(self.corpus.keys[rows].tolist(), read)

    def hits(self, rows: Rows) -> list[Snippet]:
        found = self.corpus.hits.of(self.corpus.keys[rows].tolist(), self._read_hits)
        if None in found:
            raise DamagedError.because("a passage has no message")
        return [*map(_Hit.snippet, filter(None, found))]

    def _read_hits(self, keys: list[int]) -> dict[int, _Hit]:
        hits = snippets.passages(self.snapshot, self.user, keys)
        return dict(zip(keys, map(_Hit.of, hits), strict=True)) if len(hits) == len(keys) else {}

    def rows_of(self, ids: Collection[str]) -> dict[str, range]:
        """Return the rows of each stored id: those of a whole message, or that of one passage."""
        keys = snippets.passage_ranges(self.snapshot, self.user, ids)
        ends = self.corpus.keys.searchsorted([(first, last + 1) for first, last in keys.values()])
        return {id_: range(a, b) for id_, (a, b) in zip(keys, ends.tolist(), strict=True) if a < b}

    def unseen(self, seen: Collection[str]) -> Mask:
        """Return for each row whether it has text and is not in `seen`."""
        kept: Mask = self.corpus.traits & int(Trait.NO_TEXT) == 0
        for rows in self.rows_of(seen).values():
            kept[rows.start : rows.stop] = False
        return kept


def _thread(passage: PassageFeatures) -> Hashable:
    """With no session, a day's chat belongs together. A text with no speaker stands alone."""
    key, session, speaker, instant, *_ = passage
    if session is not None:
        return session
    return key >> PART_BITS if speaker is None else ("day", instant and instant // DAY)
