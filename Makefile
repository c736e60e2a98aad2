PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/has-raydenoise
	$(BIN)/raydenoise run conf/quickstart.toml --out runs/quickstart

test: .venv/has-test
	$(BIN)/python -m pytest

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/has-benchmarks
	$(BIN)/python benchmarks/table

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-raydenoise: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
