"""What `MemR3` takes as a backend, and what it says of the rest."""

import asyncio
import subprocess
import sys
import tomllib
from importlib.metadata import requires
from pathlib import Path

import pytest
from langchain_core.documents import Document
from packaging.requirements import Requirement

from memr3 import Memory, MemR3, MemR3Error, MemR3Warning, per_user
from memr3.testing import ScriptedModel
from tests.backends.stores import search, texts

LIBRARIES = {"llama_index", "mem0", "zep_cloud", "qdrant_client", "pymilvus", "psycopg", "pgvector"}


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ("chats.db", r"Memory\(path\)"),
        (["one text", "another"], r"RAG\(texts\)"),
        ([Document("one text")], r"RAG\(texts\)"),
        (Memory, "Pass an instance"),
        (ScriptedModel(["reply"]), "The backend comes first"),
        ([], "empty"),
        ({"a:b": lambda query, k: []}, "no colon"),
        (lambda query: [], r"takes \(query, k\)"),
        (lambda query, user=None: [], r"takes \(query, k\)"),
        (lambda query, exclude: [], r"takes \(query, k\)"),
        (None, "Pass a Memory"),
    ],
)
def test_what_is_no_backend_gets_a_remedy(given, remedy):
    with pytest.raises(MemR3Error, match=remedy):
        MemR3(given)


def test_a_retrieve_method_may_take_query_and_k():
    class Mine:
        def retrieve(self, query, k=3):
            return [f"{query} {k}"]

    assert texts(search(Mine(), "q", k=1)) == ["q 1"]


def test_k_may_be_positional_only():
    assert texts(search(lambda query, k, /: [f"{query} {k}"], "q", k=1)) == ["q 1"]


def test_a_filter_that_is_not_set_is_none_or_its_default():
    def find(query, k, user, since, session="main"):
        return [f"{user} {since} {session}"]

    assert texts(search(find, user="ana")) == ["ana None main"]


def test_a_name_that_is_no_string_gives_way_to_the_class():
    class Mine:
        def name(self):
            return "mine"

        def retrieve(self, request):
            return ["Found."]

    assert search([Mine()])[0].metadata["backend"] == "Mine"


def test_a_backends_own_timeout_is_not_blamed_on_ours():
    def find(query, k):
        raise TimeoutError("the socket timed out")

    with pytest.raises(MemR3Error, match="find failed: TimeoutError: the socket"):
        MemR3(find, timeout=30).ask("Anything?")


def test_an_async_backend_stays_on_one_loop_under_ask():
    loops = set()

    async def find(query, k):
        loops.add(asyncio.get_running_loop())
        return []

    search(find)
    search(lambda query, k: find(query, k))
    assert len(loops) == 1


def test_an_async_backend_may_itself_call_ask():
    async def inner(query, k):
        return ["Found."]

    async def outer(query, k):
        return search(inner)

    assert texts(search(outer)) == ["Found."]


def test_an_async_backend_that_hangs_is_timed_out():
    async def hang(query, k):
        await asyncio.Event().wait()

    with pytest.raises(MemR3Error, match="hang gave no reply"):
        MemR3(hang, timeout=0.05).ask("Anything?")


def test_per_user_may_be_async_and_know_no_such_user():
    async def retriever_for(user):
        return {"ana": lambda query, k: ["Mine."]}.get(user)

    assert texts(search(per_user(retriever_for), user="ana")) == ["Mine."]
    assert search(per_user(retriever_for), user="bo") == []


def test_per_user_warns_of_a_retriever_that_heeds_nothing():
    backend = per_user(lambda user: lambda query, k: [{"id": n, "text": "Same."} for n in "ab"])
    with pytest.warns(MemR3Warning, match="neither excludes"):
        assert search(backend, user="ana", exclude="ab") == []


def test_no_backends_library_is_imported_unasked():
    program = """
import sys, memr3, memr3.testing
from langgraph.store.memory import InMemoryStore
[getattr(memr3.backends, name) for name in memr3.backends.__all__]
memr3.MemR3([InMemoryStore(), lambda query, k: ["Porto"]]).ask("Porto?")
print(*{name.partition(".")[0] for name in sys.modules})
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "memr3" in loaded
    assert not LIBRARIES.intersection(loaded)


def test_a_plain_install_pulls_in_no_backends_library():
    project = tomllib.loads(Path(__file__).parents[2].joinpath("pyproject.toml").read_text())
    extras = project["project"]["optional-dependencies"]
    backends = ("llamaindex", "mem0", "zep", "qdrant", "milvus", "postgres")
    optional = {Requirement(line).name for extra in backends for line in extras[extra]}
    todo = [(line, "") for line in project["project"]["dependencies"]]
    pulled = set()
    while todo:
        line, extra = todo.pop()
        need = Requirement(line)
        if need.marker is None or need.marker.evaluate({"extra": extra}):
            new = {(need.name, extra) for extra in ("", *need.extras)} - pulled
            pulled |= new
            todo += [(line, extra) for name, extra in new for line in requires(name) or ()]
    names = {name.lower().replace("_", "-") for name, _ in pulled}
    assert "langgraph-checkpoint" in names  # the walk went past the first level
    assert not names & optional
