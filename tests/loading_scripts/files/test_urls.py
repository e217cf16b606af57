"""Files and exports at a URL."""

import gzip
import random

import pytest

import padloom
from tests.helpers import delimited, parquet, rows_of, sample, write
from tests.web import serving

pytestmark = pytest.mark.slow

KINDS = ["ranges", "no ranges", "no length"]
WAYS = [{}, {"streaming": True}, {"num_proc": 2}]


@pytest.mark.parametrize("kind", KINDS)
def test_files_from_any_http_server(kind):
    rng = random.Random(0)
    rows = [{"sentence": rng.randbytes(3000).hex(), "label": number % 2} for number in range(1000)]  # Over a block.
    write("a.csv", delimited(rows))
    write("a.csv.gz", gzip.compress(delimited(rows).encode(), 1))
    write("a.parquet", parquet(rows))
    with serving(kind) as url:
        for name in ("a.csv", "a.csv.gz", "a.parquet"):
            for number, way in enumerate(WAYS):
                options = {"split": "train", "cache_dir": f"cache{number}"} | way
                assert list(padloom.load_dataset("sentence", data_files=f"{url}/{name}", **options)) == rows


@pytest.mark.parametrize("kind", [*KINDS, "memory"])
def test_an_export_loads_from_its_url(kind, tmp_path):
    built = sample("sentence")
    with serving(kind) as server:
        url = f"memory://{tmp_path.name}/out" if kind == "memory" else f"{server}/out"
        padloom.export(built, url if kind == "memory" else "out")
        for way in WAYS:
            loaded = padloom.load_dataset(url, **way)
            assert rows_of(loaded) == rows_of(built)
            assert loaded["train"].features == built["train"].features
            assert padloom.tokenizer_of(loaded).tokenize("lamp") == ["lamp"]
        assert len(padloom.load_dataset(url, split="train[:5]")) == 5
