PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint benchmark install

demo: $(VENV)/.demo install
	$(BIN)/python examples/digits.py

test: $(VENV)/.dev install
	$(BIN)/pytest -n auto --dist loadfile

lint: $(VENV)/.dev install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p recordloom

# Only tfx-bsl's compiled coder is used, and its pins would clash with the other peers.
benchmark: $(VENV)/.dev install
	$(BIN)/pip install --quiet --no-deps tfx-bsl==1.21.0
	$(BIN)/python benchmarks/run.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install ".[$*]"
	touch $@

# Everything runs against the built wheel, so a file that the wheel lacks fails here first.
install: | $(BIN)/python
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --force-reinstall .
