"""The commands of the Dockerfile and compose.yaml, with no container and on loopback only."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.http_server import in_process
from tests.support.postgres import PASSWORD

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.engines


def instructions(name):
    return re.findall(rf"^{name} (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


@pytest.mark.timeout(600)
def test_install_start_and_health(tmp_path, postgres_server):
    for *sources, target in map(shlex.split, instructions("COPY")):
        (tmp_path / "src").mkdir(exist_ok=True)
        for source in sources:
            assert f"!{source}\n" in (ROOT / ".dockerignore").read_text()
            copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
            copy(ROOT / source, f"{tmp_path}{target}")
    uv, programs = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "env/bin"
    requirement = shlex.split(instructions("RUN pip install")[0])[-1]
    subprocess.check_call([*uv, "venv", "--python", sys.executable, programs.parent])
    subprocess.check_call(
        [*uv, "pip", "install", "-p", programs.parent, f"{tmp_path}{requirement}"]
    )

    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    given, database = services["memr3"]["environment"], services["postgres"]["environment"]
    here = {"POSTGRES_PASSWORD": PASSWORD}
    env = {
        name: re.sub(r"\$\{(\w+):[?-](.*)\}", lambda m: here.get(m[1], m[2]), value)
        for name, value in given.items()
    }
    role, name = database["POSTGRES_USER"], database["POSTGRES_DB"]
    assert env["MEMR3_DB"] == f"postgresql://{role}@postgres/{name}"
    env["MEMR3_DB"] = postgres_server.new_url().replace(f":{PASSWORD}", "")
    env |= {"PATH": f"{programs}{os.pathsep}{os.defpath}", "HOME": str(tmp_path)}
    env["MEMR3_NO_EMBEDDINGS"] = "1"

    command = [word.replace("0.0.0.0", "127.0.0.1") for word in json.loads(instructions("CMD")[0])]
    with in_process(command=command, env=env, cwd=tmp_path) as (process, url, _):
        health = instructions("HEALTHCHECK CMD")[0].replace("http://127.0.0.1:8033", url)
        assert url in health
        subprocess.check_call(json.loads(health), env=env)
        key = subprocess.check_output(["memr3", "keys", "add", "--user", "ana"], env=env, text=True)
        headers = {"Authorization": f"Bearer {key.strip()}", "Host": "memr3:8033"}
        with httpx.Client(base_url=url, headers=headers, timeout=120) as ana:
            ana.post("/v1/users/ana/messages", json={"messages": ["I live in Porto."]})
            assert "Porto" in ana.get("/chats").text
    assert process.returncode == 0
