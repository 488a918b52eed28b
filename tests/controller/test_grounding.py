import pytest
from hypothesis import given
from hypothesis import strategies as st

from memr3.controller.grounding import source_words

TEXT = "Well, I moved to Porto last week — and I’m still living out of boxes."


@pytest.mark.parametrize(
    ("quote", "text", "found"),
    [
        (" I moved to Porto ", TEXT, "I moved to Porto"),
        ('"i MOVED to  porto."', TEXT, "I moved to Porto"),
        ("I'm still living", TEXT, "I’m still living"),
        ("Ana moved to Porto last week", TEXT, "moved to Porto last week"),
        ("I moved ... last week", TEXT, "I moved to Porto last week"),
        ("last week (24 Feb)  and I'm still", TEXT, "last week — and I’m still"),
        ("我的猫住北京", "你好，我的猫住在北京。", "我的猫住在北京"),
        ("👍", "👍", "👍"),
        ("She bought a house in Porto", TEXT, None),
        ("—", TEXT, None),
        ("", TEXT, None),
        ("red door", "red " + "word " * 30 + "door", None),
    ],
)
def test_a_quote_becomes_the_words_of_its_source(quote, text, found):
    assert source_words(quote, text) == found


@given(st.text("ab ßİ猫.\n", max_size=12), st.text("ab ßİ猫.\nA", max_size=30))
def test_what_is_found_is_in_the_source(quote, text):
    found = source_words(quote, text)
    assert found is None or (found and found in text)
