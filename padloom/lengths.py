"""How long a format's rows are."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TABLE_BYTES, MOST_ROWS = 8 << 20, 4096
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


def tables_of(dataset: Any) -> Iterator[pa.Table]:
    """The stored rows of a dataset or a stream, in its order, a few megabytes at a time."""
    if getattr(dataset, "format", {}).get("type") == "custom":
        raise ValueError("This reads the stored rows, and would skip the dataset's transform. Use map instead.")
    stored, rows = dataset.with_format("arrow"), MOST_ROWS
    if not hasattr(dataset, "num_rows"):  # A stream's rows are in memory, and not just mapped.
        largest = max((row.nbytes for row in islice(stored, 16)), default=0)
        rows = min(max(TABLE_BYTES // (largest + 1), 1), MOST_ROWS // 16)
    return (part for table in stored.iter(rows) for part in _halved(table))


def _halved(table: pa.Table) -> Iterator[pa.Table]:
    if len(table) < 2 or table.nbytes <= TABLE_BYTES:
        yield table
    else:
        yield from _halved(table[: len(table) // 2])
        yield from _halved(table[len(table) // 2 :])
