PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

.PHONY: demo test lint test-backends test-real-model bench

demo: .venv/plain
	$(BIN)/memr3 demo

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/plain: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

.venv/test: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e ".[eval,mcp,agents,llamaindex,mem0,zep,qdrant,milvus,postgres]" --group test
	touch $@
