"""The clue model's server encodes the memory once. With -s, this prints the server's timings."""

import random
import re
from datetime import date, timedelta
from urllib.parse import urlsplit

import pytest
from langchain_openai import ChatOpenAI

from memr3 import Memory
from tests.real_model.server import FOLDER, SMALLEST, llama_server

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(1800)]


def invented_diary(days):
    pick = random.Random(0).choice
    for number in range(days):
        text = (
            f"I met {pick(['Rita', 'Ben', 'Omar', 'Ines'])} in {pick(['Porto', 'Oslo', 'Graz'])}, "
            f"and we {pick(['repaired', 'painted', 'sold'])} the {pick(['boat', 'piano', 'van'])}."
        )
        yield {"speaker": "Ana", "text": text, "time": str(date(2024, 1, 1) + timedelta(number))}


def test_a_second_question_reuses_the_encoded_memory():
    with Memory(embeddings=None) as memory, llama_server(SMALLEST, context=8192, threads=1) as url:
        memory.add(list(invented_diary(300)))
        # A model this small would go on without end.
        model = ChatOpenAI(model=SMALLEST, base_url=url, api_key="none", temperature=0, stop=["."])
        clues = memory.clues(model, memory_tokens=4000, timeout=1200)
        clues("Who painted the piano with me?")
        first = clues.usage.model_copy()
        clues("Where did we sell the van?")
    log = (FOLDER / f"server-{urlsplit(url).port}.log").read_text()
    print(first, clues.usage, *re.findall(r"prompt eval time.*", log), sep="\n")
    read, cached = clues.usage.input_tokens - first.input_tokens, clues.usage.cached_tokens
    assert read > 4000 and first.cached_tokens == 0
    assert read - cached < 30
