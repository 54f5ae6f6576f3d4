PYTHON ?= python3
SUITE ?= default
FOR_PYTHON ?= 3.12
FOR_MACHINE ?= x86_64
BIN := .venv/bin
BIOME := .venv/node_modules/.bin/biome
MEYDA := .venv/node_modules/meyda/package.json
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup

.PHONY: run lint test test-quick browser bench gpu-wheels gpu-check

run: .venv/installed
	$(BIN)/spectrobench run $(SUITE)

test: lint browser $(MEYDA)
	$(PYTEST)

# For every commit: all linters, and the tests that are not marked slow.
test-quick: lint
	$(PYTEST) -m "not slow"

lint: .venv/installed-test $(BIOME)
	$(BIOME) check --error-on-warnings
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m compileall -q verify  # once, and not in each of the tests' processes

bench: .venv/installed-test browser
	for name in faults targets cost front_ends diagnosis repeat publish gate ports streams kernels; do $(BIN)/python -m perf.$$name || exit; done

gpu-wheels:
	$(PYTHON) -m perf.gpu.wheels $(FOR_PYTHON) $(FOR_MACHINE)

# Installs nothing, so it needs no network. Runs PYTHON if that is given, else .venv's if `make test` has filled it.
ifeq ($(origin PYTHON),file)
gpu-check: PYTHON := $(if $(wildcard .venv/installed-test),$(BIN)/python,$(PYTHON))
endif
gpu-check:
	"$(PYTHON)" -m perf.gpu.check $(if $(OUT),--out "$$OUT") $(if $(STEPS),--steps $(STEPS)) \
		$(if $(LIMIT),--seconds $(LIMIT))

# A Chromium on PATH will do. Otherwise the system's package where we may install it, or Playwright's own.
browser: .venv/installed-test
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium; } \
		|| $(BIN)/playwright install chromium

# One command installs both, since npm removes the unsaved packages that it is not given.
$(BIOME) $(MEYDA): | $(BIN)/python
	npm install --silent --no-save --no-package-lock --ignore-scripts --prefix .venv @biomejs/biome@2.3.11 meyda@5.6.3

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch .venv/installed $@
