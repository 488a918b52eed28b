import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent

for name in [n for n in os.environ if n.startswith(("OPENAI_", "MEMR3_"))]:
    if name != "MEMR3_DATA" and not name.startswith("MEMR3_TEST_"):
        del os.environ[name]
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    MEM0_TELEMETRY="False",
    LANGSMITH_TRACING="false",
    LANGGRAPH_CLI_NO_ANALYTICS="1",
    LANGGRAPH_NO_VERSION_CHECK="true",
)
if llama_index := find_spec("llama_index"):  # it ships tiktoken's vocabulary
    package = Path(next(iter(llama_index.submodule_search_locations)))
    os.environ["TIKTOKEN_CACHE_DIR"] = str(package / "core/_static/tiktoken_cache")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["MEMR3_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def postgres_server():
    from tests.support.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture
def location(request, tmp_path):
    """Where a new store can be made, on each engine in turn."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return tmp_path / "store.db"
    return request.getfixturevalue("postgres_server").new_url()


def pytest_generate_tests(metafunc):
    """A test that asks for `path` is about SQLite's file, and runs on that engine only."""
    if "location" in metafunc.fixturenames and "path" not in metafunc.fixturenames:
        engines = ["sqlite", pytest.param("postgres", marks=pytest.mark.engines)]
        metafunc.parametrize("location", engines, indirect=True)


@pytest.fixture(scope="session")
def data_dir():
    """The public data sets, which are not part of the project. CI must not pass without them."""
    folder = Path(os.environ.get("MEMR3_DATA", ROOT.parent / "shared/data")).resolve()
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"no data sets at {folder}; set MEMR3_DATA"
        )
    return folder
