"""Which embedder a store uses, and the record of it in the file."""

import json
import sqlite3
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from memr3.errors import InputError, MemR3Error, MemR3Warning, StoreError
from memr3.llm.hub import ModelUnavailableError
from memr3.llm.local import LocalEmbeddings, Vector
from memr3.memory.database import Database, save_setting, setting

_WORDS_ONLY = "null"
_BUILT_IN = "LocalEmbeddings"
_RE_EMBED = "To embed it afresh, run: memr3 index --rebuild, or call index(rebuild=True)."


class Embedder:
    """Unit vectors from any `Embeddings`, checked against what made the store's vectors."""

    def __init__(self, database: Database, given: Any) -> None:
        if given == "multilingual":
            given = LocalEmbeddings(given)
        if not (given is None or given == "auto" or hasattr(given, "embed_documents")):
            raise InputError(
                f"embeddings is {given!r:.60}. "
                'Give "auto", "multilingual", None or a LangChain Embeddings.'
            )
        self._database = database
        self._is_auto = given == "auto"
        self._model = None if self._is_auto else given
        self._warned: set[str] = set()
        self._unavailable = False
        with database.read() as db:
            record = setting(db, "embedder")
            is_new = not db.execute("SELECT 1 FROM users").fetchone()
        if given is None and record is None and is_new:
            with database.write() as db:
                db.execute("INSERT OR IGNORE INTO settings VALUES ('embedder', ?)", [_WORDS_ONLY])
        if self._model is not None and record and (made_by := json.loads(record)):
            self._check(made_by, _identity(self._model))

    def ready(self, *, asked_to_index: bool = False) -> bool:
        """Whether there is a model to embed with. If there should be but is not, warn once."""
        if self._model is None and self._is_auto:
            self._model = self._from_record(asked_to_index)
        if isinstance(self._model, LocalEmbeddings) and (asked_to_index or not self._unavailable):
            try:
                self._model.load()
                self._unavailable = False
            except ModelUnavailableError as error:
                self._unavailable = True
                self.warn_once("model", f"{error}, so search uses words only.")
        return self._model is not None and not self._unavailable

    def documents(self, texts: Sequence[str]) -> Vector:
        if isinstance(self._model, LocalEmbeddings):
            return self._model.vectors(texts)
        return self._embed("embed_documents", list(texts), len(texts))

    def query(self, text: str) -> Vector:
        vector: Vector = self._embed("embed_query", text, 1)[0]
        return vector

    def confirm(self, db: sqlite3.Connection, dimension: int, *, record: bool = False) -> None:
        """Refuse vectors that do not belong with the stored ones. The first ones set the record."""
        mine = _identity(self._model) | {"dimension": dimension}
        if made_by := json.loads(setting(db, "embedder") or _WORDS_ONLY):
            self._check(made_by, mine)
        elif record:
            save_setting(db, "embedder", json.dumps(mine))

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warnings.warn(message, MemR3Warning, stacklevel=2)

    def _from_record(self, asked_to_index: bool) -> LocalEmbeddings | None:
        with self._database.read() as db:
            record = setting(db, "embedder")
        if record is None or record == _WORDS_ONLY:
            return LocalEmbeddings() if record is None or asked_to_index else None
        made_by = json.loads(record)
        if made_by["class"] == _BUILT_IN:
            return LocalEmbeddings(made_by["model"], made_by["file"])
        self.warn_once(
            "model",
            f"this store's vectors were made by {_describe(made_by)}, so search uses words only. "
            "Pass that embedder as Memory(path, embeddings=...).",
        )
        return None

    def _embed(self, method: str, given: Any, count: int) -> Vector:
        try:
            vectors = np.array(getattr(self._model, method)(given), np.float32, ndmin=2)
            if vectors.shape[:-1] != (count,) or not (vectors.size and np.isfinite(vectors).all()):
                raise ValueError("it must return one vector of finite numbers for each text")
        except Exception as error:
            raise MemR3Error(
                f"the embedder {type(self._model).__name__} failed: {error}. "
                "The messages are safe; call index() once it works."
            ) from error
        unit: Vector = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return unit

    def _check(self, made_by: dict[str, Any], mine: dict[str, Any]) -> None:
        if any(made_by.get(key) != value for key, value in mine.items()):
            raise StoreError(
                f"this store's vectors were made by {_describe(made_by)}, "
                f"not by {_describe(mine)}. {_RE_EMBED}"
            )


def _identity(model: Any) -> dict[str, Any]:
    if isinstance(model, LocalEmbeddings):
        return {"class": _BUILT_IN, "model": model.model, "file": model.file}
    names = (getattr(model, field, None) for field in ("model", "model_name", "model_id"))
    name = next((name for name in names if isinstance(name, str)), None)
    return {"class": type(model).__name__, "model": name}


def _describe(identity: dict[str, Any]) -> str:
    size = identity.get("dimension")
    details = ", ".join(filter(None, [identity["model"], size and f"{size} dimensions"]))
    return f"{identity['class']} ({details})" if details else str(identity["class"])
