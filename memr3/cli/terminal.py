"""Writing to a terminal. Results go to stdout, and progress to stderr."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import typer

from memr3.core.locations import without_passwords
from memr3.core.printable import one_line, printable


def say(text: str = "", *, indent: int = 0, err: bool = False, **style: Any) -> None:
    """Print one line. `style` is that of `typer.style`, and applies only on a terminal."""
    typer.secho(" " * indent + one_line(text), err=err, **style)


def say_block(text: str, *, indent: int = 0, **style: Any) -> None:
    """Print text with its own lines and indentation, as code needs."""
    for line in printable(text).strip("\n").split("\n"):
        typer.secho(line and " " * indent + line, **style)


def say_json(data: Any, indent: int | None = 2) -> None:
    """Print data, which may hold models and times, as JSON in ASCII."""

    def plain(value: Any) -> Any:
        return value.isoformat() if isinstance(value, datetime) else value.model_dump(mode="json")

    print(json.dumps(data, indent=indent, default=plain), flush=True)


def say_result(as_json: bool, data: Any, words: str) -> None:
    """Print what a command did on one line, as JSON or in words."""
    if as_json:
        say_json(data, indent=None)
    else:
        say(words)


def agrees(question: str) -> bool:
    """Ask on stderr. Anything but a yes, such as the end of the input, is a no."""
    typer.echo(one_line(f"{question} [y/N]") + " ", nl=False, err=True)
    try:
        return input().strip().lower() in ("y", "yes")
    except EOFError:
        typer.echo(err=True)
        return False


def say_error(message: str) -> None:
    print(f"Error: {one_line(without_passwords(message))}", file=sys.stderr)


def warn(message: str) -> None:
    print(f"Warning: {one_line(without_passwords(message))}", file=sys.stderr)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of (done, total). Off a terminal, the bar prints once, at its end."""
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), redirect_stdout=False, speed_estimate_period=600)
    task = bar.add_task(title, total=None)

    def update(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        bar.start()  # not before there is work to show

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
