"""Asks a dataset how it was built."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from loading_scripts.core.provenance import Build, Provenance
from loading_scripts.core.report import Report
from loading_scripts.tokens.private_api import private_copy
from loading_scripts.tokens.tokenizers import Tokenizer, load_exactly
from padloom.formats.entries import PACKED
from padloom.formats.format import Format
from padloom.formats.guessing import guess_format
from padloom.formats.registry import find_format


class UnknownTokenizer(ValueError):
    """Says why the tokenizer that made a dataset's ids is not known."""


def report(dataset: Any) -> Report:
    """The files, options, and rows read, cut or left out in the load that a dataset, or a dict of them, came from.

    For rows of several loads, its `sources` hold the report of each.
    """
    if (found := Provenance.of(dataset).report) is None:
        raise ValueError("This dataset does not come from a padloom format, so it has no report.")
    return copy.deepcopy(found)


def tokenizer_of(dataset: Any) -> Tokenizer:
    """A copy of the tokenizer that made a dataset's ids."""
    provenance = Provenance.of(dataset)
    if all(build.tokenizer is None for build in provenance.builds):
        raise UnknownTokenizer("These rows were loaded without a tokenizer, or not by padloom.")
    if any(build.tokenizer is None for build in provenance.builds):
        raise UnknownTokenizer("Some of these rows were loaded without a tokenizer, or not by padloom.")
    first, *others = map(_tokenizer, provenance.chats_first)
    if any(other.get_vocab() != first.get_vocab() for other in others):
        raise UnknownTokenizer("These rows were made with different tokenizers.")
    if any(edit() - set(first.all_special_ids) for edit in provenance.edits):
        raise UnknownTokenizer("A map has given these rows new ids, which may be those of another tokenizer.")
    return first


def known_tokenizer(dataset: Any) -> Tokenizer | None:
    try:
        return tokenizer_of(dataset)
    except UnknownTokenizer:
        return None


def _tokenizer(build: Build) -> Tokenizer:
    """A copy takes less time than a load."""
    if not isinstance(build.tokenizer, Path):
        return private_copy(build.tokenizer)
    if build.pipeline is not None:
        return private_copy(build.pipeline.encoder.tokenizer)
    if not (build.tokenizer / "tokenizer_config.json").exists():
        raise FileNotFoundError(f"This dataset's cache, {build.tokenizer.parent}, has been deleted. Load it again.")
    return load_exactly(build.tokenizer)


def format_of(dataset: Any) -> Format:
    """The format of a split or a stream."""
    provenance = Provenance.of(dataset)
    name = provenance.report.format if provenance.report else None
    if found := PACKED if provenance.packed else find_format(name):
        return found.for_options(options_of(dataset))
    guessed = guess_format(dataset.features or dict.fromkeys(next(iter(dataset))))
    # Rows of a script that no `Format` describes get no collator, as ours would drop what it doesn't know.
    return replace(guessed, name=name, collator=None) if name else guessed


def options_of(dataset: Any) -> dict[str, Any]:
    found = Provenance.of(dataset).report
    return found.options if found else {}


def label_names_of(dataset: Any, columns: Sequence[str] | None = None) -> list[str]:
    """Those of the classes, or of the places in a vector of labels, in the format's or the first of other `columns`."""
    if not (features := getattr(dataset, "features", None)):
        return []
    for name in filter(features.__contains__, columns or [*format_of(dataset).columns("labels"), "labels"]):
        names, report = (
            getattr(getattr(features[name], "feature", features[name]), "names", None),
            Provenance.of(dataset).report,
        )
        return names or (report and name != "leaf_labels" and report.label_names) or []
    return []


def refuse_other_tokenizer(own: Tokenizer | None, *models: Any) -> None:
    """`own` made the rows, and the others belong to the model. One may have added tokens."""
    for other in (other for other in models if own is not None and hasattr(other, "get_vocab")):
        ours, theirs = own.get_vocab().items(), other.get_vocab().items()  # type: ignore[union-attr]
        if not (ours <= theirs or theirs <= ours):
            raise ValueError(
                "These rows were made with a different tokenizer from the model's. When you load them, pass the "
                "model's tokenizer as tokenizer=."
            )
