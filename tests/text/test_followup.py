import pytest

from memr3 import Memory, MemR3
from memr3.testing import ScriptedModel, answer
from memr3.text.followup import standalone

RITA = ["Where does Rita live?", "In Lyon."]
SISTER = ["Who is Ana's sister?", 'Ana, 2 March 2024: "My sister Rita moved to Lyon." [e1]']


def turns(texts):
    return [(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("history", "question", "expected"),
    [
        (RITA, "and where does she work?", "and where does Rita work?"),
        (RITA, "What is her job?", "What is Rita's job?"),
        (RITA, "Who visited her?", "Who visited Rita?"),
        (RITA, "Does she know Ben?", "Does Rita know Ben?"),
        (RITA, "When did she move there?", "When did Rita move in Lyon?"),
        (RITA, "What about Ben?", "Where does Ben live?"),
        (RITA, "And Ben?", "Where does Ben live?"),
        (RITA, "And in 2020?", "Where does Rita live in 2020?"),
        (RITA, "What about her job?", "What about Rita's job?"),
        (RITA, "Why?", "Why? (Rita live)"),
        (["Where does Rita live?", "Lyon."], "Where does she work?", "Where does Rita work?"),
        (["Where is my sister?", "Rita is in Lyon."], "Is she well?", "Is Rita well?"),
        (SISTER, "Where does she work?", "Where does Rita work?"),
        (["Who is my dentist?", "Rita is."], "Is she good?", "Is Rita good?"),
        (["Rita moved last year."], "Where does she work?", "Where does Rita work?"),
        (["my sister called today"], "where does she work?", "where does my sister work?"),
        ([*RITA, "Where does she work?", "At Oru."], "Is she happy?", "Is Rita happy?"),
        ([*RITA, "Where does Ben work?", "At Oru."], "Is he happy?", "Is Ben happy?"),
        (["Did Ana meet Ben?", "Yes."], "Where did they go?", "Where did Ana and Ben go?"),
        (["I bought a bike."], "How much was it?", "How much was it? (bought bike)"),
        (["小红住在哪里？", "北京。"], "她在哪里工作？", "小红在哪里工作？"),
        (["小红住在哪里？", "北京。"], "那小明呢？", "小明住在哪里？"),
    ],
)
def test_a_follow_up_stands_alone(history, question, expected):
    assert standalone(question, turns(history)) == expected


@pytest.mark.parametrize(
    "question",
    [
        "Where did Ana meet her husband?",
        "Did my brother sell his car?",
        "Is there a spare key?",
        "What time is it?",
        "And where does Ben work?",
        "我最喜欢的饮料是什么？",
    ],
)
def test_a_whole_question_is_left_alone(question):
    assert standalone(question, turns(RITA)) == question


@pytest.mark.parametrize("with_model", [False, True])
def test_the_loop_answers_about_the_right_person(with_model):
    memory = Memory(embeddings=None)
    texts = ["Ben works at Oru.", "Ana works at Bix.", "These days Rita works at Zenko in Lyon."]
    memory.add(texts)
    model = ScriptedModel(answer("Zenko")) if with_model else None
    found = MemR3(memory, model, k=1).ask("and where does she work?", history=turns(SISTER))
    assert found.steps[0].query == "and where does Rita work?"
    assert [item.quote for item in found.evidence] == texts[2:]
    assert found.usage.calls == with_model
