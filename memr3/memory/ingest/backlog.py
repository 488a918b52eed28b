"""Embedding the passages that have no vector yet."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from memr3.memory.embedder import Embedder
from memr3.memory.storage.protocol import LONG_WAIT, SHORT_WAIT, CannotWriteError, Snapshot, Storage

Progress = Callable[[int, int], None]  # done, total

_BATCH = 256  # committed together, so an interruption loses at most this many


def embed_all(storage: Storage, embedder: Embedder, progress: Progress | None) -> int:
    """Embed every user's backlog, waiting for other writers if need be."""
    with storage.read() as snapshot:
        if not (backlog := snapshot.backlog()):
            return 0
        embedder.follow(snapshot, asked_to_index=True)
    if not embedder.ready(asked_to_index=True):
        return 0
    return _embed(storage, embedder, backlog, progress, LONG_WAIT)


def embed_for_search(storage: Storage, embedder: Embedder, user: str, keys: Sequence[int]) -> None:
    """A search must neither fail nor wait because it cannot write."""
    with suppress(CannotWriteError):
        _embed(storage, embedder, {user: keys}, None, SHORT_WAIT)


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
    for user, keys in backlog.items():
        for start in range(0, len(keys), _BATCH):
            if progress:
                progress(done, total)
            done += _embed_batch(storage, embedder, user, keys[start : start + _BATCH], wait)
    if progress:
        progress(total, total)
    return done


def _embed_batch(
    storage: Storage, embedder: Embedder, name: str, keys: Sequence[int], wait: float
) -> int:
    with storage.read() as snapshot:
        texts = _texts(snapshot, name, keys)
    if not texts:
        return 0
    model = embedder.model
    vectors = embedder.documents(list(texts.values())).astype("<f2")
    with storage.write(wait) as tx:
        if embedder.model is not model or not (user := tx.user(name)):  # changed since
            return 0
        embedder.record(tx, vectors.shape[1])
        still = _texts(tx, name, keys)  # some may have been forgotten or corrected since
        fresh = {
            key: vector.tobytes()
            for (key, text), vector in zip(texts.items(), vectors, strict=True)
            if still.get(key) == text
        }
        tx.add_vectors(user, fresh)
    return len(fresh)


def _texts(snapshot: Snapshot, name: str, keys: Sequence[int]) -> dict[int, str]:
    """Of those passages that still exist and have no vector."""
    if (user := snapshot.user(name)) is None:
        return {}
    return {p.key: p.text for p in snapshot.passages(user, snapshot.unembedded(user, keys))}
