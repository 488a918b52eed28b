"""The Router: a pure function from a run's progress to its next action."""

from typing import NamedTuple

from memr3.controller.settings import Settings
from memr3.controller.state import Progress
from memr3.types import Action, StopReason


class Route(NamedTuple):
    action: Action
    reason: str
    stop_reason: StopReason | None = None


def route(progress: Progress, settings: Settings) -> Route:
    """The first rule that matches wins."""
    may_reflect = progress["reflections"] < settings.max_reflections
    if not progress["open_gaps"]:
        return Route("answer", "no open gap", "complete")
    if progress["spent"] or progress["rounds"] >= settings.max_rounds:
        return Route("answer", f"{progress['spent'] or 'round'} budget spent", "budget")
    if progress["empty_searches"] >= 2:
        return Route("answer", "two empty searches in a row", "exhausted")
    if progress["empty_searches"] and not progress["reflections"]:
        return Route("reflect" if may_reflect else "retrieve", "the last search was empty")
    if not may_reflect and (progress["reflections"] or progress["proposal"] == "reflect"):
        return Route("retrieve", "reflection limit reached")
    if progress["proposal"] == "answer":
        return Route("answer", "the reasoner gave up", "unresolved")
    action: Action = "reflect" if progress["proposal"] == "reflect" else "retrieve"
    return Route(action, "the reasoner's proposal")
