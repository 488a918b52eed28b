from datetime import datetime, timedelta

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
        ("When did Ben run the half marathon?", "(yesterday = 19 May 2024)"),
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
def test_it_says_when_it_found_nothing(sample, question):
    answer = MemR3(sample).ask(question)
    assert answer.evidence == [] and answer.text.startswith("Not found:")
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
    with Memory() as memory:
        memory.add(notes)
        assert MemR3(memory).ask("Where does Ana's sister work?").stop_reason != "complete"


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

    MemR3(search, pool=0, max_rounds=2).ask("Which bakery does Ana like?")
    assert queries[1] == "bakery like"


def test_chinese():
    with Memory(embeddings=None) as memory:
        memory.add(["我喜欢的饮料是冰红茶", "我的猫住在北京"])
        assert MemR3(memory).ask("我最喜欢的饮料是什么？").text.count("冰红茶") == 1
        assert MemR3(memory).ask("我的护照号码是多少？").text == "没有找到这个问题的答案。"


def test_a_budget_is_spread_over_rounds_for_documents():
    with Memory(embeddings=None) as memory:
        memory.add(
            [f"Harbour {n}\nThe harbour has a crane. {'It is old. ' * 9}" for n in range(40)]
        )
        answer = MemR3(memory, token_budget=600).ask("Who designed the harbour crane?")
    assert sum(step.action == "retrieve" for step in answer.steps) >= 4
    assert answer.usage.context_tokens <= 600


def ask(question, *said, **options):
    """Each message is "speaker@time: text", in a session of its own."""
    with Memory(embeddings=None) as memory:
        for n, line in enumerate(said):
            head, _, text = line.partition(": ")
            speaker, _, time = head.partition("@")
            memory.add(
                {"speaker": speaker, "text": text, "time": time or "2024-03-02"}, session=str(n)
            )
        return MemR3(memory, **options).ask(question, now="2024-03-03")


@pytest.mark.parametrize(
    ("question", "said", "first"),
    [
        (
            "Where does Ana live?",
            ["Ana@2022-01-01: I live in Lisbon.", "Ana: I moved to Porto."],
            "Porto",
        ),
        (
            "What is my current favorite color?",
            [f"user: My favorite color is {c}." for c in ("blue", "red", "green")],
            "green",
        ),
        (
            "Where does Ana live?",
            ["Ana: My brother lives in Madrid.", "Ana@2020-01-01: I moved to Porto."],
            "Porto",
        ),
        ("WHERE DOES ANA LIVE?", ["Ana: I moved to Porto."], "Porto"),
        ("Where do I live?", [": I moved to Porto."], "Porto"),
        ("Which city does Ana live in right now?", ["Ana: I live in Porto."], "Porto"),
        (
            "Hi, hope all is well. What is the vault code? Answer in one line.",
            [": The vault code is 4471."],
            "4471",
        ),
        (
            "What happened on 10 May 2023?",
            ["Ana@2023-05-10: I fell.", "Ana@2023-05-11: I rose."],
            "fell",
        ),
        ("What did we talk about yesterday?", ["Ana: I fell.", "Ana@2023-05-11: I rose."], "fell"),
        ("Where did Ana go in 2023?", ["Ana: I went to Rome last year."], "Rome"),
        (
            "What did Ana eat on 4 May 2024?",
            [
                "Ana@2024-05-04T07:00+08:00: I ate noodles.",
                "Ana@2024-05-05T07:00+08:00: I ate rice.",
            ],
            "noodles",
        ),
        ("what did jose buy?", ["Will: I bought a kite.", "José: I bought a piano."], "piano"),
        ("What did Will buy?", ["José: I bought a piano.", "Will: I bought a kite."], "kite"),
        (
            "Where does Ana Silva live?",
            ["Ana Silva: I live in Faro.", "Ana Reis: I live in Braga."],
            "Faro",
        ),
    ],
)
def test_the_right_quote_comes_first(question, said, first):
    answer = ask(question, *said)
    assert first in answer.evidence[0].quote
    # By words alone, the reader is in doubt beside a near miss, or with a word left over.
    assert answer.stop_reason == "complete" or "Madrid" in said[0] or "city" in question


@pytest.mark.parametrize(
    ("question", "said", "missing"),
    [
        ("Where does Ana work?", ["Ana: Rita now works at the aquarium."], "Ana"),
        ("Where does Ben work?", ["Ben: My brother Tom still works at the bank."], "Ben"),
        (
            "When did Ana adopt a dog from the shelter?",
            ["Ana: I adopted a cat from the shelter."],
            None,
        ),
        ("What is the bank password?", [": The wifi password is fern."], None),
        ("Where did Ana swim in 2024?", ["Ana: I swam in Rome last year."], "2024"),
    ],
)
def test_a_near_miss_is_not_passed_off_as_the_answer(question, said, missing):
    answer = ask(question, *said)
    assert answer.stop_reason != "complete"
    assert answer.text.splitlines()[-1].startswith("Unsure:")
    assert not missing or missing in [gap.text for gap in answer.gaps]


@pytest.mark.parametrize("owner", ["Bo's", "Bo’s"])
def test_a_missing_owner_is_named_without_the_possessive(owner):
    answer = ask(f"What is {owner} wifi password?", "Ana: My wifi password is fern.", "Bo: Hello.")
    assert answer.gaps[-1].text == "Bo"


