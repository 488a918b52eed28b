PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
# PostgreSQL will not run as root, so for root it goes where another user can read it.
POSTGRES ?= $(if $(filter 0,$(shell id -u)),/var/cache/memr3,$(CURDIR)/.cache)/postgres
PGBOUNCER ?= $(or $(shell command -v pgbouncer),$(dir $(POSTGRES))pgbouncer/run)
AGENTS ?= $(CURDIR)/.cache/agents
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)

.PHONY: demo test lint test-backends compare-backends test-real-model test-agents bench

demo: .venv/plain
	$(BIN)/memr3 demo

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile

test-backends: .venv/backends $(POSTGRES)/bin/initdb $(PGBOUNCER)
	MEMR3_TEST_POSTGRES=$(POSTGRES)/bin MEMR3_TEST_PGBOUNCER=$(PGBOUNCER) \
		$(BIN)/pytest -q -m engines

compare-backends: .venv/backends $(POSTGRES)/bin/initdb
	MEMR3_TEST_POSTGRES=$(POSTGRES)/bin $(BIN)/python -m tests.backends.servers \
		$(BIN)/python backends/compare.py $(DATA) --all

test-real-model: .venv/test
	$(BIN)/pytest -q -m real_model

test-agents: .venv/test $(AGENTS)/node_modules/.bin/gemini
	MEMR3_TEST_AGENTS=$(AGENTS)/node_modules/.bin MEMR3_TEST_RECORD=$(RECORD) \
		$(BIN)/pytest -q -m real_agents tests/coding_agents

bench: .venv/test $(POSTGRES)/bin/initdb
	MEMR3_TEST_POSTGRES=$(POSTGRES)/bin $(BIN)/python eval/speed/run.py $(ONLY)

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
	$(INSTALL) -e ".[eval,mcp,server,llamaindex,mem0,zep,qdrant,milvus,postgres]" --group test
	touch $@

.venv/backends: .venv/test
	$(INSTALL) --group backends
	touch $@

$(AGENTS)/node_modules/.bin/gemini:
	npm install --silent --no-audit --no-fund --prefix $(AGENTS) \
		@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0

$(POSTGRES)/bin/initdb:
	$(if $(CONDA),,$(error Install micromamba, or set POSTGRES to a PostgreSQL that has pgvector))
	$(CONDA) create --quiet --yes --prefix $(POSTGRES) --override-channels --channel conda-forge \
		postgresql "pgvector>=0.8"

# Debian's package is unpacked, not installed, so that no service starts.
%/pgbouncer/run:
	$(if $(shell command -v apt-get),,$(error Install PgBouncer, or set PGBOUNCER to its program))
	mkdir -p $(@D)
	apt-cache show pgbouncer >/dev/null 2>&1 || apt-get update -qq
	cd $(@D) && apt-get download -qq pgbouncer \
		$$(apt-cache depends pgbouncer | awk '/Depends: lib(event|c-?ares)/ {print $$2}')
	cd $(@D) && for deb in *.deb; do dpkg -x $$deb . && rm $$deb; done
	printf '#!/bin/sh\nLD_LIBRARY_PATH=%s exec %s "$$@"\n' \
		"$$(echo $(@D)/usr/lib/*-linux-*)" $(@D)/usr/sbin/pgbouncer >$@
	chmod +x $@
