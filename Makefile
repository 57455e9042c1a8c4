PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: train test test-slow lint results install

train: install
	$(BIN)/hibcg train --config=hibcg --env-config=magent with env_args.map_name=battle_36 t_max=100000

test: install
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4

test-slow: install
	$(BIN)/pytest -m slow

# Mypy does not follow setuptools' package-dir, so it reads a staged install.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/staged .
	cd build/staged && $(abspath $(BIN))/mypy --config-file $(CURDIR)/pyproject.toml -p hibcg

results: install
	$(BIN)/python benchmarks/study

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
