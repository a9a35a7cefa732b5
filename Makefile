PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CORPUS ?=

.PHONY: demo test test-model lint bench soak fuzz clean

demo: $(VENV)/.demo
	$(BIN)/holdwire demo $(ARGS)

# Tests start hundreds of processes, and not all of them may write bytecode.
test: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal $(ARGS)

test-model: $(VENV)/.dev
	PYTHON=$(BIN)/python scripts/small_model.sh
	$(BIN)/pytest -q tests/assist/real_model.py $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m bench --write $(if $(CORPUS),--corpus $(CORPUS)) $(ARGS)

soak: $(VENV)/.dev
	$(BIN)/python -m bench.soak $(ARGS)

fuzz: $(VENV)/.dev
	test -d .tools/atheris || $(BIN)/pip install --quiet --target .tools/atheris 'atheris>=3,<4'
	PYTHONPATH=.tools/atheris $(BIN)/python -m fuzz $(ARGS)

clean:
	rm -rf $(VENV) .tools dist

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Holdwire needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[fleet,sandbox]'
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[fleet,dev]'
	@touch $@ $(VENV)/.demo
