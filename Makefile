PYTHON ?= python3
BIN := .venv/bin
# Otherwise npm would report the installed packages to its registry, and look for updates.
NPM := npm --no-audit --no-fund --no-update-notifier

.PHONY: install run quick test lint lint-js

install: .venv/installed

run: .venv/installed
	$(BIN)/prunescope serve $(ARGS)

quick: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup -m "not slow" $(ARGS)

# In the order of the files, the browser's tests start first. They take one worker longest.
test: lint
	$(BIN)/python -m scripts.chromium
	$(BIN)/python -m compileall -q app methods viewers prunescope scripts
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

# `mypy .` would skip app.py, which the app/ folder shadows.
lint: .venv/installed-dev lint-js
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p prunescope -p scripts -p benchmarks
	$(BIN)/mypy app.py
	$(BIN)/lint-imports

lint-js: node_modules/.package-lock.json
	$(NPM) run lint

node_modules/.package-lock.json: package.json package-lock.json
	@command -v npm >/dev/null || { echo "The JavaScript checks need Node.js 20 or later."; exit 1; }
	$(NPM) ci --ignore-scripts
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m scripts.cpu_torch
	$(BIN)/python -m pip install -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@
