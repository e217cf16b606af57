"""Holds out rows of a split that has no validation, by the keys that a load's hold-out would use."""

from typing import Any

import numpy as np
from datasets import ClassLabel, Dataset

from loading_scripts.pipeline.strata import stratified
from padloom.fetch.tables import tables_of
from padloom.formats.provenance import format_of, options_of
from padloom.inspection.keys import Keys, keys_for

SHARE, MOST_ROWS = 0.1, 5000


def held_out(rows: Dataset, tokenizer: Any, seed: int) -> tuple[Dataset, Dataset | None]:
    """A tenth of each class, at most. Equal texts, a group and the rows of one record stay together."""
    format, key = format_of(rows), options_of(rows).get("group_key")
    if key and key not in rows.features:
        raise ValueError(
            "The rows lack the group_key column, so groups cannot be held out now. Load them with split_ratios=."
        )
    keys, stored = Keys([key]) if key else keys_for({"train": rows}, format, tokenizer)[1], rows.with_format("arrow")
    hashes = np.concatenate(list(map(keys, tables_of(rows.select_columns(keys.columns)))))
    if "part" in rows.features and format.source in rows.features:  # A record goes by its first row.
        sources = Keys([str(format.source)])
        _, firsts, owners = np.unique(
            np.concatenate(list(map(sources, tables_of(rows.select_columns(sources.columns))))), True, True
        )
        hashes = hashes[firsts][owners] if len(firsts) > 1 / SHARE else hashes
    distinct, groups = np.unique(hashes, return_inverse=True)
    if len(distinct) < 2:
        return rows, None
    classes = np.zeros(len(rows), int)
    for name in format.columns("labels", rows.features)[:1]:
        if isinstance(rows.features[name], ClassLabel):
            classes = stored.select_columns(name)[:][0].fill_null(-1).to_numpy() + 1
    share, random = min(SHARE, MOST_ROWS / len(rows)), np.random.default_rng(seed)
    groups, points = random.permutation(len(distinct))[groups], np.sort(random.random(len(distinct)))
    is_held = stratified(groups, classes, points, np.array([1 - share, share]))[groups] == 1
    if not is_held.any():
        is_held = groups == np.bincount(groups).argmin()
    train, validation = (rows.select(np.flatnonzero(own), keep_in_memory=True) for own in (~is_held, is_held))
    return train, validation
