"""Which embedder a store uses, and the record of it in the file."""

import json
import shlex
import sqlite3
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from memr3.errors import InputError, MemR3Error, MemR3Warning, StoreError
from memr3.llm.hub import ModelUnavailableError
from memr3.llm.local import DEFAULT_EMBEDDER, MULTILINGUAL_EMBEDDER, LocalEmbeddings, Vector
from memr3.memory.database import SHORT_WAIT, Database, save_setting, setting
from memr3.memory.faults import CannotWriteError
from memr3.memory.users import mark_all_changed

_WORDS_ONLY = "null"
_BUILT_IN = "LocalEmbeddings"
_NAMED = {"default": DEFAULT_EMBEDDER, "multilingual": MULTILINGUAL_EMBEDDER}


class Embedder:
    """Unit vectors from any `Embeddings`, checked against what made the store's vectors."""

    def __init__(self, database: Database, given: Any) -> None:
        self._database = database
        self._is_auto = isinstance(given, str) and given == "auto"
        self.model = None if self._is_auto else _as_model(given)
        self._warned: set[str] = set()
        self._unavailable = False
        with database.read() as db:
            self._record = setting(db, "embedder")
            is_new = not db.execute("SELECT 1 FROM users").fetchone()
        if given is None and self._record is None and is_new:
            with suppress(CannotWriteError), database.write(SHORT_WAIT) as db:
                db.execute("INSERT OR IGNORE INTO settings VALUES ('embedder', ?)", [_WORDS_ONLY])
        self._check_record(self._record)

    def ready(self, *, asked_to_index: bool = False) -> bool:
        """Whether there is a model to embed with. If there should be but is not, warn once."""
        if self.model is None and not self._is_auto:
            return False
        self._follow_record(asked_to_index)
        if isinstance(self.model, LocalEmbeddings) and (asked_to_index or not self._unavailable):
            try:
                self.model.load()
                self._unavailable = False
            except ModelUnavailableError as error:
                self._unavailable = True
                self.warn_once("model", f"{error}, so search uses words only.")
        return self.model is not None and not self._unavailable

    def start_afresh(self, given: Any) -> bool:
        """Drop all vectors and record `given` as the embedder, once it has proved to work.

        "auto" is the one in use. If that is none, nothing is dropped, and the result is False.
        """
        model = self._in_use() if isinstance(given, str) and given == "auto" else _as_model(given)
        if model is None and given is not None:
            return False
        record = _WORDS_ONLY
        if model is not None:
            size = _embed(model, "embed_documents", ["a test"], 1).shape[1]
            record = json.dumps(_identity(model) | {"dimension": size})
        with self._database.write() as db:
            db.execute("DELETE FROM vectors")
            db.execute("DELETE FROM settings WHERE name = 'embedded_through'")
            save_setting(db, "embedder", record)
            mark_all_changed(db)
            self.model, self._record, self._unavailable = model, record, False
        return True

    def documents(self, texts: Sequence[str]) -> Vector:
        if isinstance(self.model, LocalEmbeddings):
            return self.model.vectors(texts)
        return _embed(self.model, "embed_documents", list(texts), len(texts))

    def query(self, text: str) -> Vector:
        vector: Vector = _embed(self.model, "embed_query", text, 1)[0]
        return vector

    def confirm(self, db: sqlite3.Connection, dimension: int, *, record: bool = False) -> None:
        """Refuse vectors that do not belong with the stored ones. The first ones set the record."""
        mine = _identity(self.model) | {"dimension": dimension}
        if made_by := json.loads(setting(db, "embedder") or _WORDS_ONLY):
            self._check(made_by, mine)
        elif record:
            save_setting(db, "embedder", json.dumps(mine))

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warnings.warn(message, MemR3Warning, stacklevel=2)

    def _follow_record(self, asked_to_index: bool) -> None:
        """Another process may have embedded the store afresh, with another model."""
        with self._database.read() as db:
            record = setting(db, "embedder")
            if not self._is_auto:
                self._check_record(record)
            elif self.model is None or record != self._record:
                made_by = json.loads(record or _WORDS_ONLY)
                if not (self.model and made_by and _agree(made_by, _identity(self.model))):
                    self.model = self._from_record(record, asked_to_index)
            self._record = record

    def _from_record(self, record: str | None, asked_to_index: bool) -> LocalEmbeddings | None:
        if record is None or record == _WORDS_ONLY:
            return LocalEmbeddings() if record is None or asked_to_index else None
        made_by = json.loads(record)
        if made_by["class"] == _BUILT_IN:
            return LocalEmbeddings(made_by["model"], made_by["file"])
        self.warn_once(
            "model",
            f"this store's vectors were made by {_describe(made_by)}, so search uses words only. "
            f"Pass that embedder as Memory(path, embeddings=...). {self._remedy(None)}",
        )
        return None

    def _in_use(self) -> Any:
        if not self._is_auto:
            return self.model
        with self._database.read() as db:
            made_by = json.loads(setting(db, "embedder") or _WORDS_ONLY)
        if made_by and made_by["class"] != _BUILT_IN and self.model is None:
            raise StoreError(
                f"this store's vectors were made by {_describe(made_by)}, which is not at hand. "
                f"Pass it as Memory(path, embeddings=...). {self._remedy(None)}"
            )
        self._follow_record(asked_to_index=True)
        return self.model

    def _check_record(self, record: str | None) -> None:
        if self.model is not None and (made_by := json.loads(record or _WORDS_ONLY)):
            self._check(made_by, _identity(self.model))

    def _check(self, made_by: dict[str, Any], mine: dict[str, Any]) -> None:
        if not _agree(made_by, mine):
            raise StoreError(
                f"this store's vectors were made by {_describe(made_by)}, "
                f"not by {_describe(mine)}. {self._remedy(mine['model'])}"
            )

    def _remedy(self, model: str | None) -> str:
        name = "multilingual" if model == MULTILINGUAL_EMBEDDER else "default"
        path = shlex.quote(str(self._database.path))
        return (
            "To embed it afresh, call Memory(path).index(rebuild=True, embeddings=...), or for a "
            f"built-in model run: memr3 index --rebuild --embeddings {name} --db {path}"
        )


