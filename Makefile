PYTHON ?= python3
PROFILE ?= laptop
BIN := .venv/bin
# Two worker processes with one thread each are faster than one process with two threads.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

.PHONY: book test test-notebooks test-slow test-all lint

book: .venv/.with-book
	$(BIN)/mfop book --profile $(PROFILE)

test: .venv/.with-test
	$(PYTEST) --dist worksteal

test-notebooks: .venv/.with-test
	$(PYTEST) --dist worksteal -m notebooks

# These install mfop into new environments, and need Chromium on the PATH.
test-slow: .venv/.with-test
	$(PYTEST) --dist loadfile -m slow

test-all: test test-slow

lint: .venv/.with-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuild .venv if its interpreter is missing or has another version.
REQUIRED_VERSION := $(shell cat .python-version)
VENV_VERSION := $(shell $(BIN)/python --version 2>/dev/null)
ifeq ($(filter $(REQUIRED_VERSION).%,$(VENV_VERSION)),)
.PHONY: .venv/pyvenv.cfg
endif

# $(PYTHON) is resolved in /, because here a pyenv shim fails if pyenv lacks .python-version's.
.venv/pyvenv.cfg:
	@python=$$(cd / && $(PYTHON) -I -c 'import sys; print(sys.executable)') && \
		"$$python" scripts/create_venv.py $(REQUIRED_VERSION) .venv

.venv/.with-book .venv/.with-test: .venv/.with-%: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
