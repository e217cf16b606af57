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
fuzz: .venv/ready
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[fuzz]'
	for parser in $(PARSERS); do $(BIN)/python -m tests.fuzz $$parser -max_total_time=$(FUZZ_SECONDS) || exit 1; done

.venv/ready: $(SETUP)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The oldest releases that setup.cfg allows; datasets 3.6 is also the last that runs scripts. All else is lent by .venv.
.venv-oldest/ready: .venv/ready
	$(PYTHON) -m venv --clear --without-pip .venv-oldest
	$(BIN)/pip --python .venv-oldest/bin/python install --quiet --no-deps --requirement tests/oldest.txt
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(echo .venv-oldest/lib/*/site-packages)/lent.pth"
	touch $@
