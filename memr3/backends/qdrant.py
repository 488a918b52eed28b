"""A Qdrant collection."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from memr3.backends.engine import Conditions, Engine, Row
from memr3.backends.waiting import either
from memr3.errors import BackendError
from memr3.extras import require

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_DISTANCES = ("Euclid", "Manhattan")  # the metrics by which lower is better


class Qdrant(Engine):
    """A collection, with exclusion and filters applied by Qdrant.

    Args:
        client: A `QdrantClient` or `AsyncQdrantClient`.
        collection: Its name.
        embeddings: The LangChain `Embeddings` that made its vectors.
        fields: The payload's names for "text", "user", "session", "speaker", "time" and
            "metadata" where they differ, and for "vector" the name of one among several.
    """

    name = "Qdrant"
    _space: tuple[str | None, int] | None = None

    @property
    def _models(self) -> Any:
        return require("qdrant_client.models", "qdrant")

    async def _nearest(
        self, vector: list[float], k: int, conditions: Conditions
    ) -> list[tuple[str, Row, float]]:
        using, sign = self._space = self._space or await self._read_space()
        reply = await either(
            self._client.query_points,
            self._place,
            query=vector,
            using=using,
            query_filter=self._filter(conditions),
            limit=k,
            with_payload=True,
        )
        return [(str(point.id), point.payload or {}, sign * point.score) for point in reply.points]

    def _filter(self, conditions: Conditions) -> Any:
        m = self._models
        must = [
            m.FieldCondition(key=path, match=m.MatchValue(value=value))
            for path, value in conditions.equal.items()
        ]
        if ends := [end for end in (conditions.since, conditions.until) if end is not None]:
            kind = m.DatetimeRange if isinstance(ends[0], datetime) else m.Range
            period = kind(gte=conditions.since, lte=conditions.until)
            must.append(m.FieldCondition(key=self._fields["time"], range=period))
        ids = [id_ for id_ in map(_point_id, conditions.excluded) if id_ is not None]
        return m.Filter(must=must or None, must_not=[m.HasIdCondition(has_id=ids)] if ids else None)

    async def _read_space(self) -> tuple[str | None, int]:
        """The name of the vector to search, and the sign that makes a higher score better."""
        vectors = (await either(self._client.get_collection, self._place)).config.params.vectors
        name = None
        if isinstance(vectors, Mapping):
            name = self._fields["vector"]
            if name == "vector" and len(vectors) == 1:
                [name] = vectors
            if name not in vectors:
                raise BackendError(
                    f"Qdrant's {self._place} has the vectors {sorted(vectors)}. "
                    'Name the one to search: fields={"vector": "…"}.'
                )
            vectors = vectors[name]
        return name or None, -1 if vectors.distance in _DISTANCES else 1

    async def _any_row(self, having: str | None) -> Row | None:
        m = self._models
        has = having and m.Filter(must_not=[m.IsEmptyCondition(is_empty={"key": having})])
        points, _ = await either(self._client.scroll, self._place, scroll_filter=has, limit=1)
        return points[0].payload or {} if points else None

    async def _create(self, dimension: int) -> None:
        if await either(self._client.collection_exists, self._place):
            return
        space = self._models.VectorParams(size=dimension, distance="Cosine")
        await either(self._client.create_collection, self._place, vectors_config=space)
        options = self._client.init_options
        if options.get("path") or options.get("location") == ":memory:":
            return  # local mode has no payload indexes
        for name, kind in ("user", "keyword"), ("session", "keyword"), ("time", "datetime"):
            await either(self._client.create_payload_index, self._place, name, field_schema=kind)

    async def _upsert(self, rows: list[Row]) -> None:
        points = []
        for row in rows:
            payload = row | {"time": row["time"] and row["time"].isoformat()}
            id_, vector = payload.pop("id"), payload.pop("vector")
            points.append(self._models.PointStruct(id=id_, vector=vector, payload=payload))
        await either(self._client.upsert, self._place, points)


def _point_id(text: str) -> int | str | None:
    """Ids keep their type: "0" does not exclude 0, and a server refuses any other string."""
    if text.isascii() and text.isdecimal() and len(text) <= 20 and int(text) < 2**64:
        return int(text)
    return text if _UUID.fullmatch(text) else None
