PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BIOME := 2.6.13

.PHONY: demo test lint bench

demo: $(VENV)/.demo
	$(BIN)/facespace demo

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @biomejs/biome@$(BIOME) ci

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/speed.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One marker file for each extra that has been installed.
$(VENV)/.demo $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
