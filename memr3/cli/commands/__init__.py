"""One module for each command, named after it, with a function `command`.

All of them load for `--help`, so each imports what is heavy inside its function.
"""
