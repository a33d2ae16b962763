PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-reference lint benchmark install
.DELETE_ON_ERROR:

demo: $(VENV)/.demo
	$(BIN)/python examples/digits.py

# Only Model Garden's decoder is used, and its pins would clash. Its test skips without it.
test: $(VENV)/.dev
	-$(BIN)/pip install --quiet --no-deps tf-models-official==2.20.0
	$(BIN)/pytest -n auto --dist loadfile

test-reference: $(VENV)/.dev
	RECORDLOOM_CODEC=reference $(BIN)/pytest -n auto --dist loadfile tests/records \
	  tests/builders/test_write.py tests/pipelines/test_dataset.py \
	  tests/pipelines/parsers/test_foreign_values.py tests/project/test_stored_format.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p recordloom

# Only tfx-bsl's compiled coder is used, and its pins would clash with the other peers.
benchmark: $(VENV)/.dev
	$(BIN)/pip install --quiet --no-deps tfx-bsl==1.21.0
	$(BIN)/python benchmarks/run.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Everything runs against the built wheel, so a file that the wheel lacks fails here first.
install: | $(BIN)/python
	rm -rf build/lib* build/temp* build/bdist* build/wheel
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir build/wheel .
	$(BIN)/pip install --quiet --no-deps --force-reinstall build/wheel/*.whl

$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: pyproject.toml | install
	$(BIN)/pip install "$$(echo build/wheel/*.whl)[$*]"
	touch $@

include tests/core/checks.mk
