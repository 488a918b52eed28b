"""The `memr3` command."""

import sys
from typing import NoReturn

__all__ = ["main"]


def main(arguments: list[str] | None = None) -> NoReturn:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["hook"] and not {"-h", "--help"} & set(arguments):
        from memr3.integrations.coding import hook

        hook.main(arguments[1:])
    from memr3.cli import app

    app.main(arguments)
