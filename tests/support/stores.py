"""Stores for tests: a cheap embedder, invented messages, and real child processes."""

import json
import multiprocessing
import signal
import sqlite3
import subprocess
import zlib
from contextlib import closing
from datetime import datetime, timedelta

fork = multiprocessing.get_context("fork")  # a child starts warm, in milliseconds
PATIENCE = 60  # seconds

LONG = " ".join(f"Note {n} is about shelf {n} in the old library." for n in range(80))


class HashEmbeddings:
    """A bag of hashed words: texts that share words are near."""

    def __init__(self, model="hash", width=16):
        self.model, self.width, self.seen = model, width, []

    def embed_documents(self, texts):
        self.seen += texts
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        vector = [0.01] * self.width
        for word in text.lower().split():
            vector[zlib.crc32(word.strip(".,?").encode()) % self.width] += 1
        return vector


def chat(count, tag="m"):
    """Message `m7` holds the word `m7w`, in session `s0`, at hour 7 of 2024."""
    return [
        {
            "id": f"{tag}{n}",
            "text": f"We talked about {tag}{n}w and the weather over lunch.",
            "speaker": ("Ana", "Ben")[n % 2],
            "time": (datetime(2024, 1, 1) + timedelta(hours=n)).isoformat(),
            "session": f"s{n // 10}",
        }
        for n in range(count)
    ]


def write_export(path, messages):
    path.write_text("".join(json.dumps({"memr3": 1} | message) + "\n" for message in messages))
    return path


def ids(snippets):
    return [snippet.id for snippet in snippets]


def sql(path, statement):
    """Run a statement as another program would."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def traces(path, *words):
    """Those of the words that are in the bytes of the store or of its side files.

    Another program reads them: closing a file would drop this process's locks on it, and a fork
    would close the store's connections, and so clear its log.
    """
    files = sorted(path.parent.glob(f"{path.name}*"))
    held = subprocess.run(["cat", *files], capture_output=True, check=True).stdout.lower()
    return [word for word in words if word.lower().encode() in held]


class Child:
    """Runs a function in another process."""

    def __init__(self, work, *arguments):
        self._results, sender = fork.Pipe(duplex=False)

        def run():
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
            try:
                sender.send(work(*arguments))
            except BaseException as error:
                sender.send(error)

        self.process = fork.Process(target=run, daemon=True)
        self.process.start()
        sender.close()

    def result(self):
        if not self._results.poll(PATIENCE):
            self.process.kill()
            raise TimeoutError("the child process hangs")
        result = self._results.recv()
        self.process.join()
        if isinstance(result, BaseException):
            raise result
        return result
