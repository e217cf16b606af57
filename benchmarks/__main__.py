"""Prints a table of ratios, of which docs/performance.md has a few, and fails if a target is missed."""

import argparse
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench

SUITES = [
    "hbert",
    "pages",
    "sentence",
    "builds",
    "readers",
    "ordinary",
    "records",
    "language",
    "annotations",
    "sentiment",
    "vectors",
    "articles",
    "scale",
    "long_records",
    "training",
    "prefixes",
    "page_models",
    "finetuning",
    "whole_job",
    "answers",
]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default. Or quick, a row of each kind"
    )
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*SUITES, "quick"}:
        parser.error(f"there is no suite {unknown.pop()!r}")
    if not (data := os.environ.get("PADLOOM_REAL_DATA")):
        parser.error("set PADLOOM_REAL_DATA to the folder of real files that docs/performance.md describes")

    print("| Measure | Median ratio | Spread | Target | padloom, baseline |\n|---|---|---|---|---|")
    missed = 0
    for suite in arguments.suites or SUITES:
        with tempfile.TemporaryDirectory() as scratch:
            for result in import_module(f"benchmarks.{suite}").run(Bench(Path(data), Path(scratch), arguments.rounds)):
                print(result.row(), flush=True)
                missed += not result.met
    return 1 if missed else 0


sys.exit(main())
