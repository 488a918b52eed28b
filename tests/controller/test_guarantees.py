"""The guarantees that hold whatever the model replies and the backend returns."""

import os
import re
from itertools import groupby, product

import pytest

from memr3 import Answer
from memr3.prompts.budget import within_budget
from memr3.reasoners.model_prompt import instructions
from memr3.testing.shown import read_prompt
from tests.controller.wild import BACKENDS, REASONERS, wild_run

SEEDS = int(os.environ.get("MEMR3_TEST_SEEDS", 24))


@pytest.fixture(scope="module")
def runs():
    return {case: wild_run(*case) for case in product(range(SEEDS), REASONERS, BACKENDS)}


def for_every_run(check):
    """A failure names its case. Repeat it with `wild_run(*case)`."""

    def test(runs):
        for case, run in runs.items():
            try:
                check(run, run.answer)
            except AssertionError as error:
                error.add_note(f"case: {case}")
                raise

    return test


def test_the_runs_reach_every_kind_of_outcome(runs):
    answers = [run.answer for run in runs.values() if not run.failed]
    steps = [step for answer in answers for step in answer.steps]
    evidence = [item for answer in answers for item in answer.evidence]
    assert {a.stop_reason for a in answers} == {"complete", "budget", "exhausted", "unresolved"}
    assert {step.action for step in steps} == {"retrieve", "reflect", "answer"}
    assert len(runs) * 0.7 < len(answers) < len(runs)
    assert any(step.dropped for step in steps)
    assert any(gap.parent for step in steps for gap in step.gaps)
    assert any(item.based_on for item in evidence)
    assert any(item.supersedes for item in evidence)


@for_every_run
def test_masking(run, answer):
    taken = [snippet.id for snippet in answer.snippets]
    assert len(taken) == len(set(taken))
    assert answer.snippets == [snippet for step in answer.steps for snippet in step.snippets]


@for_every_run
def test_grounding(run, answer):
    held, taken, earlier = {s.id: s for s in run.backend.snippets}, set(), set()
    for step in answer.steps:
        taken |= {snippet.id for snippet in step.snippets}
        for item in step.evidence:
            if item.quote is None:
                assert item.based_on and earlier.issuperset(item.based_on)
                assert item.snippet_id is item.speaker is item.time is None
            else:
                source = held[item.snippet_id]
                assert source.id in taken and item.quote.strip() and item.quote in source.text
                assert item.time == source.time
                assert item.speaker == source.speaker or f"{item.speaker}: " in source.text
            earlier.add(item.id)


@for_every_run
def test_monotone(run, answer):
    evidence, gaps = [], {}
    for step in answer.steps:
        for item in step.evidence:
            assert item.id not in evidence
            evidence.append(item.id)
        for item in step.evidence:
            assert set(item.supersedes) <= set(evidence) - {item.id}
        were_open = {gap.id for gap in gaps.values() if not gap.closed_by}
        for gap in step.gaps:
            assert set(gap.closed_by) <= set(evidence)
            if gap.id in gaps:  # the only change is to close
                assert gap.id in were_open and gap.closed_by and gap.text == gaps[gap.id].text
            else:
                assert not gaps or gap.parent in were_open
        gaps |= {gap.id: gap for gap in step.gaps}
    assert answer.evidence == [item for step in answer.steps for item in step.evidence]
    assert answer.gaps == [gap for gap in gaps.values() if not gap.closed_by]
    assert evidence or answer.stop_reason != "complete"


@for_every_run
def test_ends(run, answer):
    limits, actions = run.settings, [step.action for step in answer.steps]
    rounds = actions.count("retrieve") + run.paper * actions.count("reflect")
    assert rounds <= limits["max_rounds"]
    in_a_row = [len(list(same)) for action, same in groupby(actions) if action == "reflect"]
    assert max(in_a_row, default=0) <= limits["max_reflections"]
    if most := limits["k"] or (run.paper and 5):
        assert all(len(step.snippets) <= most for step in answer.steps)
    assert answer.usage.context_tokens == within_budget(answer.snippets, None)[1]
    assert answer.usage.context_tokens <= (limits["token_budget"] or float("inf"))
    assert answer.usage.calls == len(run.prompts) <= 2 * len(actions)
    assert run.failed or actions.index("answer") == len(actions) - 1


@for_every_run
def test_ends_and_the_reasoner_is_told_of_the_last_round(run, answer):
    prompts = iter(run.prompts)
    for step, following in zip(answer.steps, answer.steps[1:], strict=False):
        for _ in range(step.usage.calls):
            told = "the last round" in next(prompts)[1]
            assert following.action == "answer" if told else "budget" not in following.reason


@for_every_run
def test_honest(run, answer):
    assert run.failed or (answer.stop_reason == "complete") == (not answer.gaps)
    assert answer.text.strip()
    if answer.stop_reason == "budget" and not answer.snippets and "budget" in answer.text:
        assert answer.steps[-1].reason in ("token budget spent", "time budget spent")
    elif not answer.evidence:
        assert re.search("Not found: the search|没有找到", answer.text)
    cited = re.findall(r"[\[【]([a-z]\d+(?:, \w+)*)[\]】]", answer.text)
    assert set(cited) <= {item.id for item in answer.evidence}


@for_every_run
def test_scoped_in_every_request(run, answer):
    assert run.backend.requests
    for request in run.backend.requests:
        assert {"user": request.user, "session": request.session} == run.scope


@for_every_run
def test_text_stays_text_in_a_prompt(run, answer):
    for system, user in run.prompts:
        assert system in (instructions("read"), instructions("answer"))
        assert "<|" not in user and "\x1b" not in user
        assert len(user.splitlines()) == user.count("\n") + 1
        shown = read_prompt(system, user)
        assert shown.question == run.question
        assert not re.search("^[se]99", user, re.MULTILINE)
        assert not (shown.wording and shown.snippets)


@for_every_run
def test_every_answer_round_trips_through_json(run, answer):
    assert Answer.model_validate_json(answer.model_dump_json()) == answer
