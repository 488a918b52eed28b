from itertools import product

import pytest

from memr3.controller.router import route
from memr3.controller.settings import Settings

ONGOING = {
    "open_gaps": 1,
    "rounds": 1,
    "empty_searches": 0,
    "reflections": 0,
    "spent": None,
    "proposal": "retrieve",
    "may_miss": False,
}

# Each row also meets the conditions of later rules, so it shows which rule wins.
RULES = [
    # progress, max_reflections, action, stop reason
    ({"may_miss": True, "open_gaps": 0}, 1, "retrieve", None),
    ({"may_miss": True, "proposal": "answer"}, 1, "retrieve", None),
    ({"may_miss": True, "open_gaps": 0, "spent": "token"}, 1, "answer", "complete"),
    ({"may_miss": True, "open_gaps": 0, "rounds": 5}, 1, "answer", "complete"),
    ({"may_miss": True, "proposal": "reflect"}, 1, "reflect", None),
    ({"open_gaps": 0}, 1, "answer", "complete"),
    ({"open_gaps": 0, "rounds": 5, "spent": "time", "empty_searches": 2}, 1, "answer", "complete"),
    ({"rounds": 5, "empty_searches": 2}, 1, "answer", "budget"),
    ({"rounds": 4}, 1, "retrieve", None),
    ({"spent": "token", "proposal": "reflect"}, 1, "answer", "budget"),
    ({"spent": "time", "proposal": "answer"}, 1, "answer", "budget"),
    ({"empty_searches": 2, "proposal": "reflect"}, 1, "answer", "exhausted"),
    ({"empty_searches": 1, "proposal": "answer"}, 1, "reflect", None),
    ({"empty_searches": 1, "proposal": "answer"}, 0, "retrieve", None),
    ({"empty_searches": 1, "reflections": 1, "proposal": "reflect"}, 1, "retrieve", None),
    ({"empty_searches": 1, "reflections": 1}, 2, "retrieve", None),
    ({"reflections": 1, "proposal": "answer"}, 1, "retrieve", None),
    ({"reflections": 1, "proposal": "reflect"}, 2, "reflect", None),
    ({"reflections": 2, "proposal": "reflect"}, 2, "retrieve", None),
    ({"proposal": "reflect"}, 0, "retrieve", None),
    ({"proposal": "reflect"}, 1, "reflect", None),
    ({"proposal": "answer"}, 0, "answer", "unresolved"),
    ({"proposal": "answer"}, 1, "answer", "unresolved"),
    ({"proposal": "dance"}, 1, "retrieve", None),
]


@pytest.mark.parametrize(("progress", "max_reflections", "action", "stop_reason"), RULES)
def test_the_first_rule_that_matches_wins(progress, max_reflections, action, stop_reason):
    chosen = route(ONGOING | progress, Settings(max_reflections=max_reflections))
    assert (chosen.action, chosen.stop_reason) == (action, stop_reason)


def test_in_every_state_it_gives_a_reason_and_keeps_the_limits():
    proposals = ["retrieve", "reflect", "answer"]
    states = product([0, 2], [1, 5, 6], range(3), range(3), [None, "token"], proposals, [0, 1])
    for values, most in product(states, range(3)):
        progress = dict(zip(ONGOING, values, strict=True))
        reason, action, stop_reason, *_ = route(progress, Settings(max_reflections=most))
        assert tuple(progress.values()) == values
        assert reason
        assert (action == "answer") == (stop_reason is not None)
        if action == "answer" or not progress["may_miss"]:
            assert (stop_reason == "complete") == (progress["open_gaps"] == 0)
        assert action == "answer" or (progress["rounds"] < 5 and not progress["spent"])
        assert action != "reflect" or progress["reflections"] < most
