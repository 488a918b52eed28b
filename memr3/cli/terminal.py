"""Writing to a terminal. Results go to stdout, and progress to stderr."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

# Control and direction codes in stored text could redraw or reorder the screen.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """One line that is safe to print."""
    return _CONTROL.sub("\ufffd", " ".join(text.split()))


def say(text: str = "", *, indent: int = 0, err: bool = False, **style: Any) -> None:
    """Print one line. `style` is that of `typer.style`, and applies only on a terminal."""
    typer.secho(" " * indent + plain(text), err=err, **style)


def warn(message: str) -> None:
    print(f"Warning: {plain(message)}", file=sys.stderr)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of (done, total). Off a terminal, the bar prints once, at its end."""
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), redirect_stdout=False)
    task = bar.add_task(title, total=None)

    def update(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        bar.start()  # not before there is work to show

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
