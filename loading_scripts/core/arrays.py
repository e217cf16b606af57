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


def starts(lengths: np.ndarray) -> np.ndarray:
    """Where each list begins among the values."""
    return np.add.accumulate(lengths) - lengths


def runs(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`counts[i]` consecutive numbers from `firsts[i]`, for each i: `[7, 2], [2, 3]` gives `[7, 8, 2, 3, 4]`."""
    numbers = (firsts - starts(counts)).repeat(counts)
    numbers += np.arange(len(numbers))
    return numbers


def flat(array: pa.ListArray) -> tuple[np.ndarray, np.ndarray]:
    """The values and the lengths of a list column."""
    return array.flatten().to_numpy(), np.diff(array.offsets.to_numpy()).astype(np.int64)
