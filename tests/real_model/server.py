"""A SmolLM2 model behind llama.cpp's server, on loopback.

The first use installs the server with micromamba and converts the model, all under
MEMR3_TEST_MODEL_DIR. To keep one running by hand: python -m tests.real_model.server
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

NAME, SMALLEST = "smollm2-360m", "smollm2-135m"
REPOS = {
    NAME: "HuggingFaceTB/SmolLM2-360M-Instruct",
    SMALLEST: "HuggingFaceTB/SmolLM2-135M-Instruct",
}
FOLDER = Path(
    os.environ.get("MEMR3_TEST_MODEL_DIR") or Path(tempfile.gettempdir(), "memr3-real-model")
)


def server_program():
    program = FOLDER / "llama/bin/llama-server"
    if program.exists():
        return program
    if installed := shutil.which("llama-server"):
        return installed
    if not shutil.which("micromamba"):
        raise RuntimeError("this needs llama-server, or micromamba to install it, on the PATH")
    create = ["micromamba", "create", "-qy", "-p", FOLDER / "llama", "-c", "conda-forge"]
    subprocess.run([*create, "llama.cpp=*=cpu*"], check=True)
    return program


def model_file(name):
    model = FOLDER / f"{name}.gguf"
    if not model.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        packages = ["gguf", "safetensors", "ml_dtypes", "huggingface_hub"]
        run = [sys.executable, "-m", "uv", "run", "-q", "--no-project", "--isolated"]
        run += [f"--with={package}" for package in packages]
        convert = ["python", Path(__file__).with_name("convert.py"), REPOS[name], model]
        environment = {"HF_HUB_CACHE": str(FOLDER / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        subprocess.run([*run, *convert], check=True, env={**os.environ, **environment})
    return model


@contextmanager
def llama_server(name=NAME, *, context=4096, threads=2):
    """Yield the base URL of a running server."""
    command = [server_program(), "-m", model_file(name), "--alias", name, "--offline", "-np", "1"]
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command += ["--host", "127.0.0.1", "--port", str(port), "-c", str(context), "-t", str(threads)]
    log = FOLDER / f"server-{port}.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
    try:
        _wait_until_ready(process, f"http://127.0.0.1:{port}/health", log)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def _wait_until_ready(process, health, log):
    give_up = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < give_up:
        with suppress(OSError), urllib.request.urlopen(health, timeout=5):
            return
        time.sleep(0.2)
    raise RuntimeError(f"llama-server did not start; see {log}")


if __name__ == "__main__":
    with llama_server() as url, suppress(KeyboardInterrupt):
        print(f"--model {NAME} --base-url {url}", flush=True)
        while True:
            time.sleep(3600)
