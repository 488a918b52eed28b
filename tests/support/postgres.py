"""A real PostgreSQL and a real PgBouncer, on loopback."""

import itertools
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psycopg

PASSWORD = "s3cret-Pw"
_OWNER = "nobody" if os.geteuid() == 0 else None  # neither server will run as root


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def counting():
    """Count this process's "trips" to a server, and its "statements" but BEGIN, SET and COMMIT."""
    counts = Counter()

    def counted(kind, name):
        def call(self, query="", *values, **options):
            text = query.decode() if isinstance(query, bytes) else str(query)
            parts = filter(None, map(str.strip, text.split(";")))
            counts["statements"] += sum(not re.match("BEGIN|SET|COMMIT", part) for part in parts)
            counts["trips"] += 1
            return real(self, *[query][: bool(query)], *values, **options)

        real = getattr(kind, name)
        return patch.object(kind, name, call)

    cursor, connection = psycopg.Cursor, psycopg.Connection
    with counted(cursor, "execute"), counted(cursor, "copy"), counted(connection, "commit"):
        yield counts


class Postgres:
    """A new cluster, from the programs in MEMR3_TEST_POSTGRES.

    The role "app" has a password and no privilege but to make schemas in the database "app".
    """

    def __init__(self, options="-F"):
        programs = os.environ.get("MEMR3_TEST_POSTGRES")
        assert programs, "set MEMR3_TEST_POSTGRES to PostgreSQL's bin folder, or use make"
        self.programs, self.port, self._options = Path(programs).absolute(), free_port(), options
        self.admin_url = f"postgresql://memr3@127.0.0.1:{self.port}/postgres"
        self.url = f"postgresql://app:{PASSWORD}@127.0.0.1:{self.port}/app"
        self._schemas = itertools.count()

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="memr3-pg-"))
        if _OWNER:
            shutil.chown(self.folder, _OWNER)
        initdb = [
            self.programs / "initdb",
            "-D",
            "data",
            "-U",
            "memr3",
            "-E",
            "UTF8",
            "-A",
            "trust",
        ]
        self._spawn(*initdb, "--no-sync", "--no-locale").wait()
        (self.folder / "data/pg_hba.conf").write_text(
            "host all memr3 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        self.start()
        with psycopg.connect(self.admin_url, autocommit=True) as db:
            db.execute(f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'")
            # A language's collation, so that an order which leans on the server's shows.
            db.execute("CREATE DATABASE app TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
            db.execute("GRANT CREATE ON DATABASE app TO app")
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def new_url(self):
        """For a store of its own."""
        return f"{self.url}?schema=store_{next(self._schemas)}"

    def sql(self, statement, url=""):
        """Run it as the superuser, in the schema of the store at `url`."""
        options = f"-c search_path={url.partition('schema=')[2].partition('&')[0] or 'memr3'}"
        with psycopg.connect(self.admin_url, dbname="app", options=options, autocommit=True) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        options = f"-D data -h 127.0.0.1 -p {self.port} -c timezone=Asia/Tokyo {self._options}"
        self._server = self._serve(
            [self.programs / "postgres", "-k", "", *options.split()], self.admin_url
        )

    def stop(self, how=signal.SIGINT):
        self._server.send_signal(how)
        self._server.wait()

    def kill(self):
        """SIGKILL for the server and each of its processes."""
        self._server.send_signal(signal.SIGSTOP)
        listing = ["pgrep", "-P", str(self._server.pid)]
        for child in subprocess.run(listing, capture_output=True).stdout.split():
            with suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGKILL)
        self.stop(signal.SIGKILL)

    @contextmanager
    def pgbouncer(self):
        """Yield its port. It lends two server connections, for a transaction at a time."""
        program = os.environ.get("MEMR3_TEST_PGBOUNCER") or shutil.which("pgbouncer")
        assert program, "install PgBouncer, or run make test-backends"
        port = free_port()
        (self.folder / "users.txt").write_text(f'"app" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\napp = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users.txt\npool_mode = transaction\n"
            "default_pool_size = 2\nserver_round_robin = 1\n"
            "server_reset_query = DISCARD ALL\nserver_reset_query_always = 1\n"
        )
        url = self.url.replace(str(self.port), str(port))
        bouncer = self._serve([Path(program).absolute(), "pgbouncer.ini"], url)
        try:
            yield port
        finally:
            bouncer.kill()
            bouncer.wait()

    def _spawn(self, *command):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(command, user=_OWNER, cwd=self.folder, stdout=log, stderr=log)

    def _serve(self, command, url):
        process, deadline = self._spawn(*command), time.monotonic() + 120
        while time.monotonic() < deadline:
            with suppress(psycopg.OperationalError), psycopg.connect(url):
                return process
            time.sleep(0.05)
            if process.poll() is not None:  # a killed server's processes may not be gone yet
                process = self._spawn(*command)
        process.kill()
        raise TimeoutError((self.folder / "log").read_text()[-2000:])
