"""Zep's graph: facts, entities and episodes, fused by rank."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from memr3.backends.fusion import by_rank
from memr3.backends.hits import make_snippet
from memr3.backends.protocol import refuse_unsupported
from memr3.backends.waiting import Adapter, either, together
from memr3.errors import BackendError, InputError
from memr3.extras import require
from memr3.times import instant
from memr3.types import Request, Snippet

_SEARCHES = {"facts": "search_edges", "entities": "search_nodes", "episodes": "search_episodes"}
_LONGEST_PAGE = 50
_MOST_PAGES = 40


class ZepGraph(Adapter):
    """`user` is Zep's `user_id`. Only facts can be filtered by time, so a period finds only them.

    Args:
        client: A `zep_cloud.Zep` or `AsyncZep`.
        kinds: Which of "facts", "entities" and "episodes" to search.
        graph: The UUID of one graph to search, in place of a user's.
    """

    name = "Zep"

    def __init__(
        self, client: Any, *, kinds: Sequence[str] = tuple(_SEARCHES), graph: str | None = None
    ) -> None:
        if not kinds or not set(kinds) <= _SEARCHES.keys():
            raise InputError(f"kinds is {kinds!r}. Give a list from: {', '.join(_SEARCHES)}.")
        if not hasattr(getattr(client, "graph", None), "search_edges"):
            raise InputError("this is not a client of zep-cloud 4 or later. Upgrade zep-cloud.")
        self._client = client
        self._kinds = list(dict.fromkeys(kinds))
        self._graph = graph

    async def aretrieve(self, request: Request) -> list[Snippet]:
        by_user = () if self._graph else ("user",)
        by_time = ("since", "until") if "facts" in self._kinds else ()
        refuse_unsupported(request, self.name, (*by_user, *by_time))
        if not (graph := self._graph or await self._graph_of(request.user)):
            return []
        kinds = ["facts"] if request.since or request.until else self._kinds
        found = await together([partial(self._search, graph, kind, request) for kind in kinds])
        return by_rank(found)[: request.k]

    async def _graph_of(self, user: str | None) -> str | None:
        if user is None:
            raise BackendError(
                'Zep needs to know whose graph to search. Pass user="…", or name a graph: '
                'memr3.backends.ZepGraph(client, graph="its UUID").'
            )
        try:
            graph: str | None = (await either(self._client.user.lookup, user_id=user)).graph_uuid
        except require("zep_cloud", "zep").NotFoundError:
            return None  # a user who has said nothing yet
        return graph

    async def _search(self, graph: str, kind: str, request: Request) -> list[Snippet]:
        page = await either(
            getattr(self._client.graph, _SEARCHES[kind]),
            graph,
            query=request.query,
            page_size=min(request.k + len(request.exclude), _LONGEST_PAGE),
            **_period(request),
        )
        fresh: list[Snippet] = []
        for _ in range(_MOST_PAGES):
            hits = (_snippet(kind, item) for item in page.items or ())
            fresh += (hit for hit in hits if hit.id not in request.exclude and hit.text.strip())
            if len(fresh) >= request.k or not page.has_next:
                break
            page = await either(page.next_page)
        return fresh[: request.k]


def _period(request: Request) -> dict[str, Any]:
    zep = require("zep_cloud", "zep")
    bounds = [
        zep.DateFilter(field="valid_at", operator=op, value=datetime.fromtimestamp(instant(t), UTC))
        for op, t in (("gte", request.since), ("lte", request.until))
        if t
    ]
    dates = zep.DateFilters(any_of=[zep.DateFilterGroup(all_of=bounds)])
    return {"filters": zep.EdgeSearchFilters(date_filters=dates)} if bounds else {}


def _snippet(kind: str, item: Any) -> Snippet:
    fields = item.model_dump(exclude_none=True)
    id_, score = item.uuid_, item.score
    for name in "uuid", "uuid_", "score":
        fields.pop(name, None)
    time = None
    if kind == "facts":
        text, time = fields.pop("fact", ""), item.valid_at
        # A reader sees text, not metadata, and must not take an ended fact for a current one.
        if text and (end := item.invalid_at or item.expired_at):
            text += f" (until {end[:10]})"
    elif kind == "entities":
        text = fields.pop("summary", "") and ": ".join(filter(None, (item.name, item.summary)))
    else:
        text, time = fields.pop("content", ""), item.reference_time or item.created_at
    # When Zep made a fact or a summary is not when it was so.
    metadata = fields.pop("metadata", {}) | {"kind": kind}
    made = make_snippet(
        text,
        id=id_,
        score=score,
        time=time,
        speaker=fields.get("role_name") or fields.get("role"),
        session=fields.get("thread_uuid"),
        metadata=metadata,
    )
    made.metadata = fields | made.metadata
    return made
