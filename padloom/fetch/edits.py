"""Notices a step that tokenizes the rows anew, after which the dataset's tokenizer is no longer known."""

import functools
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from datasets import Dataset

from loading_scripts.core.provenance import Provenance, traced

ROWS_AFTER, ROWS_BEFORE = 16, 1000
"""A batched `map` may make its first rows from any of its first batch."""
UNRELATED = -1


def noted(before: Any, after: Any) -> Any:
    provenance = Provenance.of(before)
    if after is before or all(build.tokenizer is None for build in provenance.builds):
        return after
    if not isinstance(after, Dataset):  # A stream is read only if someone asks for its tokenizer.
        edit = functools.partial(new_ids, before, after.take(ROWS_AFTER))
    elif found := new_ids(before, after):
        edit = functools.partial(frozenset, found)
    else:
        return after
    return traced(after, replace(provenance, edits=(*provenance.edits, edit)))


def new_ids(before: Any, after: Any) -> frozenset[int]:
    """The ids in the first rows that were not there before, with `UNRELATED` if most have other neighbours too."""
    now = _ids(after, ROWS_AFTER)
    if not now or now == _ids(before, ROWS_AFTER):
        return frozenset()
    earlier = _ids(before, ROWS_BEFORE)
    known = {token for row in earlier for token in row}
    pairs, earlier_pairs = (
        {p for row in rows for p in pairwise(row) if known.issuperset(p)} for rows in (now, earlier)
    )
    unrelated = 2 * len(pairs & earlier_pairs) < len(pairs)
    return frozenset({token for row in now for token in row} - known | ({UNRELATED} if unrelated else set()))


def _ids(dataset: Any, count: int) -> list[list[int]]:
    if isinstance(dataset, Dataset):
        names = [name for name in dataset.column_names if name.endswith("input_ids")]
        columns = dataset.with_format(None, names)[:count] if names and len(dataset) else {}
    else:
        columns = next(iter(dataset.with_format(None).iter(count)), {})
    rows = (row for name, column in columns.items() if name.endswith("input_ids") for row in column)
    return [
        np.hstack(row).tolist() if isinstance(row[0], list) else row for row in rows if isinstance(row, list) and row
    ]
