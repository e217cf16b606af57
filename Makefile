PYTHON ?= python3
BIN := .venv/bin
SETUP := setup.cfg pyproject.toml constraints.txt
PARSERS ?= delimited json vectors rows pages
FUZZ_SECONDS ?= 600

.PHONY: demo test lint bench fuzz

demo: .venv/ready
	$(BIN)/padloom demo

test: .venv/ready .venv-datasets3/ready
	PADLOOM_DATASETS3_PYTHON=.venv-datasets3/bin/python $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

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

# The last release of datasets that runs scripts, with the releases that it needs. All else is lent by .venv.
.venv-datasets3/ready: .venv/ready
	$(PYTHON) -m venv --clear --without-pip .venv-datasets3
	$(BIN)/pip --python .venv-datasets3/bin/python install --quiet --no-deps \
		datasets==3.6.0 dill==0.3.8 fsspec==2025.3.0 multiprocess==0.70.16
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(echo .venv-datasets3/lib/*/site-packages)/lent.pth"
	touch $@
