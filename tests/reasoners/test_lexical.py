import pytest

from memr3 import Memory, MemR3
from memr3.samples import CONVERSATION
from memr3.text.words import key_terms


@pytest.fixture(scope="module", params=[None, "auto"], ids=["words", "hybrid"])
def sample(request):
    with Memory(embeddings=request.param) as memory:
        memory.import_file(CONVERSATION)
        yield memory


def by_overlap(texts):
    def search(query, k):
        overlap = {text: len(set(key_terms(query)) & set(key_terms(text))) for text in texts}
        return sorted(filter(overlap.get, texts), key=overlap.get, reverse=True)[:k]

    return search


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Where does Ana live?", "Porto"),
        ("Where does Ana's sister work?", "Harbour Aquarium"),
        ("When did Ben run the half marathon?", "yesterday (19 May 2024)"),
        ("What is Ana allergic to?", "walnuts"),
        ("What is the door code?", "KL-204"),
        ("What is the name of Ana's cat?", "Fig"),
    ],
)
def test_it_quotes_the_answer(sample, question, expected, k):
    answer = MemR3(sample, k=k).ask(question)
    assert expected in answer.text
    assert (answer.stop_reason, answer.gaps, answer.extractive) == ("complete", [], True)
    assert answer.usage.calls == 0


@pytest.mark.parametrize(
    "question", ["What is Ana's passport number?", "Which planet has rings?", "Who is Zoltan?"]
)
def test_it_says_when_memory_does_not_hold_it(sample, question):
    answer = MemR3(sample).ask(question)
    assert answer.evidence == [] and "memory does not hold" in answer.text
    assert [gap.text for gap in answer.gaps] == [question]
    assert answer.stop_reason != "complete"


def test_a_question_about_the_wrong_person_is_not_complete(sample):
    answer = MemR3(sample).ask("When did Ana run the half marathon?")
    assert answer.stop_reason != "complete"
    assert "Ana" in [gap.text for gap in answer.gaps]


def test_a_gap_opens_and_is_closed_by_following_a_name():
    notes = ["Ana's sister is Rita.", "Ben works at a bakery.", "Rita works at an aquarium."]
    answer = MemR3(by_overlap(notes), k=1).ask("Where does Ana's sister work?")
    first, second, _ = answer.steps
    assert [(gap.text, gap.parent) for gap in first.gaps][1:] == [("work", "g1")]
    assert "Rita" in second.query and "sister" not in second.query
    assert [item.quote for item in answer.evidence] == [notes[0], notes[2]]
    assert {gap.id: gap.closed_by for gap in second.gaps} == {"g1": ["e1", "e2"], "g2": ["e2"]}


def test_words_scattered_over_unrelated_notes_settle_nothing():
    notes = ["Ana's sister is Rita.", "Ben works at a bakery."]
    answer = MemR3(by_overlap(notes)).ask("Where does Ana's sister work?")
    assert answer.stop_reason == "exhausted" and "bakery" not in answer.text


def test_a_comparison_needs_both_names():
    notes = ["Oru Bay\nOru Bay is a port.", "Lisk Point\nLisk Point is a port too."]
    answer = MemR3(by_overlap(notes), k=1).ask("Are Oru Bay and Lisk Point ports?")
    assert (len(answer.evidence), answer.stop_reason) == (2, "complete")


def test_a_list_stays_open_until_a_search_adds_nothing():
    said = [f"I visited {city}." for city in ("Oslo", "Lima", "Pune")] + ["I like cities."]
    answer = MemR3(lambda query, k: said[:k], k=1).ask("What cities have I visited?")
    assert all(city in answer.text for city in ("Oslo", "Lima", "Pune"))


def test_a_later_search_leaves_the_speakers_name_out():
    queries = []

    def search(query, k):
        queries.append(query)
        return [{"id": str(n), "speaker": "Ana", "text": "Hi there."} for n in range(k)]

    MemR3(search, max_rounds=2).ask("Which bakery does Ana like?")
    assert queries[1] == "bakery like"


def test_chinese():
    with Memory(embeddings=None) as memory:
        memory.add(["我喜欢的饮料是冰红茶", "我的猫住在北京"])
        assert MemR3(memory).ask("我最喜欢的饮料是什么？").text.count("冰红茶") == 1
        assert MemR3(memory).ask("我的护照号码是多少？").text == "记忆中没有这个问题的答案。"


def test_a_budget_is_spread_over_rounds_for_documents():
    with Memory(embeddings=None) as memory:
        memory.add(
            [f"Harbour {n}\nThe harbour has a crane. {'It is old. ' * 9}" for n in range(40)]
        )
        answer = MemR3(memory, token_budget=600).ask("Who designed the harbour crane?")
    assert sum(step.action == "retrieve" for step in answer.steps) >= 4
    assert answer.usage.context_tokens <= 600
