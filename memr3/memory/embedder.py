"""Which embedder a store uses, and the record of it in the store."""

import json
import shlex
import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from memr3.core.errors import MemR3Warning, StoreError
from memr3.core.filters import Filter
from memr3.memory.storage.protocol import (
    EMBEDDER,
    LONG_WAIT,
    PROVISIONAL,
    SHORT_WAIT,
    WORDS_ONLY,
    CannotWriteError,
    Snapshot,
    Storage,
    Transaction,
)
from memr3.models import meaning
from memr3.models.encoders import TextEncoder, Vector, model_name
from memr3.models.hub import (
    MULTILINGUAL_EMBEDDER,
    REVISIONS,
    ModelUnavailableError,
)
from memr3.models.language import SAMPLED_TEXTS, embedder_for
from memr3.models.reader.keys import Meaning

Embedded = dict[str, tuple[Vector, bytes]]  # each text's vector and token keys

_BUILT_IN = "LocalEmbeddings"
_ENOUGH_MESSAGES, _ENOUGH_CHARACTERS = 50, 100_000  # to choose a model for good


class Embedder:
    """Unit vectors from any `Embeddings`, checked against what made the store's vectors."""

    def __init__(self, storage: Storage, given: Any) -> None:
        self._storage = storage
        self._is_auto = meaning.is_auto(given)
        self.model = self._given = None if self._is_auto else meaning.as_model(given)
        self._warned: set[str] = set()
        self._unavailable = False
        self._is_chosen = False  # for good, as of the latest `follow`
        with storage.read() as snapshot:
            self._record = snapshot.setting(EMBEDDER)
            is_new = self._record is None and not snapshot.has_users()
        if isinstance(self.model, TextEncoder):
            self.model = self._given = self.model.as_recorded(_made_by(self._record).get("model"))
        if given is None and is_new:
            with suppress(CannotWriteError), storage.write(SHORT_WAIT) as tx:
                tx.save_setting(EMBEDDER, tx.setting(EMBEDDER) or WORDS_ONLY)
        self._check(self._record)

    @property
    def is_off(self) -> bool:
        return self.model is None and not self._is_auto

    @property
    def makes_keys(self) -> bool:
        return meaning.makes_keys(self.model)

    def follow(self, snapshot: Snapshot, *, asked_to_index: bool = False) -> bool:
        """Take up the model that the store names now, which another process may have changed.

        Return whether there is one. It is not loaded yet.
        """
        if self.is_off:
            return False
        record = snapshot.setting(EMBEDDER)
        if not self._is_auto:
            self._check(record)
        elif self.model is None or record != self._record:
            made_by = _made_by(record)
            at_hand = [m for m in (self.model, self._given) if m and made_by]
            fitting = [model for model in at_hand if _agree(made_by, _identity(model))]
            self.model = fitting[0] if fitting else self._from_record(record, asked_to_index)
        self._record, self._is_chosen = record, not _is_undecided(snapshot)
        return self.model is not None and not self._unavailable

    def ready(self, *, asked_to_index: bool = False, will_embed: bool = True) -> bool:
        """Load the model, and return whether there is one. If it cannot be had, warn once."""
        if isinstance(self.model, TextEncoder) and (asked_to_index or not self._unavailable):
            try:
                if self._is_auto and will_embed and not self._is_chosen:
                    self._choose(LONG_WAIT if asked_to_index else SHORT_WAIT)
                if isinstance(self.model, TextEncoder):  # another process may have changed it
                    self.model.load()
                self._unavailable = False
            except ModelUnavailableError as error:
                self._unavailable = True
                self.warn_once("model", f"{error}, so search uses words only.")
        return self.model is not None and not self._unavailable

    def start_afresh(self, given: Any) -> None:
        """Drop all vectors and record `given` as the embedder, once it has proved to work.

        "auto" is the one in use. If that is none, nothing is dropped.
        """
        model = self._in_use() if meaning.is_auto(given) else meaning.as_model(given)
        if model is None and given is not None:
            return
        record = WORDS_ONLY
        if model is not None:
            size = meaning.of_documents(model, ["a test"])[0].shape[1]
            record = json.dumps(_identity(model, size))
        with self._storage.write() as tx:
            tx.drop_vectors()
            tx.save_setting(EMBEDDER, record)
            if not meaning.is_auto(given):
                tx.save_setting(PROVISIONAL, "")
            self.model = self._given = model
            self._record, self._unavailable = record, False

    def documents(
        self, texts: Sequence[str], known: Embedded | None = None
    ) -> tuple[Vector, list[bytes] | None]:
        """Return their vectors and, if this embedder makes them, their token keys."""
        if not (known and self.makes_keys):
            return meaning.of_documents(self.model, texts)
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            vectors, keys = meaning.of_documents(self.model, new)
            known = known | dict(zip(new, zip(vectors, keys or (), strict=True), strict=True))
        return np.array([known[text][0] for text in texts]), [known[text][1] for text in texts]

    def query(self, text: str, topic: str) -> Meaning | None:
        if (found := meaning.of_query(self.model, text, topic)) and not found.words:
            self._check(self._record, len(found.vector))
        return found

    def confirm(self, snapshot: Snapshot, dimension: int) -> bool:
        """Refuse vectors that do not belong with the stored ones. False if none were stored yet."""
        return self._check(snapshot.setting(EMBEDDER), dimension)

    def accepts(self, tx: Transaction, model: Any, dimension: int) -> bool:
        """Call before storing `model`'s vectors. Return False if the store has changed its model.

        The first vectors set the record, and others must fit it.
        """
        if self._is_auto and (_made_by(tx.setting(EMBEDDER)) or _made_by(self._record)):
            self.follow(tx)
        if self.model is not model:
            return False
        if not self.confirm(tx, dimension):
            tx.save_setting(EMBEDDER, json.dumps(_identity(model, dimension)))
            tx.save_setting(PROVISIONAL, "yes" if self._is_auto else "")  # `_choose` found it busy
        elif not self._is_auto and tx.setting(PROVISIONAL):  # the caller relies on this model
            tx.save_setting(PROVISIONAL, "")
        return True

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warnings.warn(message, MemR3Warning, stacklevel=2)

    def _choose(self, wait: float) -> None:
        """Give a store that has no model the one that suits its text.

        A first "hi" tells little, so the choice is made again as the store grows, until it rests on
        enough text. Until then there is little to embed afresh.
        """
        with self._storage.read() as snapshot:
            before = snapshot.setting(EMBEDDER)
            if not (_is_undecided(snapshot) and (texts := _sample(snapshot))):
                self.follow(snapshot, asked_to_index=True)
                return
        is_final = len(texts) >= _ENOUGH_MESSAGES or sum(map(len, texts)) >= _ENOUGH_CHARACTERS
        is_change = (name := embedder_for(texts)) != _made_by(before).get("model")
        if not (is_change or is_final):
            return
        model: Any = self.model if model_name(self.model) == name else TextEncoder(name)
        record = json.dumps(_identity(model, model.vectors(["a test"]).shape[1]))
        with suppress(CannotWriteError), self._storage.write(wait, several_users=True) as tx:
            if tx.setting(EMBEDDER) == before and _is_undecided(tx):  # else another process chose
                if is_change and _made_by(before):
                    tx.drop_vectors()
                tx.save_setting(EMBEDDER, record)
                tx.save_setting(PROVISIONAL, "" if is_final else "yes")
        with self._storage.read() as snapshot:
            if _made_by(snapshot.setting(EMBEDDER)).get("model", name) == name:
                self.model = model  # it is loaded already
            self.follow(snapshot, asked_to_index=True)

    def _from_record(self, record: str | None, asked_to_index: bool) -> TextEncoder | None:
        if record is None or record == WORDS_ONLY:
            return TextEncoder() if record is None or asked_to_index else None
        made_by = json.loads(record)
        if made_by["class"] == _BUILT_IN:
            return TextEncoder(made_by["model"], made_by["file"])
        self.warn_once(
            "model",
            f"this store's vectors were made by {_describe(made_by)}, so search uses words only. "
            f"Pass that embedder as Memory(path, embeddings=...). {self._remedy(None)}",
        )
        return None

    def _in_use(self) -> Any:
        if not self._is_auto:
            return self.model
        with self._storage.read() as snapshot:
            made_by = _made_by(snapshot.setting(EMBEDDER))
            if made_by and made_by["class"] != _BUILT_IN and self.model is None:
                raise StoreError(
                    f"this store's vectors were made by {_describe(made_by)}, which is not at "
                    f"hand. Pass it as Memory(path, embeddings=...). {self._remedy(None)}"
                )
            self.follow(snapshot, asked_to_index=True)
            if _is_undecided(snapshot):
                return TextEncoder(embedder_for(_sample(snapshot)))
        return self.model

    def _check(self, record: str | None, dimension: int | None = None) -> bool:
        """Refuse a model other than the one on record. Return whether there is one on record."""
        if not (made_by := _made_by(record)):
            return False
        mine = {} if self.model is None else _identity(self.model, dimension)
        if not _agree(made_by, mine):
            raise StoreError(
                f"this store's vectors were made by {_describe(made_by)}, "
                f"not by {_describe(mine)}. {self._remedy(mine['model'])}"
            )
        return True

    def _remedy(self, model: str | None) -> str:
        name = "multilingual" if model == MULTILINGUAL_EMBEDDER else "default"
        path = shlex.quote(self._storage.name)
        return (
            "To embed it afresh, call Memory(path).index(rebuild=True, embeddings=...), or for a "
            f"built-in model run: memr3 index --rebuild --embeddings {name} --db {path}"
        )


