"""Gathers rows from the offset and value buffers of an Arrow column. No read leaves the buffer that it is meant for."""

from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np
import pyarrow as pa


class NotPlain(Exception):
    """The column is not made of numbers, or of lists of them without nulls."""


class Chunks:
    """One buffer of each chunk. A memoryview is three times as fast to slice as an array, and checks its bounds."""

    def __init__(self, parts: list[np.ndarray]) -> None:
        self.dtype, self.views = parts[0].dtype, [part.data for part in parts]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chunks) and all(map(np.array_equal, self.views, other.views))


@dataclass(eq=False)
class Level:
    """One level of lists in a column. Columns whose lists are equally long share their levels."""

    parent: "Level | None"
    offsets: Chunks | int
    """Where each list starts among the items of the next level, or the one size of all lists."""


class ColumnBuffers:
    """One column of numbers, or of lists of them at any depth. `levels` holds those of a table's columns."""

    def __init__(self, chunks: list[pa.Array], levels: list[Level]) -> None:
        self.depth = 0
        self.level: Level | None = None
        """The innermost one."""
        while isinstance(first := chunks[0], pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
            if any(chunk.null_count for chunk in chunks):
                raise NotPlain
            if isinstance(first, pa.FixedSizeListArray):
                self._descend(first.type.list_size, levels)
                chunks = [chunk.flatten() for chunk in chunks]
            else:
                zero = pa.array([0], pa.int64() if isinstance(first, pa.LargeListArray) else pa.int32())
                self._descend(Chunks([_view(chunk.offsets if len(chunk) else zero) for chunk in chunks]), levels)
                chunks = [chunk.values for chunk in chunks]
        has_nulls = any(chunk.null_count for chunk in chunks)
        if not (pa.types.is_integer(first.type) or pa.types.is_floating(first.type)) or (has_nulls and self.depth):
            raise NotPlain
        self.values = Chunks([_view(chunk) for chunk in chunks])
        self.nulls = Chunks([c.is_null().to_numpy(zero_copy_only=False) for c in chunks]) if has_nulls else None

    def _descend(self, offsets: Chunks | int, levels: list[Level]) -> None:
        twin = next((level for level in levels if level.parent is self.level and level.offsets == offsets), None)
        if twin is None:
            levels.append(twin := Level(self.level, offsets))
        self.level, self.depth = twin, self.depth + 1


class Runs:
    """A batch's items at one level: those from `starts[i]` up to `ends[i]` in chunk `chunks[i]`, for each row i."""

    def __init__(self, chunks: list[int], starts: list[int], ends: list[int]) -> None:
        self.chunks, self.starts, self.ends = chunks, starts, ends
        self.slices, self.total = list(map(slice, starts, ends)), sum(ends) - sum(starts)
        self.lengths: tuple[np.ndarray, ...] = ()
        """Those of the lists at each level above."""

    def take(self, buffers: Chunks, slices: list[slice] | None = None) -> np.ndarray:
        views: Any = map(buffers.views.__getitem__, self.chunks)
        values = np.frombuffer(b"".join(map(getitem, views, slices or self.slices)), buffers.dtype)
        if len(values) != self.total:  # A slice stops at the end of its buffer.
            raise _damaged()
        return values

    def descend(self, offsets: Chunks | int) -> "Runs":
        if isinstance(offsets, int):
            below = Runs(self.chunks, [at * offsets for at in self.starts], [at * offsets for at in self.ends])
            below.lengths = (*self.lengths, np.full(self.total, offsets))
            return below
        views = [offsets.views[chunk] for chunk in self.chunks]
        below = Runs(self.chunks, list(map(getitem, views, self.starts)), list(map(getitem, views, self.ends)))
        if self.lengths:
            following = [slice(start + 1, end + 1) for start, end in zip(self.starts, self.ends, strict=True)]
            lengths = np.subtract(self.take(offsets, following), self.take(offsets), dtype=np.int64)
        else:  # At the top, each run is one list.
            lengths = np.array([run.stop - run.start for run in below.slices])
        if min(below.starts) < 0 or (len(lengths) and lengths[lengths.argmin()] < 0):
            raise _damaged()
        below.lengths = (*self.lengths, lengths)
        return below


def _damaged() -> IndexError:
    return IndexError("An offset of the dataset's Arrow data points outside its buffer. Load the dataset again.")


def _view(numbers: pa.Array) -> np.ndarray:
    dtype = np.dtype(numbers.type.to_pandas_dtype())
    if not len(numbers):
        return np.zeros(0, dtype)
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers), numbers.offset * dtype.itemsize)
