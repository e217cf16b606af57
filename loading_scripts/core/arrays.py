"""Helpers that assemble Arrow columns and tables."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

IGNORE = -100
"""The label that losses skip."""


def lists(values: np.ndarray | pa.Array, lengths: ArrayLike, nulls: pa.BooleanArray | None = None) -> pa.ListArray:
    """Group `values` into lists of the given lengths, without copying them."""
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values, mask=nulls)


def batched[T](items: Iterable[T], size_of: Callable[[T], float], size: float) -> Iterator[list[T]]:
    """The items in lists that have each just reached `size`, and the rest."""
    waiting: list[T] = []
    total: float = 0
    for item in items:
        waiting.append(item)
        total += size_of(item)
        if total >= size:
            yield waiting
            waiting, total = [], 0
    if waiting:
        yield waiting


def joined(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """The same rows, in contiguous tables of at least `size` bytes."""
    # Never one huge row by itself: the writer of `datasets` would collect all such tables in memory.
    for batch in batched(tables, lambda table: min(table.get_total_buffer_size(), len(table) * (size - 1)), size):
        yield pa.concat_tables(batch).combine_chunks()


def is_blank(texts: pa.StringArray) -> pa.BooleanArray:
    return pc.or_(pc.utf8_is_space(texts), pc.equal(texts, ""))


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
