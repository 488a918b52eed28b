"""Servers on loopback: a real PostgreSQL, and mocks of the two hosted services."""

import json
import operator
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from memr3.text.words import terms
from tests.support.postgres import Postgres

_OPERATORS = {"eq": operator.eq, "gte": operator.ge, "lte": operator.le, "lt": operator.lt}
_OPERATORS |= {"gt": operator.gt, "in": lambda value, listed: value in listed}


@contextmanager
def postgres():
    """A new cluster. Yields its superuser's connection string."""
    with Postgres() as server:
        yield server.admin_url


class _JsonServer:
    """It keeps connections alive, as a real service does."""

    def __enter__(self):
        self.requests = []
        mock = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            wbufsize = -1

            def do_POST(self):
                url = urlsplit(self.path)
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
                body |= dict(parse_qsl(url.query))
                mock.requests.append((url.path, body))
                status, reply = mock.reply(url.path, body)
                data = json.dumps(reply).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def _ranked(items, query, text_of):
    words = set(terms(query))
    scored = [(len(words & set(terms(text_of(item) or ""))), item) for item in items]
    return sorted((pair for pair in scored if pair[0]), key=lambda pair: -pair[0])


class ZepServer(_JsonServer):
    """Zep's user lookup and three searches. It reads and writes the client's own types."""

    longest_page = 4

    def __init__(self):
        self.graphs = {}  # by user id: lists of the client's Edge, Node and Episode
        self.uuids = {}  # the user id of each UUID
        self.status = 200

    def add(self, user, *items):
        self.graphs.setdefault(user, []).extend(items)

    def add_episodes(self, records):
        import zep_cloud as zep

        for r in records:
            fields = {"role_name": r["speaker"], "reference_time": r["time"]}
            self.add(r["user"], zep.Episode(uuid_=r["id"], content=r["text"], **fields))

    def reply(self, path, body):
        import zep_cloud as zep

        users = list(self.graphs)
        if self.status != 200:
            return self.status, {"message": "It went wrong."}
        if path == "/users/lookup":
            if body["user_id"] not in users:
                return 404, {"message": "not found"}
            return 200, zep.User(graph_uuid=f"g{users.index(body['user_id'])}").dict()
        if path.startswith("/users/"):
            if (user := self.uuids.get(path.removeprefix("/users/"))) is None:
                return 404, {"message": "not found"}
            return 200, zep.User(graph_uuid=f"g{users.index(user)}").dict()
        _, _, graph, _, kind = path.split("/")
        page_type, item_type, text_of = {
            "edges": (zep.EdgePage, zep.Edge, lambda edge: edge.fact),
            "nodes": (zep.NodePage, zep.Node, lambda node: f"{node.name} {node.summary}"),
            "episodes": (zep.EpisodePage, zep.Episode, lambda episode: episode.content),
        }[kind]
        items = [i for i in self.graphs[users[int(graph[1:])]] if isinstance(i, item_type)]
        if len(body["query"]) > 400:
            return 400, {"message": "query cannot be longer than 400 characters"}
        if body.get("filters") and kind == "episodes":
            [(name, group)] = body["filters"].items()
            assert (name, group["type"]) == ("metadata_filters", "and")
            rules = zep.MetadataFilterGroup.model_validate(group).filters
            items = [item for item in items if all(_has_metadata(item, rule) for rule in rules)]
        elif body.get("filters"):
            [group] = zep.EdgeSearchFilters.model_validate(body["filters"]).date_filters.any_of
            items = [item for item in items if all(_meets(item, rule) for rule in group.all_of)]
        ranked = _ranked(items, body["query"], text_of)
        start = int(body.get("cursor") or 0)
        stop = start + min(int(body["page_size"]), self.longest_page)
        page = [item.model_copy(update={"score": score}) for score, item in ranked[start:stop]]
        cursor = str(stop) if stop < len(ranked) else None
        return 200, page_type(items=page or None, next_cursor=cursor).dict(by_alias=True)


def _meets(edge, rule):
    value = getattr(edge, rule.field)
    return value and _OPERATORS[rule.operator](datetime.fromisoformat(value), rule.value)


def _has_metadata(episode, rule):
    value = (episode.metadata or {}).get(rule.property_name)
    return value is not None and _OPERATORS[rule.operator](value, rule.value)


class Mem0Server(_JsonServer):
    """The hosted service's ping and search, with the filters that its documentation lists."""

    def __init__(self, records):
        self.memories = [
            {"id": r["id"], "memory": r["text"], "user_id": r["user"], "run_id": r["session"]}
            | {"created_at": r["time"]}
            for r in records
        ]

    def reply(self, path, body):
        if path == "/v1/ping/":
            return 200, {"org_id": "org", "project_id": "project", "user_email": None}
        own = [memory for memory in self.memories if _mem0_passes(memory, body["filters"])]
        ranked = _ranked(own, body["query"], lambda memory: memory["memory"])[: body["top_k"]]
        return 200, {"results": [memory | {"score": score} for score, memory in ranked]}


def _mem0_passes(memory, filters):
    def meets(key, rule):
        if key in ("AND", "OR"):
            return {"AND": all, "OR": any}[key](_mem0_passes(memory, part) for part in rule)
        if key == "metadata":
            return rule.items() <= memory.get("metadata", {}).items()
        if key == "created_at":
            [(name, end)] = rule.items()
            return _OPERATORS[name](*map(datetime.fromisoformat, (memory[key], end)))
        assert key in ("user_id", "agent_id", "app_id", "run_id")
        return memory.get(key) == rule

    return all(meets(key, rule) for key, rule in filters.items())


if __name__ == "__main__":  # run a command beside a new PostgreSQL
    with postgres() as database:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"DATABASE_URL": database}))