def _as_model(given: Any) -> Any:
    if isinstance(given, str) and given in _NAMED:
        return LocalEmbeddings(_NAMED[given])
    if given is None or (hasattr(given, "embed_documents") and not isinstance(given, type)):
        return given
    raise InputError(
        f"embeddings is {given!r:.60}. "
        'Give "auto", "default", "multilingual", None or a LangChain Embeddings.'
    )


def _embed(model: Any, method: str, given: Any, count: int) -> Vector:
    try:
        vectors = np.array(getattr(model, method)(given), np.float32, ndmin=2)
        if vectors.shape[:-1] != (count,) or not (vectors.size and np.isfinite(vectors).all()):
            raise ValueError("it must return one vector of finite numbers for each text")
    except Exception as error:
        raise MemR3Error(
            f"the embedder {type(model).__name__} failed: {error}. "
            "The messages are safe; call index() once it works."
        ) from error
    unit: Vector = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return unit


def _agree(made_by: dict[str, Any], mine: dict[str, Any]) -> bool:
    return all(made_by.get(key) == value for key, value in mine.items())


def _identity(model: Any) -> dict[str, Any]:
    if isinstance(model, LocalEmbeddings):
        return {"class": _BUILT_IN, "model": model.model, "file": model.file}
    names = (getattr(model, field, None) for field in ("model", "model_name", "model_id"))
    name = next((name for name in names if isinstance(name, str)), None)
    # The true dimension is known only after a call, but a declared one tells models apart at once.
    sizes = (getattr(model, field, None) for field in ("dimensions", "dimension", "dim", "size"))
    declared = next((size for size in sizes if isinstance(size, int)), None)
    return {"class": type(model).__name__, "model": name, "declared": declared}


def _describe(identity: dict[str, Any]) -> str:
    size = identity.get("dimension") or identity.get("declared")
    details = ", ".join(filter(None, [identity["model"], size and f"{size} dimensions"]))
    return f"{identity['class']} ({details})" if details else str(identity["class"])
