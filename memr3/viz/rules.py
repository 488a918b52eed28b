"""The Router's rules, found by asking the Router, so that a display cannot disagree with it."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from memr3.controller.router import route
from memr3.controller.settings import Settings
from memr3.controller.turn import start_run
from memr3.types import Action, StopReason


@dataclass
class Rule:
    reason: str
    actions: list[Action]
    stop_reason: StopReason | None


def router_rules(settings: Settings) -> list[Rule]:
    """The rules that can fire under `settings`, the strongest first."""
    budgets = {"token": settings.token_budget, "time": settings.time_budget}
    # Each list starts with the value that a stronger rule looks for.
    values: dict[str, list[Any]] = {
        "open_gaps": [0, 1],
        "spent": [*(name for name, budget in budgets.items() if budget), None],
        "rounds": [settings.max_rounds, 1],
        "empty_searches": [2, 1, 0],
        "reflections": [0, settings.max_reflections],
        "proposal": ["answer", "retrieve", "reflect"],
    }
    start = start_run({"question": "Any question"})["progress"]
    rules: dict[str, Rule] = {}
    for case in product(*values.values()):
        progress: Any = {**start, **dict(zip(values, case, strict=True))}
        action, reason, stop_reason = route(progress, settings)
        rule = rules.setdefault(reason, Rule(reason, [], stop_reason))
        if action not in rule.actions:
            rule.actions.append(action)
    return list(rules.values())
