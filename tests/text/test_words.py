import pytest
from hypothesis import given
from hypothesis import strategies as st

from memr3.prompts import tokens
from memr3.text.languages import mostly_english
from memr3.text.names import names
from memr3.text.questions import asks_for_list, asks_when, whose_words
from memr3.text.sentences import sentence_spans, sentences
from memr3.text.subwords import Vocabulary
from memr3.text.words import key_terms, key_words, ordered_terms, terms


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
        ("Ispanak", "ıspanak"),
        ("İzmir", "izmir"),
        ("Łódź", "lodz"),
        ("l'assurance", "assurance"),
        ("страховку", "Страховка"),
        ("ёлка", "елки"),
        ("ασφάλειες", "ασφαλεια"),
        ("किताबें", "किताब"),
        ("الشقة", "شقه"),
        ("بالسيارة", "سيارات"),
        ("الفندق", "فندق"),
        ("أَحمد", "احمـد"),
        ("C++17", "c++ 17"),
    ],
)
def test_spellings_of_one_word_share_a_term(one, other):
    assert terms(one) == terms(other) != []


def test_unspaced_scripts_give_characters_and_pairs():
    assert terms("住在北京ok") == ["住", "住在", "在", "在北", "北", "北京", "京", "ok"]
    assert key_terms("我的猫是什么？") == ["猫"]
    assert len(terms("नमस्ते दुनिया")) == 2


def test_symbols_tell_names_apart():
    found = ["C", "C++", "C#", "F#", "A+", ".NET", "net"]
    text = "Use " + ", ".join(found) + "."
    assert len(set(terms(text))) == 1 + len(found)
    assert [text[start:stop] for _, start, stop in key_words(text)][1:] == found
    assert terms("我用C++写")[3] == terms("c++")[0]
    assert terms("x+y, bug #3 at example.net") == terms("x y bug 3 at example net")


def test_a_name_in_code_gives_its_parts_after_the_words():
    text = "I patched computeInvoiceTotal and parseHTTPReply today"
    assert ordered_terms(text) == terms(text.lower())
    assert terms(text) == ordered_terms(text) + terms("compute invoice total parse http reply")
    assert key_terms("JavaScript") == terms("javascript")


@pytest.mark.parametrize(
    ("asked", "stored", "matches"),
    [
        ("Versicherung", "Haftpflichtversicherung", True),
        ("Haftpflichtversicherung", "Versicherung", True),
        ("Arzt", "Zahnarzt", True),
        ("Haus", "Häuser", True),
        ("חיפה", "בחיפה", True),
        ("לחיפה", "ובחיפה", True),
        ("ספר", "הספרים", True),
        ("سيارة", "بسيارته", True),
        ("ıspanak", "ıspanağı", True),
        ("Warszawa", "Warszawie", True),
        ("Helsinki", "Helsingissä", True),
        ("talo", "talossa", True),
        ("comprar", "compré", True),
        ("подарок", "подарки", True),
        ("9f3ac21", "9f3ac21e7b", True),
        ("9f3ac21e7b", "9f3ac21", True),
        ("9f3ac21", "9f3ac22e7b", False),
        ("4821937", "4821937ab0", True),
        ("4821937", "48219370", False),
        ("2024", "20245", False),
        ("Zeitung", "Leitung", False),
        ("kalt", "Kalb", False),
        ("Eis", "Reis", False),
        ("стол", "стоп", False),
    ],
)
def test_other_forms_of_a_word(asked, stored, matches):
    vocabulary = Vocabulary(["aa"])
    vocabulary.add(terms(f"{stored} zz"))
    assert list(vocabulary.forms_of(*terms(asked))) == terms(stored) * matches


def test_english_is_told_from_other_languages():
    assert mostly_english(terms("Moved to Porto in 2024. The flat is small."))
    assert not mostly_english(terms("Ich bin im März nach Porto gezogen, in eine kleine Wohnung."))
    assert not mostly_english(terms("Я переехала в Порту."))


def test_key_words_keep_their_places():
    text = "Where's Ana's 猫?"
    assert [text[start:stop] for _, start, stop in key_words(text)] == ["Ana's", "猫"]


@given(st.text(st.characters(max_codepoint=127)))
def test_the_quick_path_for_ascii_agrees_with_the_general_one(text):
    text = text.replace("'", " ")
    assert ordered_terms(text) == ordered_terms(f"{text} é")[:-1]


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


@given(st.text(st.sampled_from("aaab AB 01٣.!'\n\t\0éЖ") | st.characters(), max_size=90))
def test_tokens_by_the_shapes_of_words_are_those_of_the_whole_text(text):
    text = f"{text} {'plain ' * 6 * len(text)}" if not text.isascii() else text
    extra = 0.25 * len(tokens._WIDE.findall(text)) + 2 * len(tokens._EMOJI.findall(text))
    assert tokens.estimate_tokens(text) == round((len(tokens._PIECE.findall(text)) + extra) * 1.02)
