"""A round's moves, and what the model's replies make of them."""

import json
from datetime import datetime

import pytest

from memr3 import Answer, Memory, MemR3, Snippet, per_user, viz
from memr3.backends.protocol import FEATURES
from memr3.cli.trace import follow, show_answer
from memr3.core.types import Match
from memr3.testing import ScriptedModel, answer, retrieve
from memr3.testing.shown import read_prompt
from tests.support.loop import Shelf, actions, ask, endless

QUESTION = "Where did Ana's sister work?"  # about the past, so it opens with one search
SISTER = {"id": "n1", "from": ["s1"], "quote": "My sister is Rita."}
NARROW = {"query": "job", "speaker": "Ana", "since": "2024-03-01", "until": "2024-03-31"}


def searching(*searches, evidence=(), gaps=(), **more):
    reply = {"evidence": evidence, "gaps": gaps, "action": "retrieve", "searches": searches}
    return json.dumps(reply | more)


def able(shelf=None):
    shelf = shelf or endless()
    shelf.supports = FEATURES
    return shelf


def second_round(backend, *searches, k=1, **options):
    model = ScriptedModel([searching(*searches), answer("There")])
    return MemR3(backend, model, k=k, pool=0, max_rounds=2).ask(QUESTION, **options).steps[1]


def test_a_move_reaches_a_backend_that_declares_it():
    shelf = able()
    searches = NARROW | {"order": "newest"}, {"around": "s1"}, {"query": "x", "order": "spread"}
    step = second_round(shelf, *searches, {"query": "a fourth"}, me="Ben")
    _, narrow, around, spread = shelf.requests
    assert (narrow.query, narrow.speaker, narrow.order, narrow.me) == (
        "job",
        "Ana",
        "newest",
        "Ben",
    )
    assert (narrow.since, narrow.until.day, narrow.until.hour) == (datetime(2024, 3, 1), 31, 23)
    assert (around.query, around.around, spread.spread) == ("", "m1", True)
    assert (step.query, [move.ignored for move in step.moves]) == ("job; x", [[], [], []])


@pytest.mark.parametrize("wrap", [lambda shelf: shelf, lambda shelf: per_user(lambda _: shelf)])
def test_a_wish_that_is_not_declared_falls_back_to_a_plain_search(wrap):
    shelf = endless()
    step = second_round(wrap(shelf), NARROW, {"around": "s1"}, {"order": "newest"}, user="ana")
    assert shelf.queries[1:] == ["job", "Note number 0.", QUESTION]
    assert not any(
        r.speaker or r.since or r.around or r.order != "relevance" for r in shelf.requests
    )
    ignored = [move.ignored for move in step.moves]
    assert ignored == [["speaker", "since", "until"], ["around"], ["order"]]


def test_a_move_only_narrows_the_callers_scope():
    shelf, scope = able(), {"speaker": "Ben", "since": "2024-03-10", "until": "2024-04-10"}
    outside = {"query": "old", "until": "2020-01-01"}
    step = second_round(shelf, NARROW | {"user": "eve"}, outside, user="ana", **scope)
    _, request = shelf.requests
    assert (request.user, request.speaker, step.moves[0].ignored) == ("ana", "Ben", ["speaker"])
    assert (request.since.day, request.until.month) == (10, 3)
    assert step.moves[1].snippet_ids == []


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_moves_share_the_rounds_tokens(mode):
    class Turns:
        round_tokens = 300

        def retrieve(self, request):
            words = "word " * (40 if request.query == "long" else 5)
            return [Snippet(id=f"{request.query}{n}", text=words, speaker="A") for n in range(99)]

    model = ScriptedModel([searching("long", "short"), answer("There")])
    step = ask(mode, MemR3(Turns(), model)).steps[1]
    long, short = (len(move.snippet_ids) for move in step.moves)
    assert 260 < step.usage.context_tokens <= 300
    assert long in (3, 4) and long + short == len(step.snippets)


def test_a_guessed_move_comes_after_the_users_own_words():
    shelf, question = able(), "When did I first mention the zebra?"
    MemR3(shelf, max_rounds=1, hints=lambda question: "stripes").ask(question, me="Ana")
    assert [(request.query, request.order) for request in shelf.requests] == [
        (f"{question} stripes", "relevance"),
        ("When did Ana first mention the zebra?", "relevance"),
        ("Ana zebra", "oldest"),
    ]


def test_reading_around_goes_to_its_own_source_and_shows_the_snippet_again():
    first, second = able(Shelf()), able()
    script = [searching({"around": "n1"}, evidence=[SISTER]), answer("There")]
    model = ScriptedModel(script)
    MemR3({"a": first, "b": second}, model, k=1).ask(QUESTION)
    assert ([r.around for r in first.requests], len(second.requests)) == ([None, "m1"], 1)
    assert 's1 Ana: "My sister is Rita."\ns2 Ana: "Rita works' in model.calls[1][-1].text


