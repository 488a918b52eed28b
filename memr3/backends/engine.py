"""What Qdrant, Milvus and PostgreSQL share: rows with named fields, filtered in the engine."""

import json
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from memr3.backends.embedding import embedder
from memr3.backends.filters import checker, operands
from memr3.backends.hits import TEXT_KEYS, make_snippet
from memr3.backends.protocol import SCOPES, UnsupportedError, refuse_unsupported
from memr3.backends.waiting import Adapter
from memr3.calls import call, run_blocking
from memr3.errors import BackendError, InputError, MemR3Error
from memr3.times import instant
from memr3.types import Request, Snippet
from memr3.where import Condition, conditions, value_at

Row = dict[str, Any]
Field = tuple[str, ...]  # a column, then keys inside its JSON
Bound = datetime | float

FIELDS = ("id", "text", "vector", "user", "session", "speaker", "time", "metadata")
_ORIGIN = "memr3"  # in a copied row's metadata: its id and its time as the store had them
_NODE_KEYS = ("_node_content", "_node_type")
_DEFAULT_USER = "default"
_BATCH = 500
_COMPARED = 5  # passages that are embedded again, to check the embeddings
_SAME_MODEL = 0.9  # the least cosine; a quantised model's vectors vary a little


@dataclass
class RowFilter:
    """A request's filters, by the engine's own fields and in the types that its rows use."""

    excluded: list[str]
    equal: dict[Field, str | int] = field(default_factory=dict)
    where: list[Condition] = field(default_factory=list)
    since: Bound | None = None
    until: Bound | None = None


