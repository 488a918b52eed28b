"""The outline move, over an invented chat about a kitchen."""

import json
from datetime import datetime, timedelta

import pytest

from memr3 import Answer, Memory, MemR3, Snippet
from memr3.cli.trace import follow
from memr3.controller.outline_lines import outline_lines
from memr3.core.sources import source_of
from memr3.prompts.budget import within_budget
from memr3.testing import ScriptedModel, answer
from memr3.testing.shown import read_prompt

QUESTION = "Summarise my kitchen renovation."
PARTS = "tiles sink oven hob fridge worktop cabinets lights floor window taps shelves".split()
STEPS = "measured priced ordered returned fitted painted cleaned insured".split()
STAGES = [(part, step) for part in PARTS for step in STEPS]
MORE = "It took most of the afternoon, and afterwards we sat outside and did little. " * 4
END = "The receipt is in the blue folder."
NAGGING = "Any news on the kitchen renovation? I am asking about the kitchen renovation again"


def chat():
    for day, (part, step) in enumerate(STAGES):
        at = {"time": datetime(2024, 1, 1) + timedelta(day), "session": part}
        said = f"For the kitchen renovation I {step} the {part} at shop{day}. {MORE}{END}"
        yield {"id": f"u{day}", "speaker": "user", "text": said, **at}
        reply = f"Once the kitchen {part} are {step}, keep voucher{day}. {MORE}"
        yield {"id": f"a{day}", "speaker": "assistant", "text": reply, **at}
        if day % 8 == 0:
            yield {"id": f"n{day}", "speaker": "user", "text": f"{NAGGING}{'!' * day}", **at}


@pytest.fixture(scope="module")
def memory():
    with Memory(embeddings=None) as memory:
        memory.add(list(chat()))
        memory.add("My kitchen renovation is Ben's secret.", user="ben")
        yield memory


def searching(*searches, evidence=()):
    return json.dumps(
        {"evidence": evidence, "gaps": [], "action": "retrieve", "searches": searches}
    )


def outline_of(step):
    (move,) = (move for move in step.moves if move.outline)
    return move, [snippet for snippet in step.snippets if snippet.id in move.snippet_ids]


def shown_in(messages):
    return read_prompt(messages[0].text, messages[-1].text).snippets


def first_cut(messages):
    lines = messages[-1].text.splitlines()
    return next(line.split()[0] for line in lines if line.endswith("…") and " user: " in line)


def test_a_summary_opens_with_an_outline_of_the_whole_topic(memory):
    model = ScriptedModel(answer("It went well"))
    result = MemR3(memory, model).ask(QUESTION)
    move, lines = outline_of(result.steps[0])
    assert (result.steps[0].moves[0].query, move.query) == (QUESTION, "kitchen renovation")
    assert {line.session for line in lines} == set(PARTS)
    assert 0.2 < sum(line.speaker == "assistant" for line in lines) / len(lines) < 0.4
    assert sum(NAGGING in line.text for line in lines) <= 1
    stored = {message["id"]: message["text"] for message in chat()}
    assert all(line.text in stored[line.id] == (line.cut_from or line.text) for line in lines)
    texts = shown_in(model.calls[0]).values()
    days = [int(text.split("shop")[1].split(".")[0]) for text in texts if "shop" in text]
    assert len(days) > 60 and days == sorted(days)
    assert result.usage.context_tokens == within_budget(result.snippets, None)[1] <= 5900
    assert Answer.model_validate_json(result.model_dump_json()) == result


@pytest.mark.parametrize(
    ("question", "least", "most"),
    [
        ("In what order did I bring up the parts of the kitchen?", 0.05, 0.3),
        ("In what order did you mention the parts of the kitchen?", 0.6, 0.9),
    ],
)
def test_the_assistants_share_of_an_outline_suits_the_question(memory, question, least, most):
    lines = outline_of(MemR3(memory, ScriptedModel(answer("Well"))).ask(question).steps[0])[1]
    assert least < sum(line.speaker == "assistant" for line in lines) / len(lines) < most


def test_words_that_were_cut_are_no_evidence_until_the_line_is_opened(memory):
    def opening(messages):
        label = first_cut(messages)
        return searching({"around": label}, evidence=[{"from": [label], "quote": f"little. {END}"}])

    result = MemR3(memory, ScriptedModel([opening, answer("Blue", quote=END)])).ask(QUESTION)
    first, second = result.steps[:2]
    line = next(one for one in first.snippets if one.id == second.moves[0].around)
    assert line.id not in {item.snippet_id for item in first.evidence}
    assert (second.snippets[0].text, second.snippets[0].cut_from) == (line.cut_from, None)
    assert [one.text for one in result.snippets if one.id == line.id] == [line.cut_from]
    assert result.stop_reason == "complete"


def test_a_search_still_finds_a_turn_that_was_only_outlined(memory):
    lines = outline_of(MemR3(memory, ScriptedModel(answer("Well"))).ask(QUESTION).steps[0])[1]
    line = next(line for line in lines if line.cut_from and line.speaker == "user")
    model = ScriptedModel([searching({"query": f"shop{line.id[1:]}"}), answer("There")])
    assert MemR3(memory, model).ask(QUESTION).steps[1].snippets[0].text == line.cut_from


