"""A 360M model extracts poorly. This checks the protocol and the checks, not the facts."""

import warnings

import pytest

from memr3 import Memory, MemR3Warning
from memr3.text.words import terms
from tests.real_model.server import NAME
from tests.support.layers import said

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(1200)]


def test_whatever_it_extracts_names_its_messages(real_server):
    memory = Memory(embeddings=None)
    memory.add(
        [
            said("a", "2024-03-02", "I moved to Porto, and I work at Oru now."),
            said("b", "2024-03-02", "Good luck! My hobby is chess.", "Ben"),
        ]
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MemR3Warning)  # the model may fail; the connection may not
        report = memory.consolidate(NAME, base_url=real_server, timeout=500)
    print(report, memory.summary(), *map(repr, memory.facts.history()), sep="\n")
    assert report.sittings + report.failed == 1 and report.usage.output_tokens > 0
    assert (memory.summary() is None) == bool(report.failed)
    texts = {message.id: f"{message.speaker} {message.text}" for message in memory.messages()}
    for fact in memory.facts.history():
        assert set(terms(fact.subject)) & set(terms(" ".join(texts[id_] for id_ in fact.sources)))
    memory.forget(ids=["a", "b"])
    assert memory.facts.history() == [] and memory.summary() is None
