"""Writing to a terminal. Results go to stdout, and progress to stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from memr3.printable import one_line


def say(text: str = "", *, indent: int = 0, err: bool = False, **style: Any) -> None:
    """Print one line. `style` is that of `typer.style`, and applies only on a terminal."""
    typer.secho(" " * indent + one_line(text), err=err, **style)


def warn(message: str) -> None:
    print(f"Warning: {one_line(message)}", file=sys.stderr)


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
