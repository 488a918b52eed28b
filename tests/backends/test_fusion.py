import asyncio
import json

import pytest

from memr3 import Memory, MemR3, MemR3Error, per_user
from memr3.samples import CONVERSATION
from tests.backends import stores
from tests.backends.stores import search, texts


def listing(*lines):
    def notes(query, k, exclude):
        notes.excluded = exclude
        hits = [{"id": str(n), "text": line} for n, line in enumerate(lines)]
        return [hit for hit in hits if hit["id"] not in exclude][:k]

    return notes


def test_colliding_ids_stay_apart_and_each_source_masks_its_own():
    mail, chat = listing("a", "b"), listing("c", "d")
    hits = search({"mail": mail, "chat": chat}, exclude=["mail:0", "chat:1"])
    assert [(h.id, h.text, h.metadata["backend"]) for h in hits] == [
        ("mail:1", "b", "mail"),
        ("chat:0", "c", "chat"),
    ]
    assert (mail.excluded, chat.excluded) == ({"0"}, {"1"})


def test_what_two_sources_agree_on_ranks_first_and_comes_once():
    assert texts(search([listing("a", "both"), listing("c", "both")])) == ["both", "a", "c"]


def test_a_list_names_its_sources():
    memory = stores.memory([{"id": "1", "text": "A market."}], embeddings=None)
    hits = search([memory, listing("a"), listing("b")])
    assert [hit.id for hit in hits] == ["Memory:1", "notes-2:0", "notes-3:0"]


def test_every_source_must_honour_the_user():
    memory = stores.memory([{"id": "1", "text": "A market.", "user": "ana"}], embeddings=None)
    shared = listing("For all.")
    with pytest.raises(MemR3Error, match="notes cannot filter by user"):
        search([memory, shared], user="ana")
    hits = search([memory, per_user(lambda user: shared)], user="ana")
    assert texts(hits) == ["A market.", "For all."]


def test_a_failing_source_is_named():
    with pytest.raises(MemR3Error, match=r"\(archive\) failed: ZeroDivisionError"):
        search({"mail": listing("a"), "archive": lambda query, k: 1 / 0})


def test_aask_searches_the_sources_at_once():
    barrier = asyncio.Barrier(2)

    async def meet(query, k):
        await barrier.wait()
        return ["Ana lives in Porto."]

    controller = MemR3([meet, meet], max_rounds=1, timeout=30)
    assert texts(asyncio.run(controller.aask("Who lives in Porto?")).snippets) == [
        "Ana lives in Porto."
    ]


@pytest.fixture(scope="module")
def chat():
    return [json.loads(line) for line in CONVERSATION.read_text("utf-8").splitlines()]


def tokens_spent(backend, **options):
    questions = ["What did Ben run?", "How long did Ben train for the marathon?"]
    answers = (MemR3(backend).ask(question, **options) for question in questions)
    return sum(answer.usage.context_tokens for answer in answers)


def test_an_empty_source_or_a_wrapper_costs_no_tokens(chat):
    memory = stores.memory(chat, embeddings=None)
    text = "Ana and Ben had a quiet day, number {}, with tea and a book.".format
    days = range(300)  # more than a round takes, so that the reasoner must choose to stop
    memory.add(
        [{"speaker": ("Ana", "Ben")[n % 2], "text": text(n), "session": str(n // 9)} for n in days]
    )
    most = 1.15 * tokens_spent(memory)
    assert 0 < tokens_spent([memory, Memory(embeddings=None)]) <= most
    assert 0 < tokens_spent([listing(), [memory]]) <= most
    assert 0 < tokens_spent(per_user(lambda user: memory), user="ana") <= most


def test_a_match_survives_a_source_that_has_none(chat):
    memory = stores.memory(chat, embeddings=None)
    best = search(memory, "sister")[0]
    copy = best.model_copy(update={"match": None})
    first, second, *_ = search([lambda query, k: [copy, "A sister ship."], memory], "sister")
    assert (first.text, first.match.chance) == (best.text, best.match.chance)
    assert (second.text, second.match) == ("A sister ship.", None)


def test_the_chances_of_two_stores_sum_to_one_at_most(chat):
    halves = [stores.memory(chat[start::2], embeddings=None) for start in (0, 1)]
    assert 0.5 < sum(hit.match.chance for hit in search(halves, "Porto", k=100)) <= 1.001
