"""The `memr3` command."""

from memr3.cli.app import main

__all__ = ["main"]
