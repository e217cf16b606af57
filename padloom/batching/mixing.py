"""`mix`: several splits as one, in given shares."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from datasets import Dataset, concatenate_datasets
from datasets.fingerprint import Hasher

from collators import CausalCollator
from loading_scripts.core.config import check_choice, whole_number
from loading_scripts.core.provenance import Build, Provenance, traced
from loading_scripts.core.report import Report
from loading_scripts.files.errors import listed, shown
from padloom import private_api
from padloom.fetch.dataset import with_fast_fetch
from padloom.fetch.tables import lengths_of
from padloom.formats.provenance import UnknownTokenizer, format_of, label_names_of, tokenizer_of

MOST_ROWS = 200_000_000


def mix(
    sources: Mapping[str, Dataset],
    weights: Sequence[float] | Mapping[str, float] | None = None,
    *,
    by: str = "rows",
    size: int | None = None,
    seed: int = 0,
) -> Dataset:
    """Join cached splits of one tokenizer and label mapping, so that their shares hold in every stretch of the result.

    Every row is used, and scarce sources repeat evenly. No row is copied. `padloom.report` gives each source's share
    and repeats in `mixture`.

    Args:
        sources: The splits, by name.
        weights: Their shares, which need not add up to 1. By default they are equal.
        by: Whether the shares are those of the `"rows"` or of the `"tokens"`.
        size: The number of rows, in place of the fewest that use every row.
        seed: Fixes the order within each source.
    """
    check_choice("by", by, ("rows", "tokens"))
    if (
        not isinstance(sources, Mapping)
        or not sources
        or not all(isinstance(s, Dataset) and len(s) for s in sources.values())
    ):
        raise ValueError('mix takes cached splits that have rows, by name, such as {"news": news["train"], ...}.')
    shares, splits = _shares(weights, list(sources)), list(sources.values())
    provenance = Provenance.joined(map(Provenance.of, splits))
    tables, lead, notes = _alike(splits)
    stored = [
        np.arange(len(s)) if (order := private_api.row_order(s)) is None else order.astype(np.int64) for s in splits
    ]
    units = [np.ones(len(rows)) for rows in stored]
    if by == "tokens":
        units = [
            np.maximum(lengths_of(split.data["input_ids"])[rows], 1) for split, rows in zip(splits, stored, strict=True)
        ]
    size = None if size is None else whole_number("size", size, maximum=MOST_ROWS)
    owners, chosen = _interleaved(units, shares, size, whole_number("seed", seed, minimum=0))

    rows, mixture = np.empty(len(owners), np.int64), {}
    for number, name in enumerate(sources):
        own = chosen[owners == number]
        rows[owners == number] = stored[number][own] + sum(map(len, tables[:number]))
        mixture[name] = {
            "rows": len(own),
            "share": float(units[number][own].sum()),
            "repeats": len(own) / len(units[number]),
        }
    total = sum(part["share"] for part in mixture.values())
    mixture = {name: part | {"share": part["share"] / total} for name, part in mixture.items()}

    fingerprint = Hasher.hash([list(map(private_api.fingerprint, splits)), shares, by, size, seed])
    mixed = with_fast_fetch(concatenate_datasets(tables).select(rows, keep_in_memory=True, new_fingerprint=fingerprint))
    if not provenance.report:
        return mixed
    report = Report.joined([Provenance.of(split).report for split in splits])
    report = replace(report, format=format_of(lead).name or None, notes=report.notes + notes, mixture=mixture)
    return traced(mixed, replace(provenance, builds=(Build(report, provenance.chats_first[0].tokenizer),)))


def _shares(weights: Any, names: list[str]) -> list[float]:
    given = (
        [weights.get(name, 0) for name in {**dict.fromkeys(names), **weights}]
        if isinstance(weights, Mapping)
        else weights
    )
    shares = np.ones(len(names)) if given is None else np.array(given, float)
    if shares.shape != (len(names),) or not (np.isfinite(shares) & (shares > 0)).all():
        raise ValueError(f"weights must hold a number above 0 for each of {listed(names)}, not {shown(weights)}.")
    return (shares / shares.sum()).tolist()


def _alike(splits: list[Dataset]) -> tuple[list[Dataset], Dataset, list[str]]:
    """All stored rows of each split, with the columns that all share; the split whose format leads; and notes."""
    if any(split.format["type"] == "custom" for split in splits):
        raise ValueError("mix reads the stored rows, and would skip a dataset's transform. Use map instead.")
    if any(build.tokenizer is not None for split in splits for build in Provenance.of(split).builds):
        try:
            tokenizer_of(dict(enumerate(splits)))
        except UnknownTokenizer as error:
            raise ValueError(f"mix needs rows of one tokenizer. {error}") from None
    formats = list(map(format_of, splits))
    collators = [format.part("collator") for format in formats]
    causal = all(kind and issubclass(kind, CausalCollator) for kind in collators)
    if (not causal and len(set(collators)) > 1) or len({Provenance.of(split).packed for split in splits}) > 1:
        raise ValueError(
            f"Rows of {listed(format.name for format in formats)} need different collators. Mix only formats that "
            "share a collator."
        )
    tables = [Dataset(split.data, split.info, fingerprint=private_api.fingerprint(split)) for split in splits]
    lead = next((split for split in splits if "labels" in split.features), splits[0])
    if causal and "labels" in lead.features:  # In rows without labels, every token is a target.
        tables = [table if "labels" in table.features else _with_ids_as_labels(table) for table in tables]
    first = tables[0].features
    shared = [name for name in first if all(table.features.get(name) == first[name] for table in tables)]
    lost = sorted({name for table in tables for name in table.features} - set(shared))
    names = {tuple(label_names_of(split)) for split in splits}
    if {"label", "labels"} & set(lost) or (len(names) > 1 and not causal):
        raise ValueError("mix needs rows with one label mapping. Load each source with the same label_names=.")
    if needed := [name for name in lost if name.endswith("_ids")]:
        raise ValueError(f"The sources differ in {listed(needed)}. Load them all in the same way.")
    notes = [f"The mix leaves out {listed(lost)}, which some sources lack or store with another type."] if lost else []
    return [table.select_columns(shared) for table in tables], lead, notes


def _with_ids_as_labels(rows: Dataset) -> Dataset:
    return concatenate_datasets([rows, rows.select_columns("input_ids").rename_column("input_ids", "labels")], axis=1)


def _interleaved(
    units: list[np.ndarray], shares: list[float], size: int | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The source and the row for each place. A source's rows pass at the pace of its share, and are merged by time."""
    passes = [own.sum() / share for own, share in zip(units, shares, strict=True)]
    rate = sum(len(own) / one_pass for own, one_pass in zip(units, passes, strict=True))
    if (size or max(passes) * rate) > MOST_ROWS:
        raise ValueError(f"With these weights, using every row takes more than {MOST_ROWS:,} rows. Pass size=.")
    times, rows = [], []
    for number, (own, share, one_pass) in enumerate(zip(units, shares, passes, strict=True)):
        random, end = np.random.default_rng([seed, number]), max(passes) if size is None else size / rate + max(passes)
        count = int(min(end / one_pass, np.inf if size is None else size / len(own))) + 1
        rows.append(random.permuted(np.tile(np.arange(len(own)), (count, 1)), axis=1).ravel())
        times.append((own[rows[-1]].cumsum() - own[rows[-1]] / 2) / share)
    owners, when = np.arange(len(units)).repeat(list(map(len, rows))), np.concatenate(times)
    order = np.argsort(when, kind="stable")[: size or np.count_nonzero(when < max(passes))]
    return owners[order], np.concatenate(rows)[order]
