"""Lists the commands, and turns a user's mistake into one line."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from itertools import chain
from typing import Annotated, Any, NoReturn

import typer

import memr3
from memr3.cli.commands import asking, coding, editing, eval, files, listing, notes, serving
from memr3.cli.terminal import say_error, warn
from memr3.core.errors import MemR3Error

_HELP = """Find things in an assistant's long-term memory, with evidence you can check.

\b
Start here:
  memr3 demo
  memr3 import chat.json
  memr3 ask "Where does Ana live?"
"""
_COMMANDS: list[list[Callable[..., None]]] = [
    [asking.demo, asking.ask, asking.search, asking.chat],
    [files.import_, files.index, files.export, files.copy],
    [listing.list_, listing.show],
    [editing.correct, editing.forget, editing.purge, editing.pin, editing.prune],
    [notes.names, editing.dismiss, notes.consolidate, notes.facts],
    [serving.serve, serving.keys, serving.mcp],
    [coding.install, coding.hook, coding.mask],
]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"memr3 {memr3.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None: ...


def build_app() -> typer.Typer:
    # Plain help: formatting it with rich would double the time that `--help` takes.
    app = typer.Typer(
        help=_HELP,
        callback=_root,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in chain(*_COMMANDS):
        app.command(command.__name__.rstrip("_"))(_with_flag_groups(command))
    app.command("eval")(eval.command)
    return app


def _with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each field of a dataclass parameter as a flag, and give the command the group."""
    declared = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in declared if is_dataclass(p.annotation)}
    flags = [one for one in declared if one.name not in groups]
    for group in groups.values():
        flags += inspect.signature(group).parameters.values()

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    flags = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags]
    run.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run


def main(arguments: list[str] | None = None) -> NoReturn:
    arguments = sys.argv[1:] if arguments is None else arguments
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            status = build_app()(arguments or ["--help"], "memr3", standalone_mode=False)
        sys.stdout.flush()
    except MemR3Error as error:
        _fail(str(error), 1)
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(130)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(0)
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer keeps its usage errors' class private
            raise
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "memr3"
        _fail(f"{error.format_message()} See: {command} --help", 2)
    sys.exit(status or 0)


def _fail(message: str, status: int) -> NoReturn:
    say_error(message)
    sys.exit(status)
