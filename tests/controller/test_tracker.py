import pytest

from memr3 import Snippet, Step
from memr3.controller.tracker import Tracker
from memr3.reasoners.protocol import Finding, NewGap, Reading
from tests.support.loop import QUESTION, Shelf

SNIPPETS = Shelf().snippets
SISTER = Finding("n1", "Rita is her sister", "m1", "sister is Rita")
WORK = Finding("n2", "", "m2", "at the aquarium")


def after(*readings):
    """The tracker and the step of the last reading. The first reads every snippet."""
    steps = []
    for reading in readings:
        tracker = Tracker(QUESTION, steps)
        step = Step(action="retrieve", reason="", snippets=[] if steps else SNIPPETS)
        tracker.apply(reading, step)
        step.gaps = tracker.changed_gaps()
        steps.append(step)
    return tracker, step


def gaps(tracker):
    return [(gap.id, gap.text, gap.parent) for gap in tracker.open_gaps]


def test_a_run_starts_with_the_question_as_its_gap():
    assert gaps(after(Reading())[0]) == [("g1", QUESTION, None)]


def test_speaker_and_time_come_from_the_snippet():
    first, second = after(Reading([SISTER, WORK]))[0].evidence
    assert (first.id, first.claim, first.quote) == ("e1", SISTER.claim, SISTER.quote)
    assert (first.snippet_id, first.speaker, first.time) == ("m1", "Ana", SNIPPETS[0].time)
    assert second.claim == "at the aquarium"


@pytest.mark.parametrize(
    ("finding", "source"),
    [
        (Finding("n1", "", "m1", "my Sister is rita"), ("m1", "My sister is Rita")),
        (Finding("n1", "Ben runs", "m3"), ("m3", "Ben runs")),
        (Finding("n1", "", "m3", "at the aquarium"), ("m2", "at the aquarium")),
        (Finding("n1", "", "m3", "Rita"), None),  # two other snippets hold it
        (Finding("n1", "", "m1", "She owns a zoo"), None),
        (Finding("n1", "She owns a zoo"), None),
        (Finding("n1", "She owns a zoo", based_on=["e7", "n1"]), None),
    ],
)
def test_evidence_has_a_source_or_is_dropped_and_counted(finding, source):
    tracker, step = after(Reading([finding], {"g1": ["n1"]}))
    assert [(e.snippet_id, e.quote) for e in tracker.evidence] == ([source] if source else [])
    assert step.dropped == len(tracker.open_gaps) == (source is None)


@pytest.mark.parametrize(
    ("text", "held", "speaker"),
    [
        ("[2 March 2024, 10:00]\nAna: Hi\nthere\nBen Li: I run\nAna: Oh", 3, "Ben Li"),
        ("[2 March 2024, 10:00]\nAna: Hi\nNote: I run", 1, "Ana"),
        ("[2 March 2024, 10:00]\nAna: Hi\nBen: So\nNote: I run", 2, None),
        ("Ana: Hi\nBen: I run", None, "Ben"),
        ("Warning: I run", None, None),
        ("A page.\nNote: I run\nTip: walk", None, None),
    ],
)
def test_a_quote_from_a_chunk_of_turns_has_its_speaker(text, held, speaker):
    chunk = Snippet(id="c", text=text, metadata={"message_ids": held and ["m"] * held})
    step = Step(action="retrieve", reason="", snippets=[chunk])
    Tracker(QUESTION, []).apply(Reading([Finding("n1", "", "c", "I run")]), step)
    assert step.evidence[0].speaker == speaker


def test_an_inference_names_real_evidence():
    guess = Finding("n0", "Her sister works there [n2][e9]", based_on=["n1", "n2", "e9"])
    item = after(Reading([guess, SISTER, WORK]))[0].evidence[-1]
    assert (item.id, item.quote, item.based_on) == ("e3", None, ["e1", "e2"])
    assert item.claim == "Her sister works there [e2]"


def test_evidence_that_is_given_again_is_not_added_but_can_close_a_gap():
    tracker, step = after(Reading([SISTER]), Reading([SISTER], {"g1": ["n1"]}))
    assert (len(tracker.evidence), step.evidence, step.dropped) == (1, [], 0)
    assert step.gaps[0].closed_by == ["e1"]


def test_superseded_evidence_stays():
    later = Finding("n1", "", "m2", "Rita works", supersedes=["e1", "e5"])
    tracker, _ = after(Reading([SISTER]), Reading([later]))
    assert [(e.id, e.supersedes) for e in tracker.evidence] == [("e1", []), ("e2", ["e1"])]


def test_a_dropped_label_does_not_stand_for_earlier_evidence():
    invented = Finding("e1", "", "m1", "She owns a zoo")
    tracker, _ = after(Reading([SISTER]), Reading([invented], {"g1": ["e1"]}))
    assert len(tracker.open_gaps) == 1


def test_only_the_first_reading_names_the_parts_of_the_question():
    parts = [NewGap("Who?", closed_by=["n1"]), NewGap("Where?"), NewGap("where?"), NewGap(" ")]
    first = Reading([SISTER], opened=parts)
    assert gaps(after(first)[0]) == [("g2", "Where?", None)]
    tracker, _ = after(first, Reading(opened=[NewGap("Which town?", "g1"), NewGap("Who?")]))
    assert gaps(tracker) == [("g2", "Where?", None), ("g3", "Which town?", "g2")]


@pytest.mark.parametrize("closed_by", [[], ["e2"], ["m1"], ["g1"]])
def test_a_gap_closes_only_by_evidence(closed_by):
    tracker, step = after(Reading([SISTER]), Reading(closed={"g1": closed_by}, action="answer"))
    assert (len(tracker.open_gaps), step.gaps) == (1, [])


def test_a_gap_takes_its_sub_gaps_along_at_any_depth():
    deeper = [Reading(opened=[NewGap(f"Part {n}", f"g{n}")]) for n in (1, 2, 3)]
    tracker, step = after(Reading([SISTER]), *deeper, Reading(closed={"g2": ["e1"]}))
    assert gaps(tracker) == [("g1", QUESTION, None)]
    assert [(gap.id, gap.closed_by) for gap in step.gaps] == [(f"g{n}", ["e1"]) for n in (2, 3, 4)]


def test_open_gaps_are_capped():
    tracker, _ = after(Reading(opened=[NewGap(f"Part {n}") for n in range(100)]))
    assert len(tracker.open_gaps) == 12


@pytest.mark.parametrize(
    ("text", "cited"),
    [
        ("There [n2].", "There [e2]."),
        ("There [n1, n2; n1].", "There [e1][e2]."),
        ("那里【n1，e9】", "那里[e1]"),
        ("There [e9] [s1].", "There."),
        ("There [e[n7]9].", "There."),
        ("A list [1, 2] and [sic].", "A list [1, 2] and [sic]."),
    ],
)
def test_citations_point_at_real_evidence(text, cited):
    assert after(Reading([SISTER, WORK]))[0].cite(text) == cited