def test_a_model_opens_by_time_and_reads_around_in_the_store():
    texts = [
        "I tried pottery.",
        "Where?",
        "At Casa Azul.",
        "Fine.",
        "More pottery today, so much pottery.",
    ]
    model = ScriptedModel([searching({"around": "s1"}), answer("Casa Azul")])
    with Memory(embeddings=None) as memory:
        memory.add([{"text": text, "speaker": "Ana", "time": "2024-03-02T10:00"} for text in texts])
        found = MemR3(memory, model, k=2).ask("When did Ana first mention pottery?")
    listing, texts_by_id = found.steps[0].moves[1], {s.id: s.text for s in found.snippets}
    assert (listing.order, texts_by_id[listing.snippet_ids[0]]) == ("oldest", texts[0])
    assert '"oldest first"' in model.calls[0][-1].text
    assert list(read_prompt("", model.calls[1][-1].text).snippets.values()) == texts[:3]


@pytest.mark.parametrize(
    ("unread", "query", "rounds"), [(0, QUESTION, 1), (0, "other words", 2), (None, QUESTION, 2)]
)
def test_a_list_closes_with_no_further_call_when_nothing_is_left(unread, query, rounds):
    shelf = Shelf(["My sister is Rita."])
    shelf.snippets[0].match = Match(chance=1, worth=1, unread=unread)
    gaps = [{"id": "g1", "closed_by": ["n1"], "more": True}]
    model = ScriptedModel([searching(query, evidence=[SISTER], gaps=gaps, draft="Rita [n1]")])
    found = MemR3(shelf, model).ask(QUESTION)
    assert (found.text, found.stop_reason, found.usage.calls) == ("Rita [e1]", "complete", 1)
    assert actions(found).count("retrieve") == rounds
    assert ("no match is left unread" in model.calls[0][-1].text) == (unread == 0)


def test_a_list_stays_open_while_a_match_is_unread():
    shelf = Shelf()
    for snippet in shelf.snippets:
        snippet.match = Match(chance=1, worth=1, relevance=0.9, unread=0)
    gaps = [{"id": "g1", "closed_by": ["n1"], "more": True}]
    model = ScriptedModel([searching(evidence=[SISTER], gaps=gaps, draft="Rita [n1]")])
    found = MemR3(shelf, model, token_budget=12).ask(QUESTION)
    assert (found.steps[0].moves[0].unread, found.stop_reason) == (3, "budget")
    assert (found.text, found.usage.calls) == ("Rita [e1]", 1)


def test_what_a_spread_search_returned_and_the_round_left_is_unread():
    shelf = able(Shelf())
    for snippet in shelf.snippets:
        snippet.match = Match(chance=0, worth=0, unread=0)
    step = second_round(shelf, {"query": "a", "order": "spread"}, {"query": "b"}, k=2)
    assert [move.unread for move in step.moves] == [0, 0]
    model = ScriptedModel([searching({"query": "a", "order": "spread"}, "b")])
    found = MemR3(shelf, model, k=2, token_budget=26).ask(QUESTION)
    assert [move.unread for move in found.steps[1].moves] == [1, 0]


def test_both_traces_show_each_move(capsys):
    shelf = endless()
    shelf.supports = {"speaker", "since", "until"}
    script = [searching(NARROW, {"query": "<b>", "order": "oldest"}), answer("There")]
    found = follow(MemR3(shelf, ScriptedModel(script)).stream(QUESTION))
    for shown in capsys.readouterr().err, viz.page(found):
        assert "by Ana, from 2024-03-01, to 2024-03-31" in shown
        assert "oldest first (not applied)" in shown
    assert "&lt;b&gt;" in viz.page(found)


def test_a_citation_names_its_chat_and_code_keeps_its_lines(capsys):
    code = "def due():\n    today = date.today()"
    hit = {"id": "m", "text": code, "time": "2024-03-02", "metadata": {"title": "Dates"}}
    model = ScriptedModel([answer("Use:\n    due() [n1]")])
    show_answer(MemR3(lambda query, k: [hit], model).ask("Code?"))
    assert f"s1: {json.dumps(code)}\n" in model.calls[0][-1].text
    shown = 'Use:\n    due() [e1]\n\n[e1] m, 2 March 2024, in "Dates":\n  def due():\n      today ='
    assert capsys.readouterr().out.startswith(shown)


def test_a_saved_answer_with_no_moves_loads_and_shows_its_query():
    saved = MemR3(Shelf(), ScriptedModel([retrieve("zebra"), answer("x")]), k=1).ask(QUESTION)
    old = saved.model_dump_json(exclude={"steps": {"__all__": {"moves"}}})
    assert "zebra" in viz.page(Answer.model_validate_json(old))
