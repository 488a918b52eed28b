"""The package as a newcomer gets it: installed outside the checkout, with no extras."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "memr3", folder / "memr3")
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, folder)
    return folder


def install(requirement, folder):
    run(*UV, "venv", "--python", sys.executable, folder / "env")
    run(*UV, "pip", "install", "--python", folder / "env", requirement)
    return folder / "env/bin/memr3"


def test_from_a_wheel_with_no_network_and_empty_caches(source, tmp_path):
    run(*UV, "build", "--wheel", "--out-dir", tmp_path, source)
    command = install(next(tmp_path.glob("*.whl")), tmp_path)
    assert next(tmp_path.glob("env/lib/*/site-packages/memr3/py.typed")).exists()
    with socket.socket() as deaf:  # bound but not listening, so connections are refused
        deaf.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        bare = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "HF_ENDPOINT": hub}
        done = run(command, "demo", cwd=tmp_path, env=bare | {"PATH": os.environ["PATH"]})
    assert "Harbour Aquarium" in done.stdout and "19 May 2024" in done.stdout
    [warning] = done.stderr.splitlines()
    assert warning.startswith("Warning: ") and "words only" in warning


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_from_a_git_url(source, tmp_path):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in ["init"], ["add", "."], ["commit", "--message", "test"]:
        run(*git, *step)
    done = run(install(f"memr3 @ git+{source.as_uri()}", tmp_path), "demo", cwd=tmp_path)
    assert "Harbour Aquarium" in done.stdout and "Warning" not in done.stderr


def test_with_the_lowest_versions_that_it_declares(source, tmp_path):
    run(*UV, "venv", "--python", sys.executable, tmp_path / "env")
    lowest = ["--resolution", "lowest-direct", "--only-binary", ":all:", "--extra", "mcp"]
    run(
        *UV,
        "pip",
        "install",
        "--python",
        tmp_path / "env",
        *lowest,
        "-r",
        source / "pyproject.toml",
    )
    run(*UV, "pip", "install", "--python", tmp_path / "env", "--no-deps", source)
    shutil.copytree(ROOT / "tests/support", tmp_path / "tests/support")
    plain = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = run(tmp_path / "env/bin/python", "-m", "tests.support.smoke", cwd=tmp_path, env=plain)
    assert "Porto" in done.stdout and "words only" not in done.stderr
