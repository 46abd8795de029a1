PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/has-base
	$(BIN)/nearkin demo

test: $(VENV)/has-dev
	$(BIN)/pytest -n auto

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pick cases by name, for example: make bench CASES="glove gaussian"
bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(CASES)

$(VENV)/has-base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/has-%: $(VENV)/has-base
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
