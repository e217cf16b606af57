"""Reads a dataset's stored rows as Arrow tables."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TABLE_BYTES, MOST_ROWS = 8 << 20, 4096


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


def lengths_of(column: pa.ChunkedArray) -> np.ndarray:
    """Those of texts or lists."""
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return (pc.utf8_length if is_text else pc.list_value_length)(column).fill_null(0).to_numpy()


def row_lengths(table: pa.Table, columns: list[str]) -> np.ndarray:
    return np.max([lengths_of(table[name]) for name in columns], axis=0)


def is_flat(dataset: Any, name: str) -> bool:
    """Whether a column holds one list of plain values in each row."""
    kind = dataset.features.arrow_schema.field(name).type
    return (pa.types.is_list(kind) or pa.types.is_large_list(kind)) and not pa.types.is_nested(kind.value_type)
