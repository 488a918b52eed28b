"""The graphs of Zep and Graphiti: facts, entities and episodes, fused by rank."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from memr3.backends.hits import UUID, by_rank, make_snippet, to_json
from memr3.backends.protocol import (
    SIGNS,
    Adapter,
    UnsupportedError,
    period,
    refuse_unsupported,
    requested,
    simple_conditions,
)
from memr3.core.calls import either, together
from memr3.core.errors import BackendError, InputError
from memr3.core.extras import require
from memr3.core.filters import Filter
from memr3.core.types import Request, Snippet

_SEARCHES = {"facts": "search_edges", "entities": "search_nodes", "episodes": "search_episodes"}
_FILTERS = {"facts": {"since", "until"}, "entities": set(), "episodes": {"where"}}
_LONGEST_QUERY = 400  # characters
_LONGEST_PAGE = 50
_MOST_PAGES = 40
_MOST_WORDS = 100  # Graphiti skips its search by words for a query of 128


class ZepGraph(Adapter):
    """A Zep client as a backend. `user` is a user's `user_id` or UUID.

    A period finds only facts, and `where` only episodes, since Zep filters no others so.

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
        self.supports = {name for kind in self._kinds for name in _FILTERS[kind]}
        if not graph:
            self.supports.add("user")

    async def aretrieve(self, request: Request) -> list[Snippet]:
        refuse_unsupported(request, self.name, self.supports)
        asked = requested(request).keys() - {"user"}
        if not (kinds := [kind for kind in self._kinds if asked <= _FILTERS[kind]]):
            raise UnsupportedError(
                "Zep filters facts by time and episodes by where, but nothing by both. Give one."
            )
        if not (graph := self._graph or await self._graph_of(request.user)):
            return []
        found = await together([partial(self._of_kind, graph, kind, request) for kind in kinds])
        return by_rank(found)[: request.k]

    async def _graph_of(self, user: str | None) -> str | None:
        if user is None:
            raise BackendError(
                'Zep needs to know whose graph to search. Pass user="…", or name a graph: '
                'memr3.backends.ZepGraph(client, graph="its UUID").'
            )
        users = self._client.user
        ways = [partial(either, users.lookup, user_id=user)]
        if UUID.fullmatch(user):  # Zep's own name for a user, unless an application chose it
            ways.append(partial(either, users.get, user))
        for find in ways:
            with suppress(require("zep_cloud", "zep").NotFoundError):
                graph: str | None = (await find()).graph_uuid
                return graph
        return None  # a user who has said nothing yet

    async def _of_kind(self, graph: str, kind: str, request: Request) -> list[Snippet]:
        page = await either(
            getattr(self._client.graph, _SEARCHES[kind]),
            graph,
            query=_shortened(request.query),
            page_size=min(request.k + len(request.exclude), _LONGEST_PAGE),
            **_zep_filters(request),
        )
        fresh: list[Snippet] = []
        meets = Filter.of(where=request.where).keeps
        for _ in range(_MOST_PAGES):
            hits = filter(meets, (_snippet(kind, item) for item in page.items or ()))
            fresh += (hit for hit in hits if hit.id not in request.exclude and hit.text.strip())
            if len(fresh) >= (request.enough or request.k) or not page.has_next:
                break
            page = await either(page.next_page)
        return fresh[: request.k]


class Graphiti(Adapter):
    """`user` is Graphiti's `group_id`. Only facts can be filtered by time."""

    name = "Graphiti"
    supports = frozenset({"user", "since", "until"})

    def __init__(self, graphiti: Any) -> None:
        self._graphiti = graphiti

    async def _search(self, request: Request, count: int) -> list[Snippet | None]:
        recipes = require("graphiti_core.search.search_config_recipes", "graphiti")
        filters = require("graphiti_core.search.search_filters", "graphiti")
        ends = [{"comparison_operator": SIGNS[name], "date": end} for name, end in period(request)]
        # Graphiti's default recipe would call a chat model for each hit.
        config = recipes.COMBINED_HYBRID_SEARCH_RRF.model_copy(deep=True)
        config.limit, config.community_config = count, None
        # Its search by words may cut before it filters, so the one by meaning must find them all.
        config.edge_config.sim_min_score = -1
        if ends:
            config.node_config = config.episode_config = None
        found = await either(
            self._graphiti.search_,
            " ".join(request.query.split()[-_MOST_WORDS:]),
            config=config,
            group_ids=None if request.user is None else [request.user],
            search_filter=filters.SearchFilters(valid_at=[ends] if ends else None),
        )
        kinds = {"facts": found.edges, "entities": found.nodes, "episodes": found.episodes}
        hits = by_rank(
            [_snippet(kind, item) for item in items if request.user in (None, item.group_id)]
            for kind, items in kinds.items()
        )
        # FalkorDB's index lets some facts from outside a period through.
        wanted = Filter.of_request(request)
        return [hit if wanted.keeps(hit) else None for hit in hits[:count]]


def _snippet(kind: str, item: Any) -> Snippet:
    """Convert a fact, entity or episode of Zep or Graphiti."""
    fields = to_json(item.model_dump(exclude_none=True))
    id_, score = fields.pop("uuid_", None) or fields["uuid"], fields.pop("score", None)
    for name in "uuid", "fact_embedding", "name_embedding":
        fields.pop(name, None)
    time = None  # an entity's summary has none: when it was written is not when it was so
    if kind == "facts":
        text, time = fields.pop("fact", ""), fields.get("valid_at")
        # A reader sees text, not metadata, and must not take an ended fact for a current one.
        if text and (end := fields.get("invalid_at") or fields.get("expired_at")):
            text += f" (until {end[:10]})"
    elif kind == "entities":
        text = fields.pop("summary", "") and ": ".join(filter(None, (item.name, item.summary)))
    else:
        text = fields.pop("content", "")
        time = fields.get("reference_time") or fields.get("valid_at") or fields.get("created_at")
    made = make_snippet(
        text,
        id=id_,
        score=score,
        time=time,
        speaker=fields.get("role_name") or fields.get("role"),
        session=fields.get("thread_uuid"),
        metadata=fields.pop("metadata", {}) | {"kind": kind},
    )
    made.metadata = fields | made.metadata
    return made


def _zep_filters(request: Request) -> dict[str, Any]:
    """The `filters` argument of a search for facts in a period, or for episodes by metadata."""
    zep = require("zep_cloud", "zep")
    if ends := period(request):
        bounds = [zep.DateFilter(field="valid_at", operator=op, value=end) for op, end in ends]
        dates = zep.DateFilters(any_of=[zep.DateFilterGroup(all_of=bounds)])
        return {"filters": zep.EdgeSearchFilters(date_filters=dates)}
    tests = [
        zep.MetadataFilter(property_name=key, operator=operator, value=value)
        for key, operator, value in simple_conditions(request, "Zep")
    ]
    group = zep.MetadataFilterGroup(type="and", filters=tests)
    return {"filters": zep.EpisodeSearchFilters(metadata_filters=group)} if tests else {}


def _shortened(query: str) -> str:
    """A query that Zep accepts. A long one keeps both ends, since either may hold the question."""
    if len(query) <= _LONGEST_QUERY:
        return query
    half = _LONGEST_QUERY // 2
    return f"{query[: half - 1]} {query[-half:]}"
