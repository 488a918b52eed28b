"""The guarantees that need a staged scene: a real store, a hidden answer, a hang or a key."""

import random
import socket
import threading
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memr3 import Memory, MemR3, MemR3Error, MemR3Warning, per_user
from memr3.testing import ScriptedModel, answer, retrieve
from memr3.testing.shown import read_prompt
from tests.controller.wild import BACKENDS, REASONERS, WildBackend, junk_reply, wild_reply, words
from tests.support.loop import ask

SEEDS = st.integers(0, 2**32).map(random.Random)
MODES = st.sampled_from(["sync", "async"])
NEEDLE = "The door code is KL-204."


def model_for(reasoner, rng):
    reply = {"wild": wild_reply, "junk": junk_reply}.get(reasoner)
    return reply and ScriptedModel(lambda m: reply(rng, read_prompt(m[0].text, m[-1].text)))


def answer_or_partial(mode, controller, question, **options):
    try:
        return ask(mode, controller, question, **options)
    except MemR3Error as error:
        assert "no usable reply" in str(error)
        return error.partial


def recognising(rng):
    """A model that knows the needle when it sees it, and otherwise searches at random."""

    def reply(messages):
        shown = read_prompt(messages[0].text, messages[-1].text)
        found = shown.wording or NEEDLE in shown.snippets.values()
        return answer("KL-204", quote=NEEDLE) if found else retrieve(words(rng), quote="")

    return ScriptedModel(reply)


@given(SEEDS, st.booleans(), st.booleans(), st.integers(1, 4), st.integers(0, 15), MODES)
def test_complete(rng, excludes, with_model, k, place, mode):
    hits = [{"id": str(n), "text": f"Filler {n}."} for n in range(20)]
    hits.insert(place, {"id": "needle", "text": NEEDLE})

    def masking(query, k, exclude):
        return [hit for hit in hits if hit["id"] not in exclude][:k]

    backend = masking if excludes else lambda query, k: hits[:k]
    model = recognising(rng) if with_model else None
    controller = MemR3(backend, model, k=k, max_rounds=place // k + 1)
    found = ask(mode, controller, "What is the door code?")
    assert "KL-204" in found.text
    assert found.stop_reason == "complete"


@given(SEEDS, st.integers(2, 6), st.integers(1, 6))
@settings(max_examples=10)
def test_complete_or_one_warning(rng, size, k):
    controller = MemR3(
        lambda query, k: [f"Filler {n}." for n in range(size)], recognising(rng), k=k, max_rounds=9
    )
    with warnings.catch_warnings(record=True, action="always", category=MemR3Warning) as caught:
        assert [controller.ask("Code?").stop_reason for _ in range(2)] == ["exhausted"] * 2
    assert [warning.category for warning in caught] == [MemR3Warning]


@given(SEEDS, st.sampled_from(REASONERS), MODES)
def test_scoped_before_top_k_and_text_stays_text_in_the_store(rng, reasoner, mode):
    user, other = rng.sample(["a_b", "a-b", "a%", "A_B", "default", "a' OR '1'='1"], 2)
    question, own = f"aquarium {words(rng)}", f"{words(rng, 30)} aquarium"
    inside = {"text": question, "session": "in", "time": "2024-03-02"}
    with Memory(embeddings=None) as memory:
        memory.add([inside] * 8, user=other)
        for outside in {"session": "out"}, {"time": "2024-02-29"}, {"time": "2024-04-01"}:
            memory.add([inside | outside] * 8, user=user)
        memory.add([inside | {"id": "own", "text": own}], user=user)
        scope = {"user": user, "session": "in", "since": "2024-03-01", "until": "2024-03-31"}
        controller = MemR3(memory, model_for(reasoner, rng), k=1)
        found = answer_or_partial(mode, controller, question, **scope)
    assert [(snippet.id, snippet.text) for snippet in found.snippets] == [("own", own)]


@given(SEEDS, st.sampled_from(REASONERS), st.sampled_from(["user", "session", "since", "until"]))
@settings(max_examples=25)
def test_scoped_or_refused(rng, reasoner, name):
    searched = []
    controller = MemR3(lambda query, k, **_: searched.append(query), model_for(reasoner, rng))
    with pytest.raises(MemR3Error, match="per_user" if name == "user" else name):
        controller.ask(words(rng), **{name: "2024-03-02"})
    assert not searched


@given(SEEDS, st.sampled_from(REASONERS), MODES)
@settings(max_examples=15)
def test_scoped_by_per_user(rng, reasoner, mode):
    backend = per_user(lambda user: lambda query, k: [f"{user} {n}" for n in range(k)])
    found = answer_or_partial(mode, MemR3(backend, model_for(reasoner, rng)), "Who?", user="ana")
    assert {snippet.text.split()[0] for snippet in found.snippets} == {"ana"}


@given(SEEDS, st.sampled_from(REASONERS), st.sampled_from(BACKENDS), st.integers(0, 2), MODES)
@settings(max_examples=15)
def test_ends_when_the_backend_hangs(rng, reasoner, habit, after, mode):
    backend, release = WildBackend(rng, habit), threading.Event()
    works, hung = backend.retrieve, []

    def hanging(request):
        if len(backend.requests) >= after:
            hung.append(True)
            release.wait()
        return works(request)

    backend.retrieve = hanging
    controller = MemR3(backend, model_for(reasoner, rng), time_budget=0.1)
    try:
        with warnings.catch_warnings(action="ignore"):
            found = answer_or_partial(mode, controller, words(rng))
    finally:
        release.set()
    assert not hung or found.steps[-1].reason == "time budget spent"


@pytest.mark.parametrize("reasoner", REASONERS)
def test_quiet(reasoner, monkeypatch, tmp_path):
    for name in "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "LANGSMITH_API_KEY":
        monkeypatch.setenv(name, "sk-invented")
    monkeypatch.delenv("LANGSMITH_TRACING")
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network in this test")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    for name in "connect", "connect_ex", "sendto":
        monkeypatch.setattr(socket.socket, name, refuse)
    rng = random.Random(reasoner)
    with Memory(tmp_path / "m.db", embeddings=None) as memory:
        memory.add([words(rng) for _ in range(30)])
        for mode in ["sync", "async"] * 5:
            found = answer_or_partial(mode, MemR3(memory, model_for(reasoner, rng)), words(rng))
            assert reasoner != "lexical" or (found.extractive and not found.usage.calls)
    assert not attempts
