"""What a search keeps for the next one changes no result, and goes with a forgotten text."""

import gc
from dataclasses import replace

import pytest

from memr3 import Memory
from memr3.core.types import Request
from memr3.models.reader.wording import Wording
from memr3.ranking import signals
from tests.support.stores import LONG, HashEmbeddings, chat, ids

FIRST = Request("the weather at m7w", k=5)


class Counting(HashEmbeddings):
    queries = 0

    def embed_documents(self, texts):
        return [HashEmbeddings.embed_query(self, text) for text in texts]

    def embed_query(self, text):
        self.queries += 1
        return super().embed_query(text)


@pytest.fixture
def memory(tmp_path):
    with Memory(tmp_path / "m.db", embeddings=Counting()) as memory:
        memory.add(chat(400))
        memory.index()
        yield memory


def figures(hits):
    return [x for hit in hits for x in (hit.score, hit.match.relevance, hit.match.unread)]


def assert_as_if_unasked(memory, request):
    with Memory(memory.location, embeddings=Counting()) as fresh:
        hits, expected = memory.retrieve(request), fresh.retrieve(request)
    assert hits and ids(hits) == ids(expected)
    assert figures(hits) == pytest.approx(figures(expected), abs=1e-5)


@pytest.mark.parametrize("scores_all", [3000, 50])
def test_later_rounds_give_what_a_new_search_would(memory, monkeypatch, scores_all):
    monkeypatch.setattr(signals, "SCORE_ALL_ROWS", scores_all)
    request = replace(FIRST, k=40)
    for _ in range(5):
        assert_as_if_unasked(memory, request)
        request = replace(request, exclude=request.exclude.union(ids(memory.retrieve(request))))


def test_only_a_later_round_goes_without_the_embedder():
    with Memory(embeddings=(embedder := Counting())) as memory:
        memory.add(chat(30))
        memory.retrieve(FIRST)
        first = memory.retrieve(FIRST)
        assert embedder.queries == 2
        second = memory.retrieve(replace(FIRST, exclude=frozenset(ids(first))))
        assert embedder.queries == 2 and len({*ids(first), *ids(second)}) == 10


@pytest.mark.parametrize(
    "change",
    [
        lambda memory: memory.add({"id": "new", "text": "The weather at m7w, m7w."}) and {},
        lambda memory: memory.correct("m9", "The weather at m7w, m7w.") and {},
        lambda memory: memory.forget(ids=["m6", "m8"]) and {},
        lambda memory: {"session": "s2"},
        lambda memory: {"query": "m300w"},
    ],
)
def test_a_later_round_sees_what_has_changed(memory, change):
    memory.retrieve(FIRST)
    assert_as_if_unasked(memory, replace(FIRST, exclude=frozenset(["m7"]), **change(memory) or {}))


def test_a_caller_may_change_its_hits(memory):
    memory.add({"id": "x", "text": "A zebra.", "metadata": {"tags": ["zoo"]}})
    hit = memory.search("zebra")[0]
    hit.text = "changed"
    hit.metadata["tags"].append("changed")
    again = memory.search("zebra")[0]
    assert (again.text, again.metadata) == ("A zebra.", {"tags": ["zoo"]})


def test_a_passage_gives_way_to_a_message_that_takes_its_id():
    with Memory(embeddings=None) as memory:
        memory.add({"id": "long", "text": LONG})
        assert "long#2" in ids(memory.search("shelf", k=20))
        memory.add({"id": "long#2", "text": "Nothing of the kind."})
        assert "long#02" in ids(memory.search("shelf", k=20))


def test_a_forgotten_text_leaves_no_wording_behind(memory):
    def held():
        gc.collect()
        every = (one for one in gc.get_objects() if type(one) is Wording)
        return any("The vault code is 4471." in one.sentences for one in every)

    memory.add({"id": "secret", "text": "The vault code is 4471."})
    memory.search("vault code")
    assert held()
    memory.forget(ids="secret")
    assert not held()
