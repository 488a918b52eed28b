"""A display that is redrawn at each step of a stream."""

import sys
from collections.abc import AsyncIterable, Awaitable, Iterable
from types import TracebackType
from typing import Any, Self, overload

from memr3.errors import InputError, MemR3Error
from memr3.types import Answer, Step
from memr3.viz.pages import answer_html
from memr3.viz.trace import INTERRUPTED, RUNNING, Status, answer_so_far

_USAGE = "live takes a fresh stream of steps, as in live(controller.stream(question))."


@overload
def live(steps: Iterable[Step]) -> Answer: ...
@overload
def live(steps: AsyncIterable[Step]) -> Awaitable[Answer]: ...
def live(steps: Iterable[Step] | AsyncIterable[Step]) -> Answer | Awaitable[Answer]:
    """Draw a run in a notebook as it happens, and return its answer.

    Pass `stream(...)`, or `astream(...)` and await the result. Outside IPython nothing is drawn.
    """
    if isinstance(steps, AsyncIterable):
        return _follow(steps)
    if not isinstance(steps, Iterable):
        raise InputError(_USAGE)
    with _Display() as display:
        for step in steps:
            display.add(step)
        return display.result()


async def _follow(steps: AsyncIterable[Step]) -> Answer:
    with _Display() as display:
        async for step in steps:
            display.add(step)
        return display.result()


class _Display:
    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._handle: Any = None

    def __enter__(self) -> Self:
        self._draw(answer_so_far(self._steps), RUNNING)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if isinstance(error, MemR3Error) and error.partial:
            self._draw(error.partial)
        elif error:
            self._draw(answer_so_far(self._steps), INTERRUPTED)

    def add(self, step: Step) -> None:
        if not isinstance(step, Step):
            raise InputError(_USAGE)
        self._steps.append(step)
        if step.answer:
            self._draw(step.answer)
        else:
            self._draw(answer_so_far(self._steps), RUNNING)

    def result(self) -> Answer:
        if not self._steps or (answer := self._steps[-1].answer) is None:
            raise InputError(f"the steps ended with no answer. {_USAGE}")
        return answer

    def _draw(self, answer: Answer, status: Status | None = None) -> None:
        ipython = sys.modules.get("IPython")  # a notebook has loaded it already
        if ipython is None or ipython.get_ipython() is None:
            return
        from IPython.display import display

        summary = f"{status.label}, after step {len(answer.steps)}" if status else answer.text
        data = {"text/html": answer_html(answer, status), "text/plain": summary}
        if self._handle is None:
            self._handle = display(data, raw=True, display_id=True)
        else:
            self._handle.update(data, raw=True)
