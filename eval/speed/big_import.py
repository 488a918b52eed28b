"""Time and peak memory of `memr3 import --no-embeddings` on invented ChatGPT exports.

    python eval/speed/big_import.py 50 500

Each argument is a size in MB. Runs on Linux and macOS, and needs about six times the largest
size in free disk space.
"""

import json
import os
import random
import subprocess
import sys
import time
import uuid
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

VOCABULARY = 50_000
TURNS = 20


def sentences(rng):
    """Invented words with the long-tailed frequencies of real ones."""
    letters = "etaoinshrdlucmfwyp"
    words = ["".join(rng.choices(letters, k=rng.randint(2, 9))) for _ in range(VOCABULARY)]
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    return [" ".join(rng.choices(words, cum_weights=weights, k=14)) + "." for _ in range(100_000)]


def conversation(rng, pool, start):
    def new_id():
        return str(uuid.UUID(int=rng.getrandbits(128)))

    parent = new_id()
    mapping = {parent: {"id": parent, "message": None, "parent": None, "children": []}}
    for turn in range(TURNS):
        node, role = new_id(), ("user", "assistant")[turn % 2]
        length = rng.randint(1, 3) if role == "user" else rng.randint(4, 30)
        message = {
            "id": node,
            "author": {"role": role, "name": None, "metadata": {}},
            "create_time": start + 30.5 * turn,
            "update_time": None,
            "content": {"content_type": "text", "parts": [" ".join(rng.choices(pool, k=length))]},
            "status": "finished_successfully",
            "end_turn": role == "assistant",
            "weight": 1.0,
            "metadata": {"request_id": new_id(), "model_slug": "invented", "citations": []},
            "recipient": "all",
        }
        mapping[node] = {"id": node, "message": message, "parent": parent, "children": []}
        mapping[parent]["children"].append(node)
        parent = node
    title = rng.choice(pool)[:30]
    return {"title": title, "mapping": mapping, "current_node": parent, "id": new_id()}


def write_export(path, megabytes):
    """Returns how many messages it holds."""
    rng = random.Random(0)
    pool, count = sentences(rng), 0
    with path.open("wb") as out:
        while out.tell() < megabytes * 10**6:
            record = conversation(rng, pool, 1.7e9 + 3600 * count)
            out.write((b"," if count else b"[") + json.dumps(record).encode())
            count += 1
        out.write(b"]")
    return count * TURNS


def measure(megabytes):
    with TemporaryDirectory() as folder:
        export, store = Path(folder, "conversations.json"), Path(folder, "big.db")
        expected = write_export(export, megabytes)
        command = [Path(sys.executable).with_name("memr3"), "import", export, "--db", store]
        start = time.perf_counter()
        with subprocess.Popen(
            [*command, "--no-embeddings", "--json"], stdout=subprocess.PIPE
        ) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status or json.loads(output)["added"] != expected:
            sys.exit(f"The import failed, or did not add {expected:,} messages: {output}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(
            f"{megabytes} MB, {expected:,} messages: {seconds:.1f} s, "
            f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, peak memory {peak / 1e6:.0f} MB, "
            f"store {store.stat().st_size / 1e6:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    for size in sys.argv[1:] or ["50", "500"]:
        measure(int(size))
