import json
import re
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memr3 import MemR3
from memr3.prompts.tokens import estimate_tokens
from memr3.ranking.passages import LONGEST_WHOLE_TOKENS, split
from tests.support.stores import LONG

PIECES = [
    "A short one. ",
    "word " * 90,
    "x" * 900,
    "我的猫住在北京。" * 9,
    "\n\n",
    "1, " * 70,
    "🙂" * 40,
    '{"a": [',
    '"b": 1, ' * 40,
    "]}",
    "\n```\n",
    "if x:\n    y();\n" * 30,
]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=30).map("".join))
def test_passages_cover_the_text_and_none_is_long(text):
    parts = [text[start:stop] for start, stop in split(text)]
    assert "".join(parts) == text
    assert max(map(estimate_tokens, parts)) <= 1.25 * LONGEST_WHOLE_TOKENS


def test_a_long_message_is_found_by_the_passage_and_links_to_its_parent(memory):
    text = f"{LONG} The spare key is under the fern. {LONG}"
    memory.add({"id": "long", "text": text, "speaker": "assistant"})
    hit = memory.search("Where is the spare key?")[0]
    assert "under the fern" in hit.text and hit.text in text and hit.text.strip().endswith(".")
    assert hit.id.startswith("long#") and hit.metadata["message_id"] == "long"
    assert [message.text for message in memory.messages()] == [text]


def test_one_long_reply_cannot_eat_the_budget(memory):
    memory.add([{"text": f"The library. {LONG * 5}", "speaker": "assistant", "session": "a"}])
    memory.add([{"id": "mine", "text": "My library card is blue.", "speaker": "user"}])
    answer = MemR3(memory, token_budget=400).ask("What colour is my library card?")
    assert answer.evidence[0].snippet_id == "mine"
    assert answer.usage.context_tokens <= 400


ROWS = [{"id": n, "name": f"Dr. No. {n}, of {{it}}", "tags": ["a", "b"]} for n in range(60)]
FUNCTIONS = [
    f"@cached\ndef f{n}(x):\n    y = x + {n}\n\n    if y:\n        return y. real\n    return 0\n"
    for n in range(30)
]


@pytest.mark.parametrize(
    "write", [json.dumps, repr, partial(json.dumps, indent=2), lambda rows: json.dumps(rows)[:-9]]
)
@pytest.mark.parametrize("frame", ["The tool f succeeded (it worked):\n%s", "```json\n%s\n```"])
def test_json_is_cut_between_its_records(write, frame):
    text = frame % write({"rows": ROWS})
    first, *rest = (text[start:stop] for start, stop in split(text))
    assert "rows" in first and len(rest) > 3
    assert all(re.match(r"""\{\s*["']id["']: \d+,""", part) for part in rest)


@pytest.mark.parametrize("frame", ["%s", "Here it is.\n```python\n%s```\n"])
def test_code_is_cut_between_its_functions(frame):
    text = frame % "\n\n".join(FUNCTIONS)
    parts = [text[start:stop] for start, stop in split(text)]
    assert len(parts) > 3
    assert all(any(function in part for part in parts) for function in FUNCTIONS)
