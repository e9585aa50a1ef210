PYTHON ?= python3
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
RUN := $(UV) run --quiet

.PHONY: install demo test test-all fuzz test-gpu lint bench

install: $(UV)
	$(UV) sync --quiet --inexact

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet "uv>=0.8,<1"

demo: install
	$(RUN) python examples/palette.py $(if $(PICTURE),"$(PICTURE)")

test: install
	$(RUN) lit --succinct --verbose test/lit
	$(RUN) pytest --quiet --numprocesses=auto --maxprocesses=8 --dist=loadgroup

test-all: test
	$(RUN) pytest --quiet --numprocesses=auto --maxprocesses=8 --dist=loadgroup test/table --all

fuzz: install
	PYTHONPATH=test $(RUN) python -m fuzz $(ARGS)

test-gpu: $(UV)
	$(UV) sync --quiet --inexact --extra cuda
	EDGEWISE_DEVICE=gpu $(RUN) python -c "import edgewise; edgewise.asarray(0)"
	EDGEWISE_DEVICE=gpu $(RUN) pytest --quiet

lint: install
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports --no-logo

bench: install
	$(RUN) python -m benchmarks $(ARGS)
