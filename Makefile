# Each target sets up what it needs in .venv.

PYTHON ?= python3
WORKERS ?= 2
BIN := .venv/bin

.PHONY: run test lint generated

run: .venv/installed-core
	$(BIN)/kernelgen demo

test: .venv/installed-test
	$(BIN)/python -m pytest -n $(WORKERS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generated: .venv/installed-core
	$(BIN)/python generated/examples.py

# The test is for pip, which is missing if an earlier attempt lacked Debian's python3-venv.
$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed-core: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/installed-test: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	@touch $@

# mypy reads the types of the optional libraries, which the test extra brings.
.venv/installed-lint: .venv/installed-test
	$(BIN)/python -m pip install --quiet --editable ".[lint]"
	@touch $@
