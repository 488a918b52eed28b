import shutil

import numpy as np
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from memr3 import Memory, MemR3Error, MemR3Warning
from memr3.core.errors import StoreError
from memr3.models import LocalEmbeddings
from memr3.models import encoders as local
from memr3.models.encoders import TextEncoder
from memr3.models.hub import DEFAULT_EMBEDDER, REVISIONS, ModelUnavailableError, model_files
from tests.support.stores import LONG, HashEmbeddings, chat, ids


@pytest.fixture
def embedded(location):
    with Memory(location, embeddings=HashEmbeddings()) as memory:
        memory.add(chat(5))
        memory.index()
    return location


def test_add_never_embeds_and_index_embeds_each_passage_once():
    model = HashEmbeddings()
    with Memory(embeddings=model) as memory:
        memory.add(chat(3))
        memory.add(chat(2), user="ben")
        assert model.seen == []
        assert [memory.index(), memory.index(), len(model.seen)] == [5, 0, 5]
        memory.add("one more")
        memory.search("more")  # a small backlog
        assert [memory.index(), len(model.seen)] == [0, 6]


def test_index_resumes_after_an_interruption():
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with Memory(embeddings=HashEmbeddings()) as memory:
        memory.add(chat(600))
        with pytest.raises(KeyboardInterrupt):
            memory.index(progress=interrupt)
        kept = len(list(memory.vectors()))
        assert kept > 0 and memory.index() == 600 - kept
        assert ids(s for s, _ in memory.vectors()) == [f"m{n}" for n in range(600)]


def test_a_large_backlog_warns_and_words_still_find_it():
    with Memory(embeddings=HashEmbeddings()) as memory:
        memory.add(chat(1100))
        with pytest.warns(MemR3Warning, match="memr3 index"):
            assert "m700" in ids(memory.search("m700w"))


def test_vectors_are_those_of_the_users_passages():
    model = HashEmbeddings()
    with Memory(embeddings=model) as memory:
        memory.add({"id": "long", "text": LONG}, user="ana")
        memory.add("other")
        assert list(memory.vectors(user="ana")) == []
        memory.index()
        pairs = list(memory.vectors(user="ana"))
    assert len(pairs) > 1 and "".join(snippet.text for snippet, _ in pairs) == LONG
    for snippet, vector in pairs:
        true = np.array(model.embed_query(snippet.text))
        assert vector == pytest.approx(true / np.linalg.norm(true), abs=1e-3)


def test_a_message_changed_while_it_is_embedded_gets_no_stale_vector():
    class Meddling(HashEmbeddings):
        def embed_documents(self, texts):
            if not self.seen:
                memory.forget(ids="m0")
                memory.correct("m1", "new")
            return super().embed_documents(texts)

    with Memory(embeddings=Meddling()) as memory:
        memory.add(chat(3))
        memory.index()
        assert ids(s for s, _ in memory.vectors()) == ["m2"]
        assert memory.index() == 1


def test_the_remedy_for_another_embedder_works(embedded):
    other = HashEmbeddings("other", 8)
    with pytest.raises(StoreError, match=r"index\(rebuild=True.*memr3 index --rebuild"):
        Memory(embedded, embeddings=other)
    with Memory(embedded) as memory:
        assert memory.index(rebuild=True, embeddings=other) == 5
    with Memory(embedded, embeddings=other) as memory:
        assert [len(vector) for _, vector in memory.vectors()] == [8] * 5
    with pytest.raises(StoreError):
        Memory(embedded, embeddings=HashEmbeddings())


def test_another_dimension_is_refused(embedded, tmp_path):
    with (
        Memory(embedded, embeddings=HashEmbeddings(width=8)) as memory,
        pytest.raises(StoreError, match="16 dimensions"),
    ):
        memory.search("weather")
    with Memory(tmp_path / "b.db", embeddings=DeterministicFakeEmbedding(size=4)) as memory:
        memory.add("x")
        memory.index()
    with pytest.raises(StoreError, match="4 dimensions"):
        Memory(tmp_path / "b.db", embeddings=DeterministicFakeEmbedding(size=6))


def test_an_open_store_notices_that_its_embedder_was_changed(embedded):
    with Memory(embedded, embeddings=HashEmbeddings()) as first, Memory(embedded) as second:
        first.search("weather")
        second.index(rebuild=True, embeddings=HashEmbeddings("same size"))
        with pytest.raises(StoreError, match="same size"):
            first.search("weather")