def _is_undecided(snapshot: Snapshot) -> bool:
    return not _made_by(snapshot.setting(EMBEDDER)) or bool(snapshot.setting(PROVISIONAL))


def _sample(snapshot: Snapshot) -> list[str]:
    """Return the texts of evenly spaced messages, of all users together."""
    keys = {user: snapshot.message_keys(user, Filter()) for user in snapshot.users()}
    every = [(user, key) for user, theirs in keys.items() for key in theirs]
    # An odd step meets both sides of a chat.
    chosen = every[:: len(every) // SAMPLED_TEXTS | 1]
    return [
        message.text
        for user, pairs in groupby(chosen, itemgetter(0))
        for message in snapshot.messages_by_key(user, [key for _, key in pairs]).values()
    ]


def _agree(made_by: dict[str, Any], mine: dict[str, Any]) -> bool:
    """A record that names no weights agrees with any."""
    recorded = {"weights": mine.get("weights")} | made_by
    return all(recorded.get(key) == value for key, value in mine.items())


def _identity(model: Any, dimension: int | None = None) -> dict[str, Any]:
    """Return what tells models apart. The `dimension` is known only once the model has run."""
    found: dict[str, Any] = {} if dimension is None else {"dimension": dimension}
    if not isinstance(model, TextEncoder):
        sizes = (getattr(model, name, None) for name in ("dimensions", "dimension", "dim", "size"))
        declared = next((size for size in sizes if isinstance(size, int)), None)
        kind = type(model).__name__
        return {"class": kind, "model": model_name(model), "declared": declared} | found
    if found and model.model not in REVISIONS:  # its weights may change under the same name
        found["weights"] = model.weights_digest
    return {"class": _BUILT_IN, "model": model.model, "file": model.file} | found


def _made_by(record: str | None) -> dict[str, Any]:
    """Return the identity that a store has on record. It is empty if the store has no vectors."""
    return json.loads(record or WORDS_ONLY) or {}


def _describe(identity: dict[str, Any]) -> str:
    size = identity.get("dimension") or identity.get("declared")
    weights = identity.get("weights")
    parts = [identity["model"], size and f"{size} dimensions", weights and f"weights {weights}"]
    details = ", ".join(filter(None, parts))
    return f"{identity['class']} ({details})" if details else str(identity["class"])