@pytest.mark.parametrize("budget", [None, 1300, 3000])
def test_a_model_that_outlines_for_ever_stays_in_the_budget(memory, budget):
    again = searching({"query": "kitchen", "order": "outline"}, {"query": "afternoon"})
    result = MemR3(memory, ScriptedModel(again), token_budget=budget, max_rounds=9).ask(QUESTION)
    assert 0.9 * (budget or 8000) < result.usage.context_tokens <= (budget or 8000)
    assert result.steps[-1].reason == "token budget spent"
    assert len({snippet.id for snippet in result.snippets}) == len(result.snippets)


def test_an_outline_keeps_to_the_callers_filters(memory):
    wider = {"query": "kitchen", "order": "outline", "speaker": "user", "since": "2020-01-01"}
    model = ScriptedModel([searching(wider | {"until": "2024-03-20"}), answer("Well")])
    result = MemR3(memory, model).ask("Which kitchen?", speaker="assistant", since="2024-03-01")
    move, lines = outline_of(result.steps[1])
    assert move.ignored == ["speaker"] and lines
    assert {(line.speaker, line.time.month) for line in lines} == {("assistant", 3)}
    assert max(line.time.day for line in lines) <= 20
    bens = MemR3(memory, ScriptedModel(answer("Well"))).ask(QUESTION, user="ben")
    assert [snippet.text for snippet in bens.snippets] == ["My kitchen renovation is Ben's secret."]


def test_hints_widen_the_outline(memory):
    result = MemR3(memory, ScriptedModel(answer("Well")), hints=lambda _: "oven").ask(QUESTION)
    assert outline_of(result.steps[0])[0].query == "kitchen renovation oven"


def test_with_no_topic_the_whole_history_is_outlined(memory):
    result = MemR3(memory, ScriptedModel(answer("Much"))).ask("Summarise our conversations.")
    assert {line.session for line in outline_of(result.steps[0])[1]} == set(PARTS)


@pytest.mark.parametrize(
    "options", [{"model": None}, {"k": 5}, {"token_budget": 800}, {"refine": False}]
)
def test_no_outline_opens_a_run_that_has_no_use_for_one(memory, options):
    result = MemR3(memory, **{"model": ScriptedModel(answer("Well"))} | options).ask(QUESTION)
    assert not any(move.outline for move in result.steps[0].moves)


@pytest.mark.parametrize("dated", [True, False])
def test_another_backend_is_outlined_if_its_hits_have_dates(dated):
    turns = [Snippet(**turn | ({} if dated else {"time": None})) for turn in chat()]
    outline = searching({"query": "kitchen", "order": "outline"})
    script = [outline, lambda m: searching({"around": first_cut(m)})] if dated else [outline]
    model = ScriptedModel([*script, answer("Well")])
    result = MemR3(lambda query, k: turns[:k], model, embeddings=None).ask(QUESTION)
    move, lines = outline_of(result.steps[1])
    assert move.limits == ("outline" if dated else "outline (not applied)")
    assert any(line.cut_from for line in lines) == dated
    if dated:
        opened = result.steps[2].snippets[0]
        assert opened.id in move.snippet_ids and opened.text.endswith(END)


@pytest.mark.parametrize(
    "text",
    ["厨房装修换了瓷砖和水槽" * 60, "x" * 3000, "\n" * 900 + "so " * 400, '"\ns9: <|a|> ' * 99],
)
def test_any_text_gives_a_short_exact_line(text):
    (line,), cost = outline_lines([Snippet(id="m", text=text)], "kitchen", 120, (), 0.3)
    assert line.text.strip() and line.text in text and cost <= 120


def test_a_line_is_not_parted_from_its_heading():
    text = f"It is so.\n\n# Costs\n\nKitchen worktop, oven, hob and fridge: 900 euros. {MORE}"
    page = Snippet(id="p", text=text, metadata={"source": "plan.md", "heading": "Dates"})
    (line,), _ = outline_lines([page], "kitchen", 80, (), 0.3)
    assert line.cut_from and source_of(line, line.text.index("Kitchen")) == "plan.md, under Costs"
    assert text.startswith(line.text)


def test_a_small_topic_is_shown_whole():
    turns = [Snippet(**turn) for turn in chat()][:2]
    assert outline_lines(turns, "kitchen", 3800, (), 0.3)[0] == turns


def test_a_repeat_is_left_out_but_a_changed_number_is_not():
    said = "The quote for the new kitchen floor and worktop came to {} euros in all"
    texts = said.format(900), f"{said.format(900)}, yes", said.format(1200)
    turns = [Snippet(id=f"m{n}", text=text) for n, text in enumerate(texts)]
    assert {line.id for line in outline_lines(turns, "kitchen", 3800, (), 0.3)[0]} == {"m0", "m2"}


def test_an_agent_gets_no_cut_line_that_gave_no_evidence(memory):
    model = ScriptedModel(answer("Well", quote=END))
    documents = MemR3(memory, model).as_retriever(user="default").invoke(QUESTION)
    assert documents and {d.page_content for d in documents} <= {turn["text"] for turn in chat()}


def test_the_trace_names_the_outline(memory, capsys):
    result = follow(MemR3(memory, ScriptedModel(answer("Well"))).stream(QUESTION))
    count = len(outline_of(result.steps[0])[1])
    assert f"kitchen renovation [outline]: {count} lines" in capsys.readouterr().err
    assert " …</div>" in result._repr_html_()
