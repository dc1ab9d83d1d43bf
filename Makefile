PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
PYTEST := PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pytest --numprocesses=2 --dist=loadscope --no-loadscope-reorder
QUICK := tests/model tests/engine tests/api tests/compat/test_recorded.py

.PHONY: lab quick test extended lint mutation bench tutorials releases lock

lab: $(READY)
	$(BIN)/jupyter lab notebooks/01-quickstart.ipynb $(if $(filter 0,$(shell id -u)),--allow-root)

quick: $(READY)
	$(PYTEST) -m "not slow and not extended" $(QUICK)

test: $(READY)
	$(BIN)/python -m tests.programs
	$(PYTEST)

extended: $(READY)
	$(PYTEST) -m extended

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks

mutation: $(READY)
	$(BIN)/python -m tests.mutation

tutorials: $(READY)
	$(BIN)/python -m tests.tutorials

releases: $(READY)
	$(BIN)/python -m tests.releases.names
	$(BIN)/python -m tests.releases.matrix
	$(BIN)/python -m tests.releases.providers

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file requirements-dev.lock pyproject.toml

$(READY): pyproject.toml requirements-dev.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv --constraints requirements-dev.lock --editable ".[dev]"
	touch $@
