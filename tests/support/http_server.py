"""`memr3 serve` on loopback: on a thread, or as a process of its own."""

import asyncio
import signal
import ssl
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from urllib.parse import quote

import httpx

from memr3.server.app import build_app, build_uvicorn, listen
from memr3.server.service import Service

TOKEN = "the-token-of-this-run"


class Served:
    def __init__(self, service, app, url):
        self.service, self.app, self.url = service, app, url
        self.memory, self.keys = service.memory, service.memory.keys

    def client(self, key=None, path=""):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        options = {"timeout": 120, "trust_env": False, "verify": False}  # there is no TLS to load
        return httpx.Client(base_url=self.url + path, headers=headers, **options)

    def client_of(self, user):
        return self.client(self.keys.add(user), f"/v1/users/{quote(user, safe='')}")


@contextmanager
def on_thread(memory, *, hosts=(), rate=10**6, **settings):
    service = Service(memory, **settings)
    server = build_uvicorn(app := build_app(service, TOKEN, hosts, rate))
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Served(service, app, url)
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def tls_proxy(url, folder):
    """Yields an https URL on loopback that leads to the server. Its certificate is self-signed."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def forward(reader, writer):
        replies, requests = await asyncio.open_connection("127.0.0.1", url.rpartition(":")[2])
        with suppress(asyncio.CancelledError):
            await asyncio.gather(copy(reader, requests), copy(replies, writer))
        writer.transport.abort()  # or the browser would wait on a connection that it had kept

    async def serve():
        proxy = await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context)
        port.set_result(proxy.sockets[0].getsockname()[1])
        await asyncio.wrap_future(ended)
        proxy.close()

    port, ended = Future(), Future()
    (thread := threading.Thread(target=lambda: asyncio.run(serve()))).start()
    try:
        yield f"https://127.0.0.1:{port.result(30)}"
    finally:
        ended.set_result(None)
        thread.join()


@contextmanager
def in_process(*arguments, command=(sys.executable, "-m", "memr3", "serve"), **options):
    """Yields the process, its URL, and its token if it printed one."""
    words = [*command, *map(str, arguments), "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            url, _, token = process.stdout.readline().strip().partition("?token=")
            assert url, "the server did not start"
            yield process, url.rstrip("/"), token
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait(120)
