"""Gathers rows from the offset and value buffers of an Arrow column. No read leaves the buffer that it is meant for."""

from dataclasses import dataclass
from operator import attrgetter, getitem
from typing import Any

import numpy as np
import pyarrow as pa

_START = attrgetter("start")


class NotPlain(Exception):
    """The column is not made of numbers, or of lists of them without nulls."""


class Chunks:
    """One buffer of each chunk. A memoryview is three times as fast to slice as an array, and checks its bounds."""

    def __init__(self, parts: list[np.ndarray]) -> None:
        self.dtype, self.arrays, self.views = parts[0].dtype, parts, [part.data for part in parts]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chunks) and all(map(np.array_equal, self.arrays, other.arrays))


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


class BatchRows:
    """A batch: row `rows[i]` of chunk `chunks[i]`, for each i."""

    def __init__(self, chunks: list[int], rows: list[int]) -> None:
        self.chunks, self.rows = chunks, rows

    def take(self, buffers: Chunks) -> np.ndarray:
        arrays = buffers.arrays if buffers.dtype == np.float16 else buffers.views  # A memoryview cannot read those.
        return np.array([arrays[chunk][row] for chunk, row in zip(self.chunks, self.rows, strict=True)], buffers.dtype)

    def descend(self, offsets: Chunks | int) -> "Runs":
        if isinstance(offsets, int):
            slices = [slice(row * offsets, (row + 1) * offsets) for row in self.rows]
        else:
            views = map(offsets.views.__getitem__, self.chunks)
            slices = [slice(view[row], view[row + 1]) for view, row in zip(views, self.rows, strict=True)]
        lengths = [run.stop - run.start for run in slices]
        if min(lengths) < 0 or min(map(_START, slices)) < 0:
            raise _damaged()
        return Runs(self.chunks, slices, sum(lengths), (np.array(lengths),))


@dataclass(slots=True)
class Runs:
    """A batch's items at one level: `slices[i]` of chunk `chunks[i]`, for each row i."""

    chunks: list[int]
    slices: list[slice]
    total: int
    lengths: tuple[np.ndarray, ...] = ()
    """Those of the lists at each level above."""

    def take(self, buffers: Chunks) -> np.ndarray:
        views: Any = map(buffers.views.__getitem__, self.chunks)
        values = np.frombuffer(b"".join(map(getitem, views, self.slices)), buffers.dtype)
        if len(values) != self.total:  # A slice stops at the end of its buffer.
            raise _damaged()
        return values

    def descend(self, offsets: Chunks | int) -> "Runs":
        if isinstance(offsets, int):
            slices = [slice(run.start * offsets, run.stop * offsets) for run in self.slices]
            return Runs(self.chunks, slices, self.total * offsets, (*self.lengths, np.full(self.total, offsets)))
        following = Runs(self.chunks, [slice(run.start + 1, run.stop + 1) for run in self.slices], self.total)
        firsts = self.take(offsets)
        lengths = np.subtract(following.take(offsets), firsts, dtype=np.int64)
        if self.total and min(firsts.min(), lengths.min()) < 0:
            raise _damaged()
        views = map(offsets.views.__getitem__, self.chunks)
        slices = [slice(view[run.start], view[run.stop]) for view, run in zip(views, self.slices, strict=True)]
        return Runs(self.chunks, slices, int(lengths.sum()), (*self.lengths, lengths))


def _damaged() -> IndexError:
    return IndexError("An offset of the dataset's Arrow data points outside its buffer. Load the dataset again.")


def _view(numbers: pa.Array) -> np.ndarray:
    dtype = np.dtype(numbers.type.to_pandas_dtype())
    if not len(numbers):
        return np.zeros(0, dtype)
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers), numbers.offset * dtype.itemsize)
