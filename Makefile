PYTHON ?= python3
BIN := .venv/bin
SETUP := setup.cfg pyproject.toml constraints.txt
PARSERS ?= delimited json vectors rows pages
FUZZ_SECONDS ?= 600

.PHONY: demo test test-datasets3 lint bench fuzz

demo: .venv/ready
	$(BIN)/padloom demo

test: .venv/ready
	$(BIN)/pytest

# The stock script call, on the last release of datasets that has it.
test-datasets3: .venv/ready .venv-datasets3/ready
	PADLOOM_DATASETS3_PYTHON=.venv-datasets3/bin/python $(BIN)/pytest tests/test_stock_scripts.py

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/ready
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks

# Ten minutes on each parser. What it finds goes to build/fuzz.
fuzz: .venv/ready
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[fuzz]'
	for parser in $(PARSERS); do $(BIN)/python -m tests.fuzz $$parser -max_total_time=$(FUZZ_SECONDS) || exit 1; done

.venv/ready: $(SETUP)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv-datasets3/ready: $(SETUP)
	$(PYTHON) -m venv .venv-datasets3
	.venv-datasets3/bin/pip install --quiet --constraint constraints.txt --editable . datasets==3.6.0
	touch $@
