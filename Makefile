PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint bundle

demo: $(VENV)/installed
	$(BIN)/metercast demo $(ARGS)

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For a server with no internet, and the same Python version and processor as this machine.
bundle: $(BIN)/python
	rm -rf dist/bundle
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check --constraint constraints.txt --wheel-dir dist/bundle .
	cp deploy/metercast.service config.toml dist/bundle/

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV). The first time takes a few minutes."
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV). The first time takes a few minutes."
	$(INSTALL) --no-compile --editable '.[dev]'
	touch $@ $(VENV)/installed