class Engine(Adapter):
    name: str
    supports = frozenset({*SCOPES, "speaker", "where"})

    def __init__(
        self,
        client: Any,
        collection: str,
        embeddings: Any,
        *,
        fields: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(collection, str) or not collection:
            raise InputError(f"{self.name} got {collection!r:.60}. Name its collection or table.")
        if embeddings is None:
            raise InputError(f"{self.name} needs the embeddings that made {collection}'s vectors.")
        for name, path in (fields or {}).items():
            if name not in FIELDS or not isinstance(path, str) or not path:
                raise InputError(
                    f"fields maps {name!r} to {path!r}. Map any of {', '.join(FIELDS)} to its "
                    'name in the engine, as in {"user": "metadata.user_id"}.'
                )
        self._client = client
        self._place = collection
        self._embeddings = embedder(embeddings)
        named = {name: name for name in FIELDS} | dict(fields or {})
        self._fields = {name: tuple(path.split(".")) for name, path in named.items()}
        self._samples: dict[Field, Any] = {}

    async def aretrieve(self, request: Request) -> list[Snippet]:
        refuse_unsupported(request, self.name, self.supports)
        if (wanted := await self._row_filter(request)) is None:
            return []
        embed, aembed = (
            getattr(self._embeddings, n, None) for n in ("embed_query", "aembed_query")
        )
        vector = await call(*(form and partial(form, request.query) for form in (embed, aembed)))
        vector, passes, k = [float(x) for x in vector], checker(request), request.k
        while True:  # an engine's filter may let too much through, as a list that holds the value
            found = await self._nearest(vector, k, wanted)
            hits = {key: self._snippet(key, row, score, request.user) for key, row, score in found}
            wrong = [key for key, hit in hits.items() if not passes(hit)]
            if len(hits) - len(wrong) >= request.k or not wrong:
                return list(filter(passes, hits.values()))[: request.k]
            wanted.excluded += wrong
            k *= 2

    def copy_from(self, memory: Any, *, user: str | None = None) -> int:
        """Copy a `Memory`'s passages with their vectors, and return how many.

        It copies all users, unless one is named. The collection or table is made if need be.
        Copying again updates the same rows, and deletes none.
        """
        if any((name,) != path for name, path in self._fields.items()):
            raise InputError("copy_from writes the default field names. Leave fields out.")
        if not hasattr(memory, "vectors"):
            raise InputError(f"copy_from got {memory!r:.60}. Give a store, as in Memory(path).")
        memory.index()
        users = memory.users() if user is None else [user]
        rows = chain.from_iterable(_rows(memory, name) for name in users)
        count = 0
        try:
            while batch := list(islice(rows, _BATCH)):
                if not count:
                    self._check_embeddings(batch[:_COMPARED])
                    run_blocking(self._create(len(batch[0]["vector"])))
                run_blocking(self._upsert(batch))
                count += len(batch)
        except MemR3Error:
            raise
        except Exception as error:
            raise BackendError(
                f"{self.name} failed after {count:,} rows: {type(error).__name__}: {error}. "
                "It is safe to copy again."
            ) from error
        return count

    async def _nearest(
        self, vector: list[float], k: int, wanted: RowFilter
    ) -> list[tuple[str, Row, float]]:
        """The key, the fields and the score of each row, best first. Higher is better."""
        raise NotImplementedError

    async def _any_row(self, having: Field | None) -> Row | None:
        """One row, with a value in that field if one is named."""
        raise NotImplementedError

    async def _create(self, dimension: int) -> None:
        raise NotImplementedError

    async def _upsert(self, rows: list[Row]) -> None:
        raise NotImplementedError

    async def _row_filter(self, request: Request) -> RowFilter | None:
        """The request's filters, or None when no row can pass them."""
        copied = (_key(request.user, id_) for id_ in request.exclude)
        wanted = RowFilter(sorted({*request.exclude, *copied}))
        for name in "user", "session", "speaker":
            if (value := getattr(request, name)) is None:
                continue
            if (path := await self._filled_field(name)) is None:
                return None
            if isinstance(self._samples[path], int) and (value := as_integer(value)) is None:
                return None
            wanted.equal[path] = value
        if request.since or request.until:
            if (path := await self._filled_field("time")) is None:
                return None
            wanted.since = _bound(request.since, self._samples[path])
            wanted.until = _bound(request.until, self._samples[path])
        for condition in conditions(request.where):
            path = await self._first_filled(self._metadata_fields(condition.path))
            if path and operands(condition):
                wanted.where.append(condition._replace(path=path))
            elif not condition.accepts(None):
                return None
        return wanted

    def _metadata_fields(self, keys: Field) -> list[Field]:
        """Where a hit's metadata may have these keys from: the metadata field, or a spare one."""
        is_spare = keys[:1] not in [path for n, path in self._fields.items() if n != "user"]
        return [self._fields["metadata"] + keys, *[keys] * is_spare]

    async def _filled_field(self, name: str) -> Field | None:
        """The field that holds `name`, or None if it is always empty. A missing field raises."""
        paths = [own := self._fields[name]]
        if name == "speaker":
            paths += [path for key in (name, "role") for path in self._metadata_fields((key,))]
        if path := await self._first_filled(paths):
            return path
        if (row := await self._any_row(None)) is not None and not _has(row, own):
            raise UnsupportedError(
                f"{self.name} cannot filter by {name}: {self._place} has no field "
                f'{".".join(own)!r}. Name the field that holds it: fields={{"{name}": "…"}}.'
            )
        return None

    async def _first_filled(self, paths: list[Field]) -> Field | None:
        """The first field that some row has a value in. That value is kept, to tell its type."""
        for path in sorted(paths, key=lambda path: self._samples.get(path) is None):
            if self._samples.get(path) is None:
                self._samples[path] = value_at(await self._any_row(path), path)
            if self._samples[path] is not None:
                return path
        return None

    def _snippet(self, key: str, row: Row, score: float, user: str | None) -> Snippet:
        names = self._fields
        if node := json.loads(row.get("_node_content") or "{}"):  # as LlamaIndex writes
            row = {"text": (node.get("text_resource") or node).get("text")} | row
        paths = [(key,) for key in TEXT_KEYS] if names["text"] == ("text",) else [names["text"]]
        if (path := next((path for path in paths if _has(row, path)), None)) is None:
            raise BackendError(
                f"{self.name} found a row with no field {'.'.join(names['text'])!r}. It has "
                f'{", ".join(row) or "none"}. Name the one with the text: fields={{"text": "…"}}.'
            )
        own = value_at(row, names["metadata"])
        own = dict(own) if isinstance(own, Mapping) else {}
        origin = own.pop(_ORIGIN, None) or {}
        used = {path, *(names[name] for name in FIELDS if name != "user")}
        metadata = {name: value for name, value in row.items() if (name,) not in used} | own
        return make_snippet(
            str(value_at(row, path) or ""),
            # A store's ids are unique only within a user, so other users' rows go by their keys.
            id=origin["id"] if origin and key == _key(user, origin["id"]) else key,
            score=score,
            speaker=value_at(row, names["speaker"]),
            session=value_at(row, names["session"]),
            time=origin.get("time") or value_at(row, names["time"]),
            metadata={name: value for name, value in metadata.items() if name not in _NODE_KEYS},
        )

    def _check_embeddings(self, rows: list[Row]) -> None:
        """Raise unless this backend's embeddings give the vectors that the store has."""
        texts, stored = [row["text"] for row in rows], np.array([row["vector"] for row in rows])

        def are_alike(vectors: Any) -> bool:
            if (own := np.array(vectors)).shape != stored.shape:
                return False
            cosines = (own * stored).sum(axis=1) / np.linalg.norm(own, axis=1)
            return bool(cosines.mean() >= _SAME_MODEL)

        as_queries = [self._embeddings.embed_query(text) for text in texts]
        # Some models embed a query and a document differently.
        if not (are_alike(as_queries) or are_alike(self._embeddings.embed_documents(texts))):
            raise InputError(
                f"the store's vectors ({stored.shape[1]} dimensions) are not those of this "
                f"backend's embeddings ({len(as_queries[0])}), so searches would find the wrong "
                "rows. Give it the embeddings that the store was made with."
            )


def as_integer(text: str) -> int | None:
    """The 64-bit integer that is written just so."""
    try:
        number = int(text)
    except ValueError:
        return None
    return number if str(number) == text and abs(number) < 2**63 else None


def _key(user: str | None, id_: str) -> str:
    """A copied passage's primary key. Qdrant takes only integers and UUIDs."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr((user or _DEFAULT_USER, id_))))


def _rows(memory: Any, user: str) -> Iterator[Row]:
    empty = True
    for snippet, vector in memory.vectors(user=user):
        empty = False
        origin = {"id": snippet.id, "time": snippet.time and snippet.time.isoformat()}
        yield {
            "id": _key(user, snippet.id),
            "text": snippet.text,
            "vector": vector,
            "user": user,
            "session": snippet.session,
            "speaker": snippet.speaker,
            "time": snippet.time and datetime.fromtimestamp(instant(snippet.time), UTC),
            "metadata": snippet.metadata | {_ORIGIN: origin},
        }
    if empty:
        raise InputError(
            f"the store has no vectors for the user {user!r}. Check the name, and open the store "
            "with embeddings."
        )


def _bound(time: datetime | None, sample: Any) -> Bound | None:
    """Return the time in the sample's form: a date, or seconds or milliseconds since 1970."""
    if time is None:
        return None
    if isinstance(sample, int | float):
        return instant(time) * (1000 if sample > 1e11 else 1)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _has(row: Row, path: Field) -> bool:
    """Whether the row has the field, even if it is empty."""
    parent = value_at(row, path[:-1])
    return isinstance(parent, Mapping) and path[-1] in parent
