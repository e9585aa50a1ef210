PYTHON ?= python3
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
RUN := $(UV) run --quiet
LIT := --succinct --verbose test/lit
PYTEST := --quiet --numprocesses=auto --maxprocesses=8 --dist=loadgroup
# The workers fill the cores already, so threads for BLAS and for compiling only add work.
ONE_CORE_EACH := OMP_NUM_THREADS=1 XLA_FLAGS=--xla_cpu_parallel_codegen_split_count=1

# Container images often set this. Each process that the tests start would then compile jax anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-all test-versions fuzz fuzz-readers test-planted test-gpu
.PHONY: test-native test-browser test-install test-load test-models test-tensorflow lint bench
.PHONY: test-gpu-compiled gpu-traffic test-torch

install: $(UV)
	$(UV) sync --quiet --inexact

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet "uv>=0.8,<1"

demo: install
	$(RUN) python examples/palette.py $(if $(PICTURE),"$(PICTURE)")

test: install
	$(RUN) lit $(LIT)
	$(ONE_CORE_EACH) $(RUN) pytest $(PYTEST) --quick

test-all: install
	$(RUN) lit $(LIT)
	$(RUN) pytest $(PYTEST) --all
	$(RUN) pytest --quiet test/models/test_slow_layer_checks.py

# Each jaxlib gets an environment of its own, on a Python that it supports, from uv or pyenv.
VERSIONS ?= 0.10.2 0.11.2 newest
PYTHON_FOR_0.10.2 := 3.11
PYTHON_FOR_0.11.2 := 3.12
PYTHON_FOR_newest := 3.13
PIN = $(if $(filter newest,$*),<0.13,==$*)

test-versions: $(addprefix test-jaxlib-,$(VERSIONS))

test-jaxlib-%: BIN = $(CURDIR)/.venv-jaxlib-$*/bin
test-jaxlib-%: $(UV)
	PYENV_VERSION=$(PYTHON_FOR_$*) UV_PROJECT_ENVIRONMENT=.venv-jaxlib-$* \
		$(UV) sync --quiet --python $(PYTHON_FOR_$*)
	$(UV) pip install --quiet --python "$(BIN)/python" -P jax -P jaxlib "jax$(PIN)" "jaxlib$(PIN)"
	"$(BIN)/python" -c "import jaxlib; print('jaxlib', jaxlib.__version__)"
	PATH="$(BIN):$$PATH" lit $(LIT)
	PATH="$(BIN):$$PATH" $(ONE_CORE_EACH) pytest $(PYTEST) --quick

# Every case, on each level of x86's vector instructions that this processor has.
SIMD ?= $(shell grep -ow 'sse2\|avx2\|avx512vl' /proc/cpuinfo 2>/dev/null | sort -u | sed s/vl//)

test-native: install
	for level in '' $(SIMD); do \
		EDGEWISE_SIMD=$$level $(ONE_CORE_EACH) $(RUN) pytest $(PYTEST) test/native || exit; \
	done
	$(RUN) --group numba pytest --quiet test/beside_numba

fuzz: install
	PYTHONPATH=test $(RUN) python -m fuzz $(ARGS)

fuzz-readers: install
	PYTHONPATH=test $(RUN) --group fuzz python -m fuzz_readers $(ARGS)

test-planted: install
	PYTHONPATH=test $(RUN) python -m planted $(ARGS)

test-gpu: $(UV)
	$(UV) sync --quiet --inexact --extra cuda
	EDGEWISE_DEVICE=gpu $(RUN) python -c "import edgewise; edgewise.asarray(0)"
	EDGEWISE_DEVICE=gpu $(RUN) pytest --quiet

# XLA's GPU compiler needs no card. Its plugin stays out of .venv, where JAX would look for one.
GPU_VERSIONS ?= 0.10.2 newest
NO_CARD := JAX_PLATFORMS=cpu TF_CPP_MIN_LOG_LEVEL=1

test-gpu-compiled: $(addprefix test-gpu-compiled-,$(GPU_VERSIONS))

test-gpu-compiled-%: install-gpu-compiler-%
	$(NO_CARD) $(ONE_CORE_EACH) .venv-gpu-$*/bin/pytest $(PYTEST) test/gpu $(ARGS)

gpu-traffic: install-gpu-compiler-0.10.2
	$(NO_CARD) PYTHONPATH=test .venv-gpu-0.10.2/bin/python -m gpu $(ARGS)

install-gpu-compiler-%: PYTHON_THERE = $(CURDIR)/.venv-gpu-$*/bin/python
install-gpu-compiler-%: $(UV)
	PYENV_VERSION=$(PYTHON_FOR_$*) UV_PROJECT_ENVIRONMENT=.venv-gpu-$* \
		$(UV) sync --quiet --python $(PYTHON_FOR_$*) --extra cuda-compiler
	$(UV) pip install --quiet --python "$(PYTHON_THERE)" -P jax -P jaxlib "jax[cuda13-local]$(PIN)"
	"$(PYTHON_THERE)" -c "import jaxlib; print('jaxlib', jaxlib.__version__)"

test-browser: install
	$(RUN) --group browser pytest --quiet test/browser

test-install: install
	UV="$(abspath $(UV))" $(RUN) pytest --quiet test/install

test-load: install
	$(RUN) pytest --quiet --capture=no test/load

# Downloads 500 MB of weights. espeak-ng is installed only where that needs no password.
test-models: install
	@command -v espeak-ng >/dev/null \
		|| { [ -w /var/lib/dpkg ] && apt-get update -qq && apt-get install -y -qq espeak-ng; } \
		|| { echo "Install espeak-ng first: sudo apt install espeak-ng, or brew install espeak-ng"; exit 1; }
	$(RUN) pytest --quiet --capture=no test/models/test_published.py

# TensorFlow gets an environment of its own, which holds neither edgewise nor jax.
test-tensorflow: install
	mkdir -p build
	$(RUN) edgewise export examples/deploy/model.py:extremes --arg 'f32[batch,n]' -o build/extremes.ewx
	$(RUN) edgewise export examples/deploy/model.py:chosen --arg 'f32[n]' --arg 'i64[2]' -o build/chosen.ewx
	$(UV) venv --quiet --allow-existing .venv-tensorflow
	$(UV) pip install --quiet --python .venv-tensorflow "tensorflow-cpu>=2.20,<3" "pytest>=8,<10"
	EXPORT=build/extremes.ewx PYTHONPATH=examples/deploy .venv-tensorflow/bin/python -m pytest \
		--quiet --confcutdir=test/tensorflow test/tensorflow

# PyTorch is large, so it gets an environment of its own. pip heeds a setting for a CPU-only build.
TORCH ?= 2.13.0

test-torch: $(UV)
	UV_PROJECT_ENVIRONMENT=.venv-torch $(UV) sync --quiet --inexact --no-dev
	$(UV) pip install --quiet --python .venv-torch pip "pytest>=8,<10"
	.venv-torch/bin/python -m pip install --quiet "torch==$(TORCH)"
	.venv-torch/bin/pytest --quiet test/in_torch $(ARGS)

lint: install
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports --no-logo

bench: install
	$(RUN) python -m benchmarks $(ARGS)
