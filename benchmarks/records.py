"""Builds from records in memory, beside those from a Parquet file with the same records."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

import padloom
from benchmarks.builds import ROWS, short_texts
from benchmarks.harness import Bench, Result, speedup
from benchmarks.memory import costs
from benchmarks.texts import paragraphs

SMALL = 100_000_000


def run(bench: Bench) -> Iterator[Result]:
    bench, folder = replace(bench, rounds=min(bench.rounds, 3)), Path(bench.new_cache())

    def build(**source: Any) -> None:
        padloom.load_dataset("sentence", cache_dir=bench.new_cache(), **source)

    def race(name: str, records: Any, at_least: float | None) -> Result:
        times = bench.race({"ours": partial(build, records=records), "file": partial(build, data_files=parquet)})
        return speedup(f"no tokenizer: {name}, the same in Parquet", times, "file", at_least=at_least)

    texts = list(paragraphs(bench))
    table = pa.table({"text": texts, "label": [n % 5 for n in range(len(texts))]})
    for name, size in (("small", SMALL), ("big", 10 * SMALL)):
        datasets.Dataset(pa.concat_tables([table] * round(size / table.nbytes))).save_to_disk(folder / name)
    big = datasets.load_from_disk(str(folder / "big"))
    big.to_parquet(parquet := folder / "a.parquet")
    yield race("a `Dataset` of 1 GB", big, at_least=1)
    before, after = (costs(bench, "sentence", folder / name)["build"].added for name in ("small", "big"))
    figures = f"{after:.0f} MB, {before:.0f} MB"
    yield Result("a `Dataset`: build memory above imports, 1 GB / 100 MB", [after / before], figures, at_most=1.3)
    (frame := short_texts(bench, ROWS)).to_parquet(parquet)
    yield race(f"a DataFrame of {ROWS:,} rows", frame, at_least=None)
