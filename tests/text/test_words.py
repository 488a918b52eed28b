import pytest
from hypothesis import given
from hypothesis import strategies as st

from memr3.text.names import names
from memr3.text.questions import asks_for_list, asks_when, whose_words
from memr3.text.sentences import sentence_spans, sentences
from memr3.text.words import key_terms, key_words, terms


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Ana's", "ANA"),
        ("Ana’s", "ana"),
        ("bought", "buying"),
        ("children", "child"),
        ("Café", "cafe"),
        ("ＫＬ－２０４", "kl 204"),
        ("Straße", "STRASSE"),
    ],
)
def test_spellings_of_one_word_share_a_term(one, other):
    assert terms(one) == terms(other) != []


def test_unspaced_scripts_give_characters_and_pairs():
    assert terms("住在北京ok") == ["住", "住在", "在", "在北", "北", "北京", "京", "ok"]
    assert key_terms("我的猫是什么？") == ["猫"]
    assert terms("नमस्ते दुनिया") == ["नमस्ते", "दुनिया"]


def test_key_words_keep_their_places():
    text = "Where's Ana's 猫?"
    assert [text[start:stop] for _, start, stop in key_words(text)] == ["Ana's", "猫"]


@given(st.text(st.characters(max_codepoint=127)))
def test_the_quick_path_for_ascii_agrees_with_the_general_one(text):
    text = text.replace("'", " ")
    assert terms(text) == terms(f"{text} é")[:-1]


@given(st.text())
def test_sentences_cover_the_text(text):
    assert "".join(text[start:stop] for start, stop in sentence_spans(text)) == text


def test_titles_and_initials_do_not_end_a_sentence():
    assert sentences("Dr. Reis met J. Doe. Why? 好。再见") == [
        "Dr. Reis met J. Doe.",
        "Why?",
        "好。",
        "再见",
    ]


def test_names():
    text = "Thanks, Ben! Yesterday I saw Rita at the Bank of Porto on Monday."
    assert names(text) == ["Ben", "Rita", "Bank of Porto"]
    assert names(text, addressed=False) == ["Rita", "Bank of Porto"]


def test_kinds_of_question():
    assert asks_when("When did Ana move?") and asks_when("她什么时候搬家？")
    assert not asks_when("What did Ana cook when Ben came?")
    assert asks_for_list("What books has Ana read?") and asks_for_list("How many cats?")
    assert not asks_for_list("What is Ana's address?")
    assert whose_words("Can you tell me my code?") == "user"
    assert whose_words("Which wine did you suggest for my party?") == "assistant"
