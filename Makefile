PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
COMMA := ,
# The CuPy build for the driver, where there is one. CUDA 13 drops cards below capability 7.5.
DRIVER := $(shell nvidia-smi 2>/dev/null | sed -En 's/.*CUDA (UMD )?Version: *(1[2-9]).*/\2/p')
OLD_CARD := $(shell nvidia-smi --query-gpu=compute_cap --format=csv 2>/dev/null | grep -E '^([0-6]\.|7\.[0-4])')
CUDA := $(if $(DRIVER),$(if $(OLD_CARD)$(filter 12,$(DRIVER)),cuda12,cuda13))

.PHONY: demo test lint bench report frameworks

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py
	$(BIN)/python -m gpupca breakdown

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Such as: make bench BENCH="-k 'cpu-tall or cpu-wide'". scikit-learn's GPU path needs the variable.
# OpenBLAS picks its own kernels, as it does for users.
bench: $(VENV)/.test $(VENV)/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(if $(CUDA),SCIPY_ARRAY_API=1) \
		$(BIN)/python -m pytest benchmarks -q -s --benchmark-quiet --results=benchmarks/results $(BENCH)

# Rewrites the tables and figures of README.md and docs/ from benchmarks/results/.
report: $(VENV)/.test
	$(BIN)/python -m benchmarks.report

# torch and JAX are large, so their tests run only once this has installed them.
frameworks: $(VENV)/.frameworks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[cli$(addprefix $(COMMA),$(CUDA))]"
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
