"""What Qdrant, Milvus and PostgreSQL share: rows with named fields, filtered in the engine."""

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice
from typing import Any

from memr3.backends.embedding import embedder
from memr3.backends.hits import TEXT_KEYS, make_snippet
from memr3.backends.waiting import Adapter
from memr3.calls import call, run_blocking
from memr3.errors import BackendError, InputError, MemR3Error
from memr3.times import instant
from memr3.types import Request, Snippet

Row = dict[str, Any]
Bound = datetime | float

FIELDS = ("id", "text", "vector", "user", "session", "speaker", "time", "metadata")
_ORIGIN = "memr3"  # in a copied row's metadata: its id and its time as the store had them
_DEFAULT_USER = "default"
_BATCH = 500


@dataclass
class Conditions:
    """A request's filters, each value in the type that the engine's rows use for it."""

    excluded: list[str]
    equal: dict[str, str | int] = field(default_factory=dict)  # by the engine's field
    since: Bound | None = None
    until: Bound | None = None


class Engine(Adapter):
    name: str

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
        self._fields = {name: name for name in FIELDS} | dict(fields or {})
        self._samples: dict[str, Any] = {}

    async def aretrieve(self, request: Request) -> list[Snippet]:
        if (conditions := await self._conditions(request)) is None:
            return []
        embed, aembed = (
            getattr(self._embeddings, n, None) for n in ("embed_query", "aembed_query")
        )
        vector = await call(*(form and partial(form, request.query) for form in (embed, aembed)))
        found = await self._nearest([float(x) for x in vector], request.k, conditions)
        return [self._snippet(key, row, score, request.user) for key, row, score in found]

    def copy_from(self, memory: Any, *, user: str | None = None) -> int:
        """Copy a `Memory`'s passages with their vectors, and return how many.

        It copies all users, unless one is named. The collection or table is made if need be.
        Copying again updates the same rows, and deletes none.
        """
        if any(name != path for name, path in self._fields.items()):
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
                    run_blocking(self._create(self._dimension(batch[0]["vector"])))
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
        self, vector: list[float], k: int, conditions: Conditions
    ) -> list[tuple[str, Row, float]]:
        """The key, the fields and the score of each row, best first. Higher is better."""
        raise NotImplementedError

    async def _any_row(self, having: str | None) -> Row | None:
        """One row, with a value in that field if one is named."""
        raise NotImplementedError

    async def _create(self, dimension: int) -> None:
        raise NotImplementedError

    async def _upsert(self, rows: list[Row]) -> None:
        raise NotImplementedError

    async def _conditions(self, request: Request) -> Conditions | None:
        """None when no row can pass."""
        copied = (_key(request.user, id_) for id_ in request.exclude)
        conditions = Conditions(sorted({*request.exclude, *copied}))
        for name in "user", "session":
            if (value := getattr(request, name)) is None:
                continue
            if (sample := await self._sample(name)) is None:
                return None
            if isinstance(sample, int) and (value := as_integer(value)) is None:
                return None
            conditions.equal[self._fields[name]] = value
        if request.since or request.until:
            if (sample := await self._sample("time")) is None:
                return None
            conditions.since = _bound(request.since, sample)
            conditions.until = _bound(request.until, sample)
        return conditions

    async def _sample(self, name: str) -> Any:
        """One value of a field, to learn its type. A filter on a field that no row has is wrong."""
        path = self._fields[name]
        if self._samples.get(name) is None and (row := await self._any_row(None)) is not None:
            if _get(row, path) is None:
                row = await self._any_row(path) or row
            if (value := _get(row, path, ...)) is ...:
                raise BackendError(
                    f"{self.name} cannot filter by {name}: {self._place} has no field {path!r}. "
                    f'Name the field that holds it: fields={{"{name}": "…"}}.'
                )
            self._samples[name] = value
        return self._samples.get(name)

    def _snippet(self, key: str, row: Row, score: float, user: str | None) -> Snippet:
        names = self._fields
        paths = TEXT_KEYS if names["text"] == "text" else [names["text"]]
        path = next((path for path in paths if _get(row, path, ...) is not ...), None)
        if path is None:
            raise BackendError(
                f"{self.name} found a row with no field {names['text']!r}. It has "
                f'{", ".join(row) or "none"}. Name the one with the text: fields={{"text": "…"}}.'
            )
        own = _get(row, names["metadata"])
        own = dict(own) if isinstance(own, Mapping) else {}
        origin = own.pop(_ORIGIN, None) or {}
        used = {path, *(names[name] for name in FIELDS if name != "user")}
        return make_snippet(
            str(_get(row, path) or ""),
            # A store's ids are unique only within a user, so other users' rows go by their keys.
            id=origin["id"] if origin and key == _key(user, origin["id"]) else key,
            score=score,
            speaker=_get(row, names["speaker"]),
            session=_get(row, names["session"]),
            time=origin.get("time") or _get(row, names["time"]),
            metadata={name: value for name, value in row.items() if name not in used} | own,
        )

    def _dimension(self, vector: list[float]) -> int:
        if len(vector) != (own := len(self._embeddings.embed_query("dimension"))):
            raise InputError(
                f"the store's vectors have {len(vector)} dimensions, and this backend's "
                f"embeddings {own}. Give it the embeddings that the store was made with."
            )
        return own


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
    """Rows may hold times as dates, or as seconds or milliseconds since the epoch."""
    if time is None:
        return None
    if isinstance(sample, int | float):
        return instant(time) * (1000 if sample > 1e11 else 1)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _get(row: Any, path: str, absent: Any = None) -> Any:
    for name in path.split("."):
        if not isinstance(row, Mapping) or name not in row:
            return absent
        row = row[name]
    return row
