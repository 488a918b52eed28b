"""`memory.as_store()`, beside LangGraph's own store and under LangMem."""

import json

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.store.memory import InMemoryStore
from langmem import (
    create_manage_memory_tool,
    create_memory_store_manager,
    create_search_memory_tool,
)

from memr3 import Memory, MemR3, MemR3Error
from memr3.testing import ScriptedModel
from tests.support.loop import run

NAMESPACE = ("memories", "{user_id}")
CONFIG = {"configurable": {"user_id": "ana"}}
ITEMS = [
    (("memories", "ana"), "a", {"content": "Likes green tea", "n": 1}),
    (("memories", "ana", "work"), "a", {"kind": "Memory", "content": {"content": "A nurse"}}),
    (("memories", "anabel"), "b.c", {"text": "Likes black tea", "n": 3, "tags": ["x"]}),
    (("memories",), "shared", {}),
    (("1", "prefs"), "theme", {"dark": True, "n": 5, "font": {"size": 12}}),
    (("docs",), "long", {"content": "A line of it. " * 300}),
]


def calling(name, **arguments):
    return AIMessage("", tool_calls=[{"id": "c", "name": name, "args": arguments}])


def contents(items):
    return sorted(json.dumps([item.namespace, item.key, item.value]) for item in items)


@pytest.mark.parametrize("options", [{}, {"user": "ana"}, {"namespace": ("docs", "{user}")}])
def test_it_behaves_like_langgraphs_store(options):
    ours, theirs = Memory(embeddings=None).as_store(**options), InMemoryStore()
    for store in ours, theirs:
        for item in ITEMS:
            store.put(*item)
        store.put(("docs",), "hidden", {"n": 9}, index=False)
        store.put(("memories", "ana"), "a", {"content": "Likes white tea", "n": 2})
        store.put(("docs",), "gone", {"n": 0})
        store.delete(("docs",), "gone")
    assert ours.get(("docs",), "gone") is None
    for namespace, key, _ in ITEMS:
        assert contents([ours.get(namespace, key)]) == contents([theirs.get(namespace, key)])
    for prefix in (), ("memories",), ("memories", "ana"), ("1",), ("docs",), ("none",):
        for asked in {}, {"query": "tea"}, {"filter": {"n": 2}}, {"filter": {"font": {"size": 12}}}:
            assert contents(ours.search(prefix, **asked)) == contents(
                theirs.search(prefix, **asked)
            )
    for asked in {}, {"prefix": ("*", "ana")}, {"suffix": ("work",)}, {"max_depth": 1, "offset": 1}:
        assert ours.list_namespaces(**asked) == theirs.list_namespaces(**asked)
    pages = [ours.search((), query="white tea", limit=3, offset=n) for n in (0, 3, 6)]
    assert contents(item for page in pages for item in page) == contents(theirs.search(()))


def test_langmem_writes_to_and_searches_the_users_memory(mode, memory):
    tools = [create_manage_memory_tool(NAMESPACE), create_search_memory_tool(NAMESPACE)]

    def use(name, config=CONFIG, **arguments):
        model = ScriptedModel([calling(name, **arguments), "Done."])
        agent = create_agent(model, tools, store=memory.as_store())
        return run(mode, agent, {"messages": ["Go."]}, config)["messages"][2].text

    key = use("manage_memory", content="Ana's cat is called Fig.").split()[-1]
    assert "Fig" in MemR3(memory).ask("What is the cat called?", user="ana").text
    assert "Porto" in use("search_memory", query="Where does she live?")
    assert "Fig" not in use("search_memory", {"configurable": {"user_id": "ben"}}, query="cat")
    use("manage_memory", action="update", id=key, content="Ana's cat is called Plum.")
    best = json.loads(use("search_memory", query="cat"))[0]
    assert (best["key"], best["value"]) == (key, {"content": "Ana's cat is called Plum."})
    assert best["created_at"] != best["updated_at"]
    use("manage_memory", action="delete", id=key)
    assert [message.id for message in memory.messages(user="ana")] == ["home"]


def test_langmems_manager_sees_the_chat_and_adds_to_it(memory):
    model = ScriptedModel([calling("Memory", content="Ana lives by the river.")])
    manager = create_memory_store_manager(model, namespace=NAMESPACE, store=memory.as_store())
    manager.invoke({"messages": [{"role": "user", "content": "I live by the river."}]}, CONFIG)
    assert "I live in Porto." in str(model.calls[0])
    assert [m.text for m in memory.messages(user="ana")][1:] == ["Ana lives by the river."]


def test_correct_and_forget_reach_an_item(tmp_path):
    with Memory(tmp_path / "m.db", embeddings=None) as memory:
        store = memory.as_store()
        store.put(("memories", "ana"), "pin", {"content": "PIN zq4417", "n": 1})
        memory.correct(memory.messages(user="ana")[0].id, "No PIN", user="ana")
        assert store.get(("memories", "ana"), "pin").value == {"content": "No PIN", "n": 1}
        memory.forget(user="ana")
        assert store.list_namespaces() == []
    assert b"zq4417" not in (tmp_path / "m.db").read_bytes()


def test_mistakes_name_the_fix(memory):
    with pytest.raises(MemR3Error, match="plain values"):
        memory.as_store().put(("a",), "k", {"x": {1}})
    with pytest.raises(MemR3Error, match="Give labels"):
        memory.as_store(namespace=("notes",))
