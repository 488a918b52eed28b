"""The Router's rules. The Router and its picture both read this table."""

from collections.abc import Callable
from typing import NamedTuple

from memr3.controller.settings import Settings
from memr3.controller.state import Progress
from memr3.core.types import Action, StopReason

READ_ON = "unsure, with tokens left"  # the question as typed gets the rest of the budget


class Rule(NamedTuple):
    reason: str
    action: Action
    stop_reason: StopReason | None
    matches: Callable[[Progress, Settings], object]
    enabled: Callable[[Settings], object] = lambda s: s.max_rounds > 1  # can it ever match?


def _may_reflect(progress: Progress, settings: Settings) -> bool:
    return progress["reflections"] < settings.max_reflections


def _just_searched_in_vain(progress: Progress) -> bool:
    return progress["empty_searches"] > 0 and not progress["reflections"]


def _would_stop_early(progress: Progress, settings: Settings) -> bool:
    would_stop = not progress["open_gaps"] or progress["proposal"] == "answer"
    return would_stop and not progress["spent"] and progress["rounds"] < settings.max_rounds


# fmt: off
RULES = (
    Rule(READ_ON, "retrieve", None,
         lambda p, s: p["may_miss"] and _would_stop_early(p, s),
         lambda s: s.max_rounds > 1 and s.reads_on),
    Rule("no open gap", "answer", "complete",
         lambda p, s: not p["open_gaps"], lambda s: True),
    Rule("token budget spent", "answer", "budget",
         lambda p, s: p["spent"] == "token", lambda s: s.token_budget),
    Rule("time budget spent", "answer", "budget",
         lambda p, s: p["spent"] == "time", lambda s: s.time_budget),
    Rule("round budget spent", "answer", "budget",
         lambda p, s: p["rounds"] >= s.max_rounds, lambda s: True),
    Rule("two empty searches in a row", "answer", "exhausted",
         lambda p, s: p["empty_searches"] >= 2),
    Rule("the last search was empty", "reflect", None,
         lambda p, s: _just_searched_in_vain(p) and _may_reflect(p, s),
         lambda s: s.max_rounds > 1 and s.max_reflections),
    Rule("the last search was empty", "retrieve", None,
         lambda p, s: _just_searched_in_vain(p),
         lambda s: s.max_rounds > 1 and not s.max_reflections),
    Rule("reflection limit reached", "retrieve", None,
         lambda p, s: not _may_reflect(p, s) and (p["reflections"] or p["proposal"] == "reflect")),
    Rule("the reasoner gave up", "answer", "unresolved",
         lambda p, s: p["proposal"] == "answer"),
    Rule("the reasoner's proposal", "reflect", None,
         lambda p, s: p["proposal"] == "reflect",
         lambda s: s.max_rounds > 1 and s.max_reflections),
    Rule("the reasoner's proposal", "retrieve", None,
         lambda p, s: True),
)
# fmt: on


def route(progress: Progress, settings: Settings) -> Rule:
    """Return the first rule that matches."""
    return next(rule for rule in RULES if rule.matches(progress, settings))


def enabled_rules(settings: Settings) -> list[Rule]:
    """Return the rules that can match under `settings`, the strongest first."""
    return [rule for rule in RULES if rule.enabled(settings)]
