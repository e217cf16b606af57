"""Two processes beside one, and 1 GB of input beside 100 MB."""

import csv
import json
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import padloom
from benchmarks.harness import Bench, Result, speedup
from benchmarks.hbert import PAGES
from benchmarks.memory import costs
from benchmarks.pages import COPIES, MBERT, crawl
from benchmarks.sentence import SST

SMALL = 100_000_000


def run(bench: Bench) -> Iterator[Result]:
    bench = replace(bench, rounds=min(bench.rounds, 3))
    yield from _processes(bench)
    copies = round(SMALL / (bench.data / PAGES).stat().st_size)
    yield from _tenfold(bench, "hbert", "hbert", [bench.repeated(PAGES, n * copies) for n in (1, 10)], "epoch")
    arrays = [_json_array(bench, n * SMALL) for n in (1, 10)]
    yield from _tenfold(bench, "JSON array", "sentiment", arrays, "epoch", "pack")


def _processes(bench: Bench) -> Iterator[Result]:
    tokenizer = padloom.add_html_tags(padloom.load_tokenizer(MBERT))
    loads: dict[str, dict[str, Any]] = {
        "hbert": {"data_files": bench.repeated(PAGES, 250)},
        "pages": {"name": "html", "data_dir": crawl(bench, COPIES), "tokenizer": tokenizer},
    }

    def build(name: str, num_proc: int | None) -> None:
        padloom.load_dataset("hbert", **loads[name], num_proc=num_proc, cache_dir=bench.new_cache())

    for name in loads:
        times = bench.race({"ours": partial(build, name, 2), "one": partial(build, name, None)})
        yield speedup(f"{name}: num_proc=2, one process", times, "one", at_least=1.6 if name == "hbert" else None)
    began, busy = time.perf_counter(), time.process_time()
    build("pages", None)
    seconds, busy = time.perf_counter() - began, time.process_time() - busy
    yield Result(
        "pages: cores that one process keeps busy", [busy / seconds], f"{busy:.1f} s of work in {seconds:.1f} s"
    )


def _json_array(bench: Bench, size: int) -> Path:
    with (bench.data / SST).open(encoding="utf-8", newline="") as source:
        items = json.dumps(
            [{"sentence": row["sentence"], "label": int(row["label"])} for row in csv.DictReader(source)]
        )
    path = Path(bench.new_cache(), "array.json")
    with path.open("w") as file:
        for copy in range(size // SMALL * round(SMALL / len(items))):
            file.write(("," if copy else "[") + items[1:-1])
        file.write("]")
    return path


def _tenfold(bench: Bench, label: str, format_name: str, paths: list[Path], *phases: str) -> Iterator[Result]:
    """The small file runs before and after each run of the big one, so that both meet the same noise."""
    runs = []
    for path in [paths[0], *paths[::-1] * bench.rounds]:
        before = set(bench.scratch.iterdir())
        runs.append(costs(bench, format_name, path, "open", *phases))
        for folder in set(bench.scratch.iterdir()) - before:
            shutil.rmtree(folder)
    for path in paths:
        path.unlink()
    for phase in ("build", *phases):
        smalls, bigs = ([run[phase] for run in runs[first::2]] for first in (0, 1))
        small, big = min(smalls), max(bigs)
        figures = f"{big.peak:.0f} MB, {small.peak:.0f} MB; above imports {big.added:.0f} MB, {small.added:.0f} MB"
        yield Result(f"{label}: {phase} memory, 1 GB / 100 MB", [big.peak / small.peak], figures, at_most=1.3)
        tenths = [(first.seconds + last.seconds) / 2 for first, last in pairwise(smalls)]
        ratios = [cost.seconds / tenth for cost, tenth in zip(bigs, tenths, strict=True)]
        figures = f"{median(cost.seconds for cost in bigs):.1f} s, {median(tenths):.2f} s"
        yield Result(f"{label}: {phase} time, 1 GB / 100 MB", ratios, figures, at_most=12)
    times = {name: [run[phase].seconds for run in runs[1::2]] for name, phase in (("ours", "open"), ("cold", "build"))}
    yield speedup(f"{label}: warm open of 1 GB, cold build", times, "cold", at_least=50)
