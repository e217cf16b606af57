PYTHON ?= python3
BIN := .venv/bin
SETUP := setup.cfg pyproject.toml constraints.txt
PARSERS ?= delimited json lines vectors rows pages
FUZZ_SECONDS ?= 600

.PHONY: demo quick test lint docs bench fuzz

demo: .venv/ready
	$(BIN)/padloom demo

# Offline, and without what is marked as slow.
quick: .venv/ready
	HF_HUB_OFFLINE=1 $(BIN)/pytest --numprocesses 2 -m 'not slow'

test: .venv/ready .venv-oldest/ready
	PADLOOM_OLDEST_PYTHON=.venv-oldest/bin/python $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Writes the reference pages from the source, and builds the site in build/site.
docs: .venv/ready
	$(BIN)/python -m tools.reference
	$(BIN)/mkdocs build --strict

bench: .venv/ready
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/pip install --quiet --no-deps litdata  # It asks for torchvision, which it doesn't need here.
	$(BIN)/python -m benchmarks

# Ten minutes on each parser. What it finds goes to build/fuzz.
fuzz: .venv-fuzz/ready
	for parser in $(PARSERS); do .venv-fuzz/bin/python -m tests.fuzz $$parser -max_total_time=$(FUZZ_SECONDS) || exit 1; done

.venv/ready: $(SETUP)
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The oldest Python and releases that setup.cfg allows. datasets 3.6 is also the last that runs scripts.
.venv-oldest/ready: $(SETUP) tests/oldest.txt
	PYENV_VERSION=3.13 python3.13 -m venv --clear .venv-oldest
	.venv-oldest/bin/pip install --quiet --requirement tests/oldest.txt
	.venv-oldest/bin/pip install --quiet --constraint tests/oldest.txt --editable '.[fast]'
	touch $@

# atheris has no build for Python 3.15.
.venv-fuzz/ready: $(SETUP)
	PYENV_VERSION=3.14 python3.14 -m venv --clear .venv-fuzz
	.venv-fuzz/bin/pip install --quiet --constraint constraints.txt --editable '.[fuzz]'
	touch $@
