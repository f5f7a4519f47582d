PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
# Tests start refbot many times, and must not compile it each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-slow bench bench-apps bench-noise bench-report screenshots schema lock

demo: .venv/test
	$(BIN)/refbot demo

test: .venv/test
	$(BIN)/pytest -q -n auto --dist worksteal -m "not real and not slow"

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: .venv/lint
	$(BIN)/pytest -q -n 3 --dist loadgroup --durations 10 -m "real or slow"

bench: .venv/test
	$(BIN)/python -m bench.speed
	$(BIN)/python -m bench.weeks

bench-apps: .venv/test
	$(BIN)/python -m bench.apps

bench-noise: .venv/test
	$(BIN)/python -m bench.noise

bench-report: .venv/lint
	$(BIN)/python -m bench.report

screenshots: .venv/lint
	$(BIN)/python -m bench.screenshots docs

schema: .venv/test
	$(BIN)/refbot schema > refbot.schema.json
	$(BIN)/python .ci/write-host-action > host/action.yml

# Needs uv. Pins with hashes, and no registry's address.
LOCK := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
lock:
	$(LOCK) pyproject.toml -o requirements/runtime.txt
	$(LOCK) pyproject.toml --group test -c requirements/runtime.txt -o requirements/test.txt
	$(LOCK) --group installer -o requirements/installer.txt
	$(LOCK) --group lint -c requirements/test.txt -o requirements/lint.txt

.venv/test: requirements/test.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) --require-hashes -r requirements/test.txt
	$(PIP) --no-deps --no-build-isolation --editable .
	touch $@

.venv/lint: .venv/test requirements/lint.txt
	$(PIP) --require-hashes -r requirements/lint.txt
	touch $@
