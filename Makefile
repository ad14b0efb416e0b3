PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint benchmark

demo: $(VENV)/.product
	$(BIN)/lapis-sim run examples/pool.toml

test: $(VENV)/.tools
	$(BIN)/pytest -q -rs -n auto

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.product
	$(BIN)/python benchmarks/run.py

$(VENV)/.product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	$(BIN)/python -m compileall -q lapis_sim
	touch $@

$(VENV)/.tools: $(VENV)/.product
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[all,dev]'
	touch $@
