"""Token-aligned columns: those that hold one value for each token of `input_ids`."""

import functools
from collections.abc import Collection
from typing import Any

import numpy as np

from collators.columns import Columns
from collators.ragged import Ragged
from loading_scripts.core.arrays import IGNORE

FILLS = {"labels": IGNORE, "attention_mask": 0, "token_type_ids": 0, "position_ids": 0, "reset_mask": 0}
"""Each such column, and what it is padded with."""


def token_columns(columns: Columns, ids: Ragged, names: Collection[str]) -> dict[str, tuple[Any, int]]:
    """The values and the fill of each of `names` that the rows have, for `Layout.pad`."""
    return {
        name: (columns.integers(name, like=("input_ids", ids)).values, FILLS[name])
        for name in names
        if name in columns.names
    }


def causal_labels(columns: Columns, ids: Ragged, unpredicted: np.ndarray) -> tuple[np.ndarray, int]:
    """The rows' own labels or else their ids, unshifted. The tokens at `unpredicted` are no targets."""
    own = token_columns(columns, ids, ["labels"])
    labels = (own["labels"][0] if own else ids.values).astype(np.int64)
    labels[unpredicted] = IGNORE
    return labels, IGNORE


def example_ids(columns: Columns) -> Ragged:
    """The `input_ids` of rows that are one example each."""
    columns.require("input_ids")
    refuse_packed(columns)
    return columns.integers("input_ids")


def refuse_packed(columns: Columns) -> None:
    """For a collator that takes each row for one example."""
    if "position_ids" in columns.names:
        raise ValueError(
            "These rows are packed: they have position_ids, without which their examples would run together. "
            "Use CausalCollator(tokenizer, packed=True, model=model), or the unpacked rows."
        )


@functools.cache
def mask_key(ids: str) -> str:
    """`input_ids` gives `attention_mask`, and both `chosen_input_ids` and `chosen_ids` give `chosen_attention_mask`."""
    return f"{ids.removesuffix('_ids').removesuffix('input').removesuffix('_')}_attention_mask".removeprefix("_")
