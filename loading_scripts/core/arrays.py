"""Arrow list columns from flat values and lengths."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike


def lists(values: np.ndarray | pa.Array, lengths: ArrayLike) -> pa.ListArray:
    """Group `values` into lists of the given lengths, without copying them."""
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)


def from_rows(rows: Sequence[Sequence[int]], dtype: DTypeLike) -> pa.ListArray:
    lengths = list(map(len, rows))
    return lists(np.fromiter(chain.from_iterable(rows), dtype, sum(lengths)), lengths)
