PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
MINUTES ?= 20
# Each core has a worker, so other libraries' idle threads must not spin.
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadgroup

.PHONY: demo test slow lint docs wheel stress arm peers bench

demo: $(VENV)/has-base
	$(BIN)/nearkin demo

# In these two, an extra's tests run if it is installed, and the report's if Chromium is.
test: $(VENV)/has-dev
	$(PYTEST) -m "not slow"

slow: $(VENV)/has-dev
	$(PYTEST) -m slow

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning docs docs/_build

# Build the wheel, and run the demo from it in a new environment outside the checkout.
wheel: $(VENV)/has-base
	rm -rf dist && $(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && cd "$$folder" \
		&& $(abspath $(BIN))/python -m venv venv \
		&& venv/$(notdir $(BIN))/pip install --quiet "$(CURDIR)"/dist/*.whl \
		&& venv/$(notdir $(BIN))/nearkin demo

stress: export PYTHONPATH = .:tests
stress: $(VENV)/has-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/python tests/stress/differential.py $(MINUTES)
	NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES= $(BIN)/python tests/stress/differential.py $(MINUTES) 1000000
	$(BIN)/python tests/stress/fuzz.py $(MINUTES)

# Run the engines on Arm processors under QEMU. This needs micromamba and qemu-aarch64-static.
arm: export PYTHONPATH = .:tests
arm: $(VENV)/has-dev
	$(BIN)/python tests/stress/on_arm.py $(VENV)/arm

# Run other libraries' own tests under the patch.
peers: $(VENV)/has-dev
	$(BIN)/pytest tests/stress/patched_libraries.py

# Pick cases by name, for example: make bench CASES="glove gaussian"
bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(CASES)

$(VENV)/has-base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/has-%: $(VENV)/has-base
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
