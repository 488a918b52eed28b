"""Embedding the passages that have no vector, or no token keys, yet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from memr3.memory.access import UserView
from memr3.memory.embedder import Embedded, Embedder
from memr3.memory.storage.protocol import (
    ALL_KEYED,
    LONG_WAIT,
    SHORT_WAIT,
    CannotWriteError,
    Keys,
    Snapshot,
    Storage,
    User,
)
from memr3.models.reader.keys import Meaning, keys_of

Progress = Callable[[int, int], None]  # done, total

_BATCH = 256  # committed together, so an interruption loses at most this many
_BATCH_CHARACTERS = 40_000  # or this much text, which is a few seconds' work
_PAGE = 50_000
_FEW = 8  # passages
_MOST_ASKED = 4


def embed_all(storage: Storage, embedder: Embedder, progress: Progress | None) -> int:
    """Embed every user's backlog, the newest first, waiting for other writers if need be."""
    with storage.read() as snapshot:
        is_behind = bool(snapshot.backlog())
        may_lack_keys = not snapshot.setting(ALL_KEYED) and snapshot.has_users()
        if not (is_behind or may_lack_keys):
            return 0
        embedder.follow(snapshot, asked_to_index=True)
    if is_behind and not embedder.ready(asked_to_index=True):
        return 0
    with storage.read() as snapshot:  # `ready` may have changed the model, and dropped vectors
        backlog = snapshot.backlog()
        may_lack_keys &= embedder.makes_keys
        for user in snapshot.users() if may_lack_keys else ():
            if keyless := snapshot.without_token_keys(user):
                backlog[user.name] = backlog.get(user.name, []) + keyless
        backlog = {name: _newest_first(snapshot, name, keys) for name, keys in backlog.items()}
    if backlog and not embedder.ready(asked_to_index=True, will_embed=False):
        return 0
    done = _embed(storage, embedder, backlog, progress, LONG_WAIT)
    if may_lack_keys:
        with suppress(CannotWriteError), storage.write(SHORT_WAIT) as tx:
            tx.save_setting(ALL_KEYED, "yes")
    return done


class Asked:
    """A user's latest queries, as embedded. In a chat, a query is then added as a message."""

    def __init__(self) -> None:
        self.embedded: Embedded = {}

    def catch_up(self, snapshot: Snapshot, user: User) -> None:
        """Do nothing: a change of model starts a new epoch."""

    def keep(self, query: str, meaning: Meaning | None) -> None:
        if meaning and meaning.words and meaning.whole is not None:
            its = query, (meaning.whole, keys_of(meaning.words))
            self.embedded = dict([*self.embedded.items(), its][-_MOST_ASKED:])


class Pending(NamedTuple):
    """Passages to embed, and their user as of the snapshot that they were read from."""

    user: User
    texts: dict[int, str]
    known: Embedded | None = None


class SearchBacklog:
    """Embeds for searches, which must neither fail nor wait because they cannot write."""

    def __init__(self, storage: Storage, embedder: Embedder) -> None:
        self._storage, self._embedder = storage, embedder
        self._could_write = False

    def few(self, view: UserView, keys: Keys) -> Pending | None:
        """Read a chat turn's passages in the search's own snapshot. With more, return None."""
        if not (self._could_write and 0 < len(keys) <= _FEW):
            return None
        texts = _texts(view.snapshot, self._embedder, view.user, keys.tolist())
        return Pending(view.user, texts, view.cached(Asked).embedded)

    def embed(self, name: str, keys: Sequence[int], read: Pending | None) -> None:
        """What `few` has read is embedded with no trial write, since the last write worked."""
        if keys:
            self._could_write = False
            with suppress(CannotWriteError):
                if read and read.texts:
                    _embed_batch(self._storage, self._embedder, read, SHORT_WAIT)
                else:
                    _embed(self._storage, self._embedder, {name: keys}, None, SHORT_WAIT)
                self._could_write = True


def _newest_first(snapshot: Snapshot, name: str, keys: list[int]) -> list[int]:
    user, after, times = snapshot.user(name), min(keys) - 1, {}
    while user and len(keys) > 1 and (page := snapshot.passage_features(user, after, _PAGE)):
        times.update({key: instant for key, _, _, instant, _, _ in page if instant is not None})
        after = page[-1][0]
    return sorted(keys, key=lambda key: (times.get(key, -inf), key), reverse=True)


def _embed(
    storage: Storage,
    embedder: Embedder,
    backlog: Mapping[str, Sequence[int]],
    progress: Progress | None,
    wait: float,
) -> int:
    """Embed outside any transaction, so that others can read and write meanwhile."""
    done, total = 0, sum(map(len, backlog.values()))
    if total:
        with storage.write(wait):  # do not embed what could not be kept
            pass
    for name, keys in _shares(storage, backlog, claiming=wait == LONG_WAIT):
        with storage.read() as snapshot:
            if not (user := snapshot.user(name)):
                continue
            texts = _texts(snapshot, embedder, user, keys)
        for batch in _batches(texts):
            if progress:
                progress(done, total)
            done += _embed_batch(storage, embedder, Pending(user, batch), wait)
    if progress and total:
        progress(total, total)
    return done


def _shares(
    storage: Storage, backlog: Mapping[str, Sequence[int]], *, claiming: bool
) -> Iterator[tuple[str, Sequence[int]]]:
    """Users' keys in batches. What other workers have claimed comes last, in case they died."""
    theirs = []
    for name, keys in backlog.items():
        for start in range(0, len(keys), _BATCH):
            batch = mine = keys[start : start + _BATCH]
            if claiming:
                with storage.write() as tx:
                    mine = tx.claim(user, batch) if (user := tx.user(name)) else []
            if len(mine) < len(batch):
                theirs.append((name, batch))
            if mine:
                yield name, mine
    yield from theirs


def _batches(texts: dict[int, str]) -> list[dict[int, str]]:
    batches: dict[int, dict[int, str]] = {}
    length = 0
    for key, text in texts.items():
        batches.setdefault(length // _BATCH_CHARACTERS, {})[key] = text
        length += len(text)
    return list(batches.values())


def _embed_batch(storage: Storage, embedder: Embedder, read: Pending, wait: float) -> int:
    if (model := embedder.model) is None:  # another process has made the store one of words only
        return 0
    texts = read.texts
    vectors, token_keys = embedder.documents(list(texts.values()), read.known)
    with storage.write(wait) as tx:
        user = tx.user(read.user.name)
        if not (user and embedder.accepts(tx, model, vectors.shape[1])):
            return 0
        # If the user has changed since, some may be forgotten, corrected or embedded.
        still = texts if user == read.user else _texts(tx, embedder, user, [*texts])
        fresh = {key: n for n, (key, text) in enumerate(texts.items()) if still.get(key) == text}
        tx.add_vectors(
            user,
            {key: vectors[n].astype("<f2").tobytes() for key, n in fresh.items()},
            {key: token_keys[n] for key, n in fresh.items()} if token_keys else {},
        )
    return len(fresh)


def _texts(
    snapshot: Snapshot, embedder: Embedder, user: User, keys: Sequence[int]
) -> dict[int, str]:
    """Of those passages that still exist and lack what this embedder makes."""
    wanted = set(snapshot.unembedded(user, keys))
    if embedder.makes_keys and len(wanted) < len(keys):
        wanted.update(keys - snapshot.token_keys(user, keys).keys())
    return {p.key: p.text for p in snapshot.passages(user, [key for key in keys if key in wanted])}
