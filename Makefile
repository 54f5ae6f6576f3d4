PYTHON ?= python3
SUITE ?= default
BIN := .venv/bin

.PHONY: run test browser bench gpu-check schema

run: .venv/installed
	$(BIN)/spectrobench run $(SUITE)

test: .venv/installed-test browser
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadgroup

bench: .venv/installed-test browser
	for name in faults targets builtin publish gate; do $(BIN)/python -m perf.$$name || exit; done

schema: .venv/installed
	$(BIN)/python -c "from spectrobench.suite.schema import json_schema; print(json_schema(), end='')" \
		> verify/spectrobench/suite/suite.schema.json

# Uses PYTHON as it is if that has the dependencies, so it needs no network there.
gpu-check:
	PYTHON="$(PYTHON)" MAKE="$(MAKE)" bash perf/gpu-check.sh

# A Chromium on PATH will do. Otherwise the system's package where we may install it, or Playwright's own.
browser: .venv/installed-test
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium; } \
		|| $(BIN)/playwright install chromium

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch .venv/installed $@
