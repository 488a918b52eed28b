"""Token keys as an index: made by `index`, erased with their message, and added to old stores."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from memr3 import Memory
from memr3.models import LocalEmbeddings
from memr3.models.hub import FORMER_MULTILINGUAL
from memr3.models.meaning import of_query
from memr3.models.reader.keys import KEY_BYTES, MOST_KEYS, best_matches, token_keys, word_states
from tests.support.stores import PATIENCE, HashEmbeddings, fork, ids, sql

MODEL = LocalEmbeddings()


def counts(path):
    return sql(path, "SELECT (SELECT count(*) FROM vectors), (SELECT count(*) FROM token_keys)")[0]


def test_a_word_matches_its_like_best():
    long = " ".join(f"hut{n}" for n in range(70))
    _, keys = MODEL.vectors_and(
        ["?!", "Our puppy snores.", "The tax form is late.", long], token_keys
    )
    _, [question] = MODEL.vectors_and(["Is the dog asleep?"], word_states)
    assert question.words == ["dog", "asleep", "is", "the"]
    assert [len(blob) // KEY_BYTES for blob in keys] == [0, 3, 5, MOST_KEYS]
    nothing, puppy, tax, _ = best_matches(question, keys)[0]
    assert nothing == 0 and puppy > 0.5 > tax


def test_the_same_pass_gives_the_same_vectors():
    texts = ["I moved to Porto.", "我的猫住在北京"]
    assert np.array_equal(MODEL.vectors_and(texts, token_keys)[0], MODEL.vectors(texts))


def test_the_two_forms_of_a_query_are_embedded_as_if_alone_and_after_a_fork():
    text, topic = "Where does Ana live?", "Where does live?"
    [vector], [words] = MODEL.vectors([topic]), MODEL.vectors_and([text], word_states)[1]

    def check():
        found = of_query(MODEL, text, topic)
        assert np.array_equal(found.vector, vector)
        assert np.array_equal(found.words.states, words.states)

    check()
    (child := fork.Process(target=check, daemon=True)).start()
    child.join(PATIENCE)
    assert child.exitcode == 0


def test_keys_leave_the_file_with_their_message(tmp_path):
    path = tmp_path / "m.db"
    with Memory(path, embeddings=MODEL) as memory:
        memory.add([{"id": "a", "text": "The vault code is 4471."}, {"id": "b", "text": "Hello."}])
        assert (memory.index(), memory.index()) == (2, 0)
        [(keys,), _] = sql(path, "SELECT keys FROM token_keys")
        memory.forget(ids="a")
    assert counts(path) == (1, 1) and keys[:KEY_BYTES] not in path.read_bytes()


def test_a_released_store_searches_without_keys_until_it_is_indexed(tmp_path):
    path = shutil.copyfile(Path(__file__).parents[1] / "fixtures/store-v2.db", tmp_path / "m.db")
    with Memory(path, embeddings=MODEL) as memory:
        before = memory.search("Where does Ana live?", user="ana", threshold=0.2)
        assert "m1" in ids(before) and counts(path)[1] < counts(path)[0]
        assert memory.index() > 0 == memory.index()
        assert "m1" in ids(memory.search("Where does Ana live?", user="ana", threshold=0.5))
    assert counts(path)[0] == counts(path)[1]


def test_the_newest_messages_are_embedded_first():
    model = HashEmbeddings()
    with Memory(embeddings=model) as memory:
        memory.add({"text": str(year), "time": f"{year}-01-01"} for year in (2021, 2023, 2022))
        memory.index()
    assert model.seen == ["2023", "2022", "2021"]


@pytest.mark.parametrize(("model", "limit"), [(FORMER_MULTILINGUAL, 128), (MODEL.model, 256)])
def test_a_text_is_cut_where_its_model_was_trained_to(monkeypatch, model, limit):
    from memr3.models import bert
    from memr3.models import encoders as local

    files = local.model_files(MODEL.model, [MODEL.file, "tokenizer.json"])
    monkeypatch.setattr(local, "model_files", lambda _, names: [*files, ""][: len(names)])
    monkeypatch.setattr(bert, "Bert", lambda *files: None)  # spares a download of 471 MB
    tokenizer, _ = LocalEmbeddings(model).load()
    assert len(tokenizer.encode_batch(["word " * 400])[0].ids) == limit
