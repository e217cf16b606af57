"""Helpers that assemble Arrow columns and tables."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike


def lists(values: np.ndarray | pa.Array, lengths: ArrayLike) -> pa.ListArray:
    """Group `values` into lists of the given lengths, without copying them."""
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)


def joined(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """The same rows, in contiguous tables of at least `size` bytes."""
    waiting: list[pa.Table] = []
    total = 0
    for table in tables:
        waiting.append(table)
        total += table.get_total_buffer_size()
        if total >= size:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, total = [], 0
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()
