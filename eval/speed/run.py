"""The speed table of docs/results.md. Name benchmarks to run only those.

The first run builds stores in the user cache folder, which takes minutes and about 2 GB.
"""

import sys

import memr3  # noqa: F401  first, since it switches onnxruntime's telemetry off

# isort: split
import hooks
import overhead
import pooling
import postgres
import rivals
import scaling
import searching
import serving
import shortlist
import sizes
import token_keys
import turns
import writing
from timing import HEADING

BENCHMARKS = {
    "hybrid": searching.hybrid,
    "million": searching.million,
    "sizes": sizes.measure,
    "add": searching.add_then_search,
    "import": writing.importing,
    "embedding": writing.embedding,
    "keys": token_keys.compare,
    "controller": overhead.controller,
    "middleware": turns.middleware,
    "help": overhead.help_page,
    "hook": hooks.events,
    "cold": searching.cold_start,
    "stalls": scaling.stalls,
    "forget": scaling.forget_later,
    "reading": scaling.reading,
    "long-message": scaling.long_message,
    "where": scaling.where,
    "http": serving.overhead,
    "failover": serving.failover,
    "pg-search": postgres.warm_search,
    "pg-first": postgres.first_search,
    "pg-import": postgres.importing,
    "shortlist": shortlist.recall,
    "pool": pooling.compare,
    "rivals": rivals.compare,
    "pg-turns": postgres.chat_turns,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"No benchmark {min(unknown)}. There are: {', '.join(BENCHMARKS)}.")
    print(HEADING)
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
