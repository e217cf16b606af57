import multiprocessing
import os
from pathlib import Path

# Read when `datasets` is imported. Without it, each stock load is reported over the network.
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # Or TRL would report each of its trainers.
# Tests run in parallel, and threads that wait for a busy core are far slower than one.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import datasets
import pytest
import torch

import padloom
from padloom.demo import SAMPLES

# Or each loader worker would take seconds to import these.
multiprocessing.set_forkserver_preload(["padloom.training.making", "tests.helpers"])

SLOW_FIXTURES = {"real", "python3", "bert", "roberta", "gpt2", "mbert"}


def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, tmp_path_factory, monkeypatch):
    """Every test works in an empty folder, with an empty cache elsewhere."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", cache)
    monkeypatch.setattr(datasets.config, "DOWNLOADED_DATASETS_PATH", cache / "downloads")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(cache))
    return cache


@pytest.fixture(autouse=True)
def eager_processes(monkeypatch):
    """`num_proc` starts processes for small files too."""
    monkeypatch.setattr("loading_scripts.pipeline.cache.WORTH_PROCESSES", {True: 0, False: 0})


@pytest.fixture(autouse=True)
def seeded():
    """No test depends on chance, or on the tests before it."""
    torch.manual_seed(0)


@pytest.fixture
def own_accelerator():
    """Accelerate would keep a test's mixed precision for the whole process."""
    yield
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(scope="session")
def real(pytestconfig):
    folder = os.environ.get("PADLOOM_REAL_DATA")
    if not folder:
        pytest.skip("PADLOOM_REAL_DATA is not set")
    return Path(pytestconfig.invocation_params.dir, folder).resolve()


@pytest.fixture(scope="session")
def bert():
    return padloom.load_tokenizer("google-bert/bert-base-uncased")


@pytest.fixture(scope="session")
def roberta():
    return padloom.load_tokenizer("FacebookAI/roberta-base")


@pytest.fixture(scope="session")
def gpt2():
    return padloom.load_tokenizer("distilbert/distilgpt2")


@pytest.fixture(scope="session")
def mbert():
    return padloom.add_html_tags(padloom.load_tokenizer("google-bert/bert-base-multilingual-cased"))


@pytest.fixture(scope="session")
def python3(pytestconfig):
    """The interpreter of the environment with the oldest releases, such as datasets 3.6.0."""
    if not (path := os.environ.get("PADLOOM_OLDEST_PYTHON")):
        pytest.skip("PADLOOM_OLDEST_PYTHON is not set; `make test` sets it")
    return Path(pytestconfig.invocation_params.dir, path)


@pytest.fixture
def tiny():
    return padloom.load_tokenizer(SAMPLES / "tokenizer")
