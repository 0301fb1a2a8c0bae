# Every target first makes .venv from the locked versions. EXTRAS=cuda or EXTRAS=tpu adds a backend.
PYTHON ?= python3
CONFIG ?= configs/voronoi.py
SCALE ?= small
RECIPE ?= ours
BIN := .venv/bin
READY := .venv/.ready$(if $(EXTRAS),-$(EXTRAS))
# DoWhy needs an older SciPy than the locked one, so for it pip may move what it must.
PINS := $(if $(findstring interop,$(EXTRAS)),,--constraint requirements.lock)

.PHONY: train table paper dynamics bodies picture sweep bench docs test lint env lock

train: $(READY)
	$(BIN)/python -m experiments.train $(CONFIG) $(ARGS)

table: $(READY)
	$(BIN)/python -m experiments.table $(NAME) --scale $(SCALE) --recipe $(RECIPE) $(ARGS)

paper: $(READY)
	$(BIN)/python -m experiments.paper $(ARGS)

dynamics: $(READY)
	$(BIN)/python -m experiments.dynamics $(ARGS)

bodies: $(READY)
	$(BIN)/python -m experiments.outside.body_tables $(ARGS)

picture: $(READY)
	$(BIN)/python -m experiments.picture

sweep: $(READY)
	$(BIN)/hcrl sweep $(CONFIG) $(ARGS)

bench: $(READY)
	$(BIN)/hcrl bench $(ARGS)

docs: $(READY)
	$(BIN)/python -m experiments.manual.blocks
	$(BIN)/mkdocs build --strict

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadscope $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

env: $(READY)

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hcrl needs Python 3.11 or later: set PYTHON=")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements.lock
	$(BIN)/pip install --quiet $(PINS) --editable '.$(if $(EXTRAS),[$(EXTRAS)])'
	touch $@

# Needs uv. Run it after changing the dependencies in pyproject.toml.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock
