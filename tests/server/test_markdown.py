"""A message as HTML."""

import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memr3.core.types import Snippet
from memr3.server.markdown import as_html

NESTED = "Save this:\n\n````md\n# Title\n```sh\nls\n```\nmore\n````\n\nThat is **all**."


def shown(text, speaker="assistant", marks=(), part=None, session=None):
    message = Snippet(id="", text=text, speaker=speaker, session=session)
    return re.sub(r' (dir|tabindex|data-info)="\w*"|(?<=>)\n', "", as_html(message, marks, part))


def test_fences_nest_and_an_excerpt_may_start_inside_code():
    end = "more</pre><p>That is <strong>all</strong>.</p>"
    assert shown(NESTED) == f"<p>Save this:</p><pre># Title\n```sh\nls\n```\n{end}"
    assert shown(NESTED, part=(NESTED.index("ls"), len(NESTED))) == f"<pre>ls\n```\n{end}"


def test_a_mark_crosses_markup_and_a_cut_list_keeps_its_numbers():
    text = "Run **it**:\r\n```sh\r\nsh\r\n"
    expected = "<p>Run <strong>i<mark>t</mark></strong><mark>:</mark></p><pre><mark>s</mark>h</pre>"
    assert shown(text, marks=[(7, len(text) - 3)]) == expected
    assert shown("1. a\n2. b\n3. c", part=(5, 9)) == '<ol><li value="2">b</li></ol>'
    assert "<td>1</td>" in shown("| a |\n|---|\n| 1 |")


TYPED = ["2*3*4 in __init__", r"\\host\*.txt &amp;", "# a comment", "if x:\n  y", "[1]: http"]


@pytest.mark.parametrize("text", [*TYPED, ">= 5", "+ 1", "-"])
def test_what_a_person_typed_keeps_its_signs(text):
    assert shown(text, "Ana") == f"<p>{html.escape(text)}</p>"


def test_a_tools_output_and_an_address_are_shown_as_they_are():
    assert shown("__init__.py **/*.js **", "tool") == "<p>__init__.py **/*.js **</p>"
    assert ">https://xn--80a.example/a%20b</a>" in shown("https://xn--80a.example/a%20b")


@pytest.mark.parametrize("text", ["> " * 30 + "lost", "|a|\n|-|\n|1|lost|", "```lost\nfound```"])
def test_no_word_is_dropped(text):
    assert "lost" in as_html(Snippet(id="", text=text))


def test_one_star_is_bold_in_whatsapp():
    assert shown("*Now*", "Ana", session="whatsapp-1") == "<p><strong>Now</strong></p>"


def test_only_safe_links_and_no_pictures():
    assert "<a" not in shown("[a](javascript:alert(1)) [b](/sign-out) <data:text/html,x>")
    links = shown("![cat](https://example.org/c.png) https://example.org/a?b=1&c")
    assert links.count('rel="noopener noreferrer"') == 2 and "<img" not in links


PIECES = ["<b>", "```", "\n", "\r", "*", "_", "![", "[", "](", "http://a.b", ")", '"', "&lt;", "|"]


@settings(max_examples=40, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "-", "> ", "1. ", " ", "x", "\0"])), st.data())
def test_no_text_becomes_markup(pieces, data):
    text = "".join(pieces)
    span = st.lists(st.integers(0, len(text)), min_size=2, max_size=2).map(sorted)
    page = shown(
        text, data.draw(st.sampled_from(["Ana", None])), [data.draw(span)], data.draw(span)
    )
    assert "<b>" not in page and "<img" not in page
    opened = re.findall(r"<(?!hr)(\w+)", page)
    assert sorted(opened) == sorted(re.findall(r"</(\w+)", page))
