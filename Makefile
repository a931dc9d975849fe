PYTHON ?= python3
BIN := .venv/bin
JOBS ?= 2
TORCH_CPU := https://download.pytorch.org/whl/cpu

.PHONY: setup demo test lint bench audit

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "explainlab needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	@# On Linux the default torch brings gigabytes of CUDA, so ask for the CPU build first.
	@[ "$$(uname)" != Linux ] \
		|| $(BIN)/pip install -q --no-deps --no-index -c constraints.txt torch 2>/dev/null \
		|| $(BIN)/pip install -q --no-deps --retries 1 --index-url $(TORCH_CPU) -c constraints.txt torch \
		|| echo "The CPU build of torch is out of reach. Installing the default build."
	$(BIN)/pip install -q -c constraints.txt -e ".[dev,lm,cluster]"
	touch $@

demo: setup
	$(BIN)/explainlab demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" -n $(JOBS) --dist loadfile

audit: setup
	$(BIN)/explainlab audit --seeds 30 --jobs $(JOBS)
	$(BIN)/explainlab audit --mutants --jobs $(JOBS)
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow -n $(JOBS) --dist loadfile

bench: setup
	$(BIN)/pip install -q --upgrade --no-deps --target build/pyvene -r benchmarks/requirements.txt
	$(BIN)/python benchmarks/run.py
