"""How long a format's rows are."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

UNITS = {
    "token_input_ids": "leaves",
    "input_ids": "tokens",
    "encoder_input_ids": "steps",
    "paragraph": "sentences",
    "sentence": "characters",
}
"""The first of these columns that a dataset has gives its lengths."""


def length_column(names: Collection[str]) -> str:
    for name in UNITS:
        if name in names:
            return name
    raise ValueError(f"The rows have none of the columns {', '.join(UNITS)}, so they have no length.")


def row_lengths(table: pa.Table) -> np.ndarray:
    name = length_column(table.column_names)
    return (pc.utf8_length if name == "sentence" else pc.list_value_length)(table[name]).fill_null(0).to_numpy()


def tables_of(dataset: Any, rows: int = 4096) -> Iterator[pa.Table]:
    """The stored rows of a dataset or a stream, in its order."""
    if getattr(dataset, "format", {}).get("type") == "custom":
        raise ValueError("This reads the stored rows, and would skip the dataset's transform. Use map instead.")
    return dataset.with_format("arrow").iter(rows)
