"""Another backend's hits, fetched wide and ranked by memr3."""

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.retrievers import BaseRetriever

from memr3 import MemR3, MemR3Warning, per_user
from memr3.backends import pool
from memr3.testing import ScriptedModel, answer, retrieve

QUESTION = "What instrument does Ana play?"
CHATTER = [
    {"id": f"c{n}x", "speaker": "Ben", "text": f"Ana, the bus {n} was late again this morning."}
    for n in range(140)
]
CELLO = {"id": "cello", "speaker": "Ana", "text": "The instrument that I play is the cello."}


class Service:
    """Gives its records in one order, whatever the query."""

    def __init__(self, records, most=1000):
        self.records, self.most, self.sizes = records, most, []

    def __call__(self, query, k):
        self.sizes.append(k)
        if k > self.most:
            raise ValueError(f"k is over {self.most}")
        return self.records[:k]


class Counting(DeterministicFakeEmbedding):
    embedded: list

    def embed_documents(self, texts):
        self.embedded += texts
        return super().embed_documents(texts)


def ids(found):
    return [snippet.id for snippet in found.snippets]


@pytest.mark.parametrize("embeddings", [None, "auto"])
def test_a_hit_far_down_is_read_first_after_one_call(embeddings):
    service = Service([*CHATTER, CELLO])
    found = MemR3(service, k=5, max_rounds=1, embeddings=embeddings).ask(QUESTION)
    assert ids(found)[0] == "cello" and "cello" in found.text.splitlines()[0]
    assert "c0x" in ids(found)  # the backend's own best hit
    assert service.sizes == [150]


def test_a_model_reads_the_ranked_hits_too():
    model = ScriptedModel([answer("A cello")])
    MemR3(Service([*CHATTER, CELLO]), model, k=2, embeddings=None).ask(QUESTION)
    assert "the cello" in model.calls[0][-1].text


@pytest.mark.parametrize("build", [MemR3.paper, lambda *a, **o: MemR3(*a, k=5, pool=0, **o)])
def test_with_no_pool_the_backends_order_is_kept(build):
    service = Service([*CHATTER, CELLO])
    assert ids(build(service, max_rounds=1).ask(QUESTION)) == [f"c{n}x" for n in range(5)]
    assert service.sizes == [5]


def test_the_reply_to_a_matching_turn_is_found_by_its_place():
    said = [f"The bus {n} was late." for n in range(60)]
    said[40:42] = "Which instrument do you play?", "Cello, since I was six."
    turns = [
        {"id": f"t{n}", "speaker": ("Ben", "Ana")[n % 2], "session": "s", "text": text}
        for n, text in enumerate(said)
    ]
    shuffled = sorted(turns, key=lambda turn: turn["id"][::-1])
    assert "t41" in ids(MemR3(Service(shuffled), k=2, max_rounds=1, embeddings=None).ask(QUESTION))


def test_a_service_that_refuses_a_large_k_still_answers():
    loop = MemR3(service := Service([CELLO, *CHATTER], most=100), max_rounds=1, embeddings=None)
    with pytest.warns(MemR3Warning, match="lower pool="):
        assert "cello" in loop.ask(QUESTION).text
    assert "cello" in loop.ask(QUESTION).text
    assert service.sizes == [150, 5, 75]


@pytest.mark.parametrize("size", [40, 150])
@pytest.mark.filterwarnings("ignore::memr3.MemR3Warning")
def test_later_rounds_keep_within_a_services_limit(size):
    model = ScriptedModel([retrieve("bus")])
    loop = MemR3(Service(CHATTER, most=40), model, pool=size, embeddings=None)
    for _ in range(2):
        found = loop.ask(QUESTION)
        assert len(set(ids(found))) == len(ids(found)) >= 25


def test_a_passing_failure_in_a_later_round_does_not_shrink_the_pool():
    service = Service(CHATTER, most=150)
    loop = MemR3(service, ScriptedModel([retrieve("bus")]), k=5, max_rounds=2, embeddings=None)
    with pytest.warns(MemR3Warning):
        assert len(loop.ask(QUESTION).snippets) == 10
    loop.ask(QUESTION)
    assert service.sizes == [150, 155, 150, 150, 150]


class Paying(BaseRetriever):
    """Like a retriever that fetches a web page for each hit."""

    top_k_results: int = 3
    sizes: list

    def _get_relevant_documents(self, query):
        self.sizes.append(self.top_k_results)
        dated = {"date": "2024-03-02"}
        return [Document(r["text"], metadata=dated) for r in CHATTER[: self.top_k_results]]


@pytest.mark.parametrize(
    "wrap",
    [lambda one: one, lambda one: [one, Service([CELLO])], lambda one: per_user(lambda _: one)],
)
def test_a_retriever_that_pays_for_each_hit_is_asked_for_few_wherever_it_stands(wrap):
    searches = [{"query": "bus", "outline": True}]
    outline = {"evidence": [], "gaps": [], "action": "retrieve", "searches": searches}
    paying, model = Paying(sizes=[]), ScriptedModel([outline, answer("Late")])
    MemR3(wrap(paying), model, embeddings=None).ask(QUESTION, user="default")
    assert len(paying.sizes) > 1 and max(paying.sizes) <= 15


def test_a_backend_that_ignores_k_is_ranked_within_the_budget():
    loop = MemR3(lambda query, k: [*CHATTER, CELLO], token_budget=200, embeddings=None)
    found = loop.ask(QUESTION)
    assert ids(found)[0] == "cello" and found.usage.context_tokens <= 200
    assert len(set(ids(found))) == len(ids(found))


def test_texts_are_embedded_once_for_each_user_within_the_caches_size(monkeypatch):
    model = Counting(size=8, embedded=[])
    loop = MemR3(lambda query, k, user: [CELLO, *CHATTER[:9]], max_rounds=1, embeddings=model)
    for user, total in ("ana", 10), ("ana", 10), ("bo", 20):
        loop.ask(QUESTION, user=user)
        assert len(model.embedded) == total
    monkeypatch.setattr(pool, "_CACHED_CHARACTERS", 2500)
    for user, total in ("bo", 20), ("ana", 28):
        loop.ask(QUESTION, user=user)
        assert len(model.embedded) == total


def test_an_unsure_run_spends_its_budget_as_one_search_would():
    loop = MemR3(Service(CHATTER), token_budget=2000, embeddings=None)
    assert loop.ask(QUESTION).usage.context_tokens > 1950


def test_an_unsure_run_reads_on_to_hits_that_share_no_word_with_the_question():
    dated = [
        hit | {"text": f"Bus {n} was late.", "speaker": "Bo", "session": f"s{n}"}
        for n, hit in enumerate(CHATTER)
    ]
    near_miss = CELLO | {"text": "An instrument was in the shop window."}
    loop = MemR3(Service([near_miss, *dated]), token_budget=2000, embeddings=None)
    assert loop.ask("Which instrument is broken?").usage.context_tokens > 1950
