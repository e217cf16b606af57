"""Asks a dataset how it was built."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from loading_scripts.core.report import Build, Report
from loading_scripts.text.tokenizers import Tokenizer, load_exactly


def report(dataset: Any) -> Report:
    """The files, options, and rows read, cut or left out in the load that a dataset, or a dict of them, came from."""
    return copy.deepcopy(build_of(dataset).report)


def tokenizer_of(dataset: Any) -> Tokenizer:
    """A copy of the tokenizer that made a dataset's ids."""
    build = build_of(dataset)
    if build.tokenizer is None:
        raise ValueError("This dataset was loaded without a tokenizer. Use the one that made its files.")
    if not isinstance(build.tokenizer, Path):
        return copy.deepcopy(build.tokenizer)
    if (build.tokenizer / "tokenizer_config.json").exists():
        return load_exactly(build.tokenizer)
    if build.builder is None:
        raise FileNotFoundError(f"This dataset's cache, {build.tokenizer.parent}, has been deleted. Load it again.")
    return copy.deepcopy(build.builder.encoder.tokenizer)


def build_of(dataset: Any) -> Build:
    if (build := find_build(dataset)) is None:
        raise ValueError("This dataset does not come from one load of a padloom format, so it has no record.")
    return build


def find_build(dataset: Any) -> Build | None:
    splits = dataset.values() if isinstance(dataset, Mapping) else [dataset]
    builds = [getattr(getattr(split, "info", None), "build", None) for split in splits]
    first = builds[0] if builds else None
    return first if first and all(build and build.report == first.report for build in builds) else None