def test_a_question_states_nothing():
    assert ask("What car did Ana buy?", "Ana: Did you buy a car?").stop_reason != "complete"


@pytest.mark.parametrize("embeddings", [None, "auto"])
@pytest.mark.parametrize(
    ("question", "said"),
    [
        ("what's ana's dog called", "Ana: The seals were looking after their pups."),
        ("when is bo's birthday", "Bo: I was born in Leeds."),
        ("Where does Ana's sister work?", "Ana: My sister Rita drove up."),
    ],
)
def test_a_related_word_alone_settles_nothing(embeddings, question, said):
    with Memory(embeddings=embeddings) as memory:
        for line in said, "Ana: The train was late.", "Bo: I painted the fence.":
            memory.add(dict(zip(("speaker", "text"), line.split(": "), strict=True)))
        assert MemR3(memory).ask(question).stop_reason != "complete"


@pytest.mark.parametrize("embeddings", [None, "auto"])
def test_the_reply_is_quoted_and_not_the_question(embeddings):
    question = "What is the fuel consumption of a VW van"
    with Memory(embeddings=embeddings) as memory:
        memory.add([{"speaker": "user", "text": question}])
        memory.add([{"speaker": "assistant", "text": "About 8.2 L/100km."}])
        assert MemR3(memory).ask(question).evidence[0].quote == "About 8.2 L/100km."


@pytest.mark.parametrize("first", ["My sister Rita drove up.", "Rita is my sister."])
@pytest.mark.parametrize("k", [1, 2])
def test_two_hops_close_in_either_order(first, k):
    said = [f"Ana: {first}", "Ana: Rita works at the aquarium."]
    answer = ask("Where does Ana's sister work?", *said, k=k)
    assert (answer.stop_reason, len(answer.evidence)) == ("complete", 2)


def test_two_names_in_unrelated_notes_settle_nothing():
    notes = ["Carla lives in Rome.", "Ana lives in Lisbon."]
    assert MemR3(by_overlap(notes)).ask("Does Ana live in Rome?").stop_reason != "complete"


def test_every_item_of_a_list_is_quoted():
    played = "guitar piano violin cello drums flute clarinet".split()
    answer = ask("What instruments does Ana play?", *(f"Ana: I play the {x}." for x in played))
    assert all(instrument in answer.text for instrument in played)


def test_a_text_with_no_sentences_is_not_quoted_whole_nor_denied_for_its_length():
    text = "filler words " * 700 + "the vault code is 4471 " + "filler words " * 700
    answer = MemR3(lambda query, k: [text]).ask("What is the vault code?")
    assert "4471" in answer.text and len(answer.text) < 1000
    cut = MemR3(lambda query, k: [text], token_budget=100).ask("What is the vault code?")
    assert "budget ended" in cut.text


def test_the_english_embedder_makes_no_chinese_text_evidence():
    with Memory(embeddings="default") as memory:
        memory.add(["我最喜欢的食物是饺子", "我的猫住在北京"])
        assert MemR3(memory).ask("小明的护照号码是多少？").evidence == []


def test_a_stored_copy_of_the_question_is_not_its_answer():
    answer = ask("Where do I live?", ": I live in Porto.", "user: Where do I live?")
    assert [item.quote for item in answer.evidence] == ["I live in Porto."]


@pytest.mark.parametrize("when", ["at the moment", "these days", "in March 2023"])
def test_a_fact_that_holds_then_covers_the_time(when):
    with Memory(embeddings=None) as memory:
        memory.facts.set("Ana", "lives in", "Porto", time="2020-01-01")
        assert MemR3(memory).ask(f"Where does Ana live {when}?").stop_reason == "complete"


def test_with_no_now_yesterday_is_by_the_clock():
    with Memory(embeddings=None) as memory:
        for days, dish in (40, "rice"), (1, "soup"), (9, "stew"):
            time = datetime.now() - timedelta(days)
            memory.add({"speaker": "Ana", "text": f"I cooked {dish}.", "time": time})
        answer = MemR3(memory).ask("What did Ana cook yesterday?")
    assert ("soup" in answer.evidence[0].quote, answer.stop_reason) == (True, "complete")


def test_last_time_is_no_gap():
    assert ask("Which bakery did Ana try last time?", "Ana: I tried the Oru bakery.").gaps == []


def test_a_chunk_of_turns_is_quoted_and_judged_by_the_turn():
    chunk = "Ana: Look at these bowls!\nBo: I bought a red kayak in Oslo.\nAna: Take care."
    controller = MemR3(lambda query, k: [chunk])
    [item] = controller.ask("Where did Bo buy the kayak?").evidence
    assert (item.speaker, item.quote) == ("Bo", "I bought a red kayak in Oslo.")
    assert controller.ask("Where did Ana buy the kayak?").stop_reason != "complete"


def test_guesses_are_not_quoted_beside_an_answer_in_two_hops(sample):
    answer = MemR3(sample, k=3).ask("Where does Ana's sister work?")
    assert [item.snippet_id for item in answer.evidence] == ["m4", "m15"]


def test_a_title_with_a_colon_is_no_speaker():
    page = "Tides: A Novel\nTides: A Novel is a book that Rita Oru wrote in Oslo."
    [item] = MemR3(lambda query, k: [page]).ask("Who wrote the book Tides?").evidence
    assert item.speaker is None
    assert "Tides: A Novel is a book that Rita Oru wrote" in item.quote