@pytest.mark.parametrize("reply", [[], [[float("nan")]], [["a"]], None])
def test_a_failing_embedder_costs_no_vectors(embedded, reply):
    broken = HashEmbeddings("broken")
    broken.embed_documents = lambda texts: reply
    with Memory(embedded) as memory:
        with pytest.raises(MemR3Error, match="embedder"):
            memory.index(rebuild=True, embeddings=broken)
        assert len(list(memory.vectors())) == 5


def test_without_its_embedder_a_store_is_searched_by_words_and_keeps_its_vectors(embedded):
    with Memory(embedded) as memory:
        with pytest.warns(MemR3Warning, match="words only"):
            assert "m3" in ids(memory.search("m3w"))
        with pytest.raises(StoreError, match="not at hand"):
            memory.index(rebuild=True)
    with Memory(embedded, embeddings=None) as memory:
        assert memory.index(rebuild=True) == 0
        assert len(list(memory.vectors())) == 5


def test_with_no_model_on_disk_search_warns_once(monkeypatch):
    def offline(model, names):
        raise ModelUnavailableError("the model cannot be downloaded")

    monkeypatch.setattr(local, "model_files", offline)
    with Memory() as memory, pytest.warns(MemR3Warning, match="words only") as warned:
        memory.add({"id": "a", "text": "weather"})
        assert [memory.index(), ids(memory.search("weather"))] == [0, ["a"]]
    assert [one.category for one in warned].count(MemR3Warning) == 1


def test_the_default_embedder_finds_by_meaning_once_a_words_only_store_is_indexed(location):
    texts = ["The invoice is overdue.", "My puppy chewed a slipper.", "Rain is forecast."]
    with Memory(location, embeddings=None) as memory:
        memory.add([{"text": text, "session": text} for text in texts])
    with Memory(location) as memory:
        assert memory.search("canine") == []
        assert memory.index() == 3
    with Memory(location) as memory:
        assert memory.search("canine")[0].text == texts[1]
        assert {len(vector) for _, vector in memory.vectors()} == {384}


def test_the_default_model_is_the_pinned_revision():
    [path] = model_files(DEFAULT_EMBEDDER, ["tokenizer.json"])
    assert REVISIONS[DEFAULT_EMBEDDER] in path
    assert LocalEmbeddings().weights_digest == "afdb6f1a0e45b715"


def test_other_weights_under_the_same_name_are_refused(location, tmp_path):
    names, folder = [LocalEmbeddings().file, "tokenizer.json"], tmp_path / "model"
    (folder / "onnx").mkdir(parents=True)
    for name, path in zip(names, model_files(DEFAULT_EMBEDDER, names), strict=True):
        shutil.copyfile(path, folder / name)
    with Memory(location, embeddings=LocalEmbeddings(str(folder))) as memory:
        memory.add("My puppy chewed a slipper.")
        memory.index()
    with Memory(location) as memory:
        assert memory.search("canine")
    with (folder / names[0]).open("ab") as weights:
        weights.write(b"\x32\x01x")  # a valid field of ONNX: the model's description
    with Memory(location) as memory, pytest.raises(StoreError, match=r"weights .* not by"):
        memory.search("canine")


def test_a_query_that_is_then_added_is_embedded_once_and_stored_alike(location, monkeypatch):
    def stored(memory):
        with memory._storage.read() as snapshot:
            vectors = snapshot.vectors(user := snapshot.user("default"), 0, 9)
            keys = snapshot.token_keys(user, [key for key, _ in vectors])
        return [(vector, keys[key]) for key, vector in vectors]

    def counted(model, texts, digest):
        seen.extend(texts)
        return real(model, texts, digest)

    said = ["I moved to Porto.", "Did Ana like the  flat?", "She did.", "Where is it?", "Porto."]
    real, seen = TextEncoder.vectors_and, []
    with Memory(embeddings="default") as plain, Memory(location, embeddings="default") as memory:
        plain.add(said)
        plain.index()
        monkeypatch.setattr(TextEncoder, "vectors_and", counted)
        memory.add({"text": said[0], "speaker": "Ana"})
        for turn in said[1:3], said[3:]:
            memory.search(turn[0])
            memory.add(turn)
        memory.search("And then?")
        assert [seen.count(text) for text in said] == [1] * 5
        assert stored(memory) == stored(plain)
