"""The shipped reader on small invented stores, none of whose sentences it was trained on."""

import json

import numpy as np
import pytest
from langchain_core.embeddings import Embeddings

from memr3 import Memory, Snippet
from memr3.core.errors import InputError
from memr3.core.times import DAY
from memr3.models import LocalEmbeddings
from memr3.models.reader.network import WEIGHTS_FILE
from memr3.models.reader.relevance import chance_features, from_text
from tests.support.stores import chat, ids

SAID = {
    "pots": "I tried pottery at the weekend.",
    "veg": "I'm vegetarian, by the way.",
    "piano": "The piano tuner comes on Thursday.",
    "ta": "Thanks, that was quick!",
    "guests": "We expect 17 guests on the 23rd.",
}


class OtherEmbedder(Embeddings):
    """It makes no token keys, and finds all texts rather alike, as some models do."""

    _model = LocalEmbeddings()

    def embed_documents(self, texts):
        return [[*vector, 1.5] for vector in self._model.embed_documents(texts)]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


@pytest.fixture(
    scope="module", params=["auto", OtherEmbedder(), None], ids=["keys", "own", "words"]
)
def memory(request):
    with Memory(embeddings=request.param) as opened:
        opened.add({"id": id_, "speaker": "user", "text": text} for id_, text in SAID.items())
        yield opened


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("pottery", ["pots"]),
        ("When is the piano tuner coming?", ["piano"]),
        ("how many guests are we expecting", ["guests"]),
        ("good night", []),
        ("What is 17 * 23?", []),
        ("What is my blood type?", []),
        ("skydiving", []),
    ],
)
def test_a_threshold_keeps_what_answers_and_nothing_else(memory, query, expected):
    assert ids(memory.search(query, threshold=0.5)) == expected


@pytest.mark.parametrize("threshold", [-0.1, 2, float("nan"), "high", True])
def test_a_threshold_is_from_0_to_1(memory, threshold):
    with pytest.raises(InputError, match="from 0 to 1"):
        memory.search("pottery", threshold=threshold)


def test_relevance_does_not_depend_on_k_and_holds_for_every_mention_of_a_topic():
    with Memory(embeddings=None) as memory:
        memory.add(chat(200))
        few, many = (memory.search("weather", k=k) for k in (3, 200))
    relevances = [hit.match.relevance for hit in many]
    assert [hit.match.relevance for hit in few] == pytest.approx(relevances[:3], abs=1e-4)
    assert len(many) == 200 and min(relevances) > 0.5


def test_a_fact_has_a_relevance():
    with Memory(embeddings=None) as memory:
        memory.facts.set("Ana", "works at", "Oru")
        assert [hit.text for hit in memory.search("Where does Ana work?", threshold=0.5)] == [
            "Ana works at: Oru"
        ]


def test_any_backends_hits_are_judged_by_their_text():
    said = [
        ("Bo", "Did you sell the canoe?"),
        ("Bo", "I sold my canoe."),
        ("Al", "I sold a canoe."),
    ]
    hits = [Snippet(id=str(n), speaker=who, text=text) for n, (who, text) in enumerate(said)]
    asking, other, own = from_text("Did Al sell a canoe?", hits)
    assert own > 0.5 > max(asking, other)
    assert all(0 <= one <= 1 for one in from_text("?", [*hits, Snippet(id="x", text=" ")]))


def test_the_command_takes_a_threshold(tmp_path, capsys):
    from memr3.cli import main

    with Memory(tmp_path / "m.db", embeddings=None) as memory:
        memory.add({"id": id_, "speaker": "user", "text": text} for id_, text in SAID.items())
    with pytest.raises(SystemExit, match="0"):
        main(["search", "pottery", "--db", str(tmp_path / "m.db"), "--threshold", "0.5", "--json"])
    assert [hit["id"] for hit in json.loads(capsys.readouterr().out)] == ["pots"]


def test_the_weights_are_small():
    assert WEIGHTS_FILE.stat().st_size < 1_000_000


def test_a_rival_is_from_another_day_and_has_a_time():
    chance = np.array([0.04, 0.09, 0.16, 0.25, 0.46])
    instant = DAY * np.array([5, 0, 1, 2.5, np.nan])
    found = chance_features(chance, instant, np.arange(5))
    assert found["later_rival"] == pytest.approx([0, 0.5, 0.5, 0.2, 0])
    assert found["earlier_rival"] == pytest.approx([0.5, 0, 0, 0.4, 0])
