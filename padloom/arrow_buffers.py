"""Gathers rows from the offset and value buffers of an Arrow column, across its chunks, in a few NumPy calls."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from loading_scripts.core.arrays import runs

LONG_RUN = 48
"""From this many values a row, copying slices is faster than indexing each value."""


class NotPlain(Exception):
    """The column is not made of numbers, or of lists of them without nulls."""


class Span:
    """Arrays that lie apart in memory, addressed as one: item i of part p is `array[starts[p] + i]`.

    A shuffled batch takes each row from another chunk, and a Python step for each costs more than all the
    rest of collating. `array` is a view from the lowest address to the highest, so it copies nothing.
    What lies between the parts may be unmapped: index `array`, and never read it as a whole.
    """

    def __init__(self, parts: list[np.ndarray]) -> None:
        dtype = parts[0].dtype
        self.parts = parts = [part if len(part) else np.zeros(1, dtype) for part in parts]
        addresses = [part.ctypes.data for part in parts]
        low = min(addresses)
        high = max(address + part.nbytes for address, part in zip(addresses, parts, strict=True))
        self.starts, misaligned = np.divmod(np.array([address - low for address in addresses]), dtype.itemsize)
        if misaligned.any() or low % dtype.itemsize:  # NumPy would copy the whole view to align it.
            raise NotPlain
        self.array = np.frombuffer(pa.foreign_buffer(low, high - low, base=parts), dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Span) and all(map(np.array_equal, self.parts, other.parts))

    def __reduce__(self) -> str:
        raise TypeError("A Span points into this process's memory, and cannot be copied.")


@dataclass(eq=False)
class Level:
    """One level of lists in a column. Columns whose lists are equally long share their levels."""

    parent: "Level | None"
    offsets: Span | int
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
                none = pa.array([], pa.int64() if isinstance(first, pa.LargeListArray) else pa.int32())
                self._descend(Span([_view(chunk.offsets if len(chunk) else none) for chunk in chunks]), levels)
                chunks = [chunk.values for chunk in chunks]
        has_nulls = any(chunk.null_count for chunk in chunks)
        if not (pa.types.is_integer(first.type) or pa.types.is_floating(first.type)) or (has_nulls and self.depth):
            raise NotPlain
        self.values = Span([_view(chunk) for chunk in chunks])
        self.nulls = Span([c.is_null().to_numpy(zero_copy_only=False) for c in chunks]) if has_nulls else None

    def _descend(self, offsets: Span | int, levels: list[Level]) -> None:
        twin = next((level for level in levels if level.parent is self.level and level.offsets == offsets), None)
        if twin is None:
            levels.append(twin := Level(self.level, offsets))
        self.level, self.depth = twin, self.depth + 1


class Rows:
    """A batch: row `rows[i]` of chunk `chunks[i]`, for each i."""

    def __init__(self, chunks: np.ndarray, rows: np.ndarray) -> None:
        self.chunks, self.rows = chunks, rows

    def take(self, span: Span) -> np.ndarray:
        return span.array[span.starts[self.chunks] + self.rows]

    def descend(self, offsets: Span | int) -> "Runs":
        if isinstance(offsets, int):
            first, counts = self.rows * offsets, np.full(len(self.rows), offsets)
        else:
            at = offsets.starts[self.chunks] + self.rows
            first = offsets.array[at].astype(np.int64)
            counts = offsets.array[1:][at] - first
        return Runs(self.chunks, first, counts, (counts,))


class Runs:
    """A batch's items at one level: `counts[i]` of them from `first[i]` in chunk `chunks[i]`, for each i."""

    def __init__(self, chunks: np.ndarray, first: np.ndarray, counts: np.ndarray, lengths: tuple[np.ndarray, ...]):
        self.chunks, self.first, self.counts, self.lengths = chunks, first, counts, lengths
        self.sizes = counts.tolist()
        self.places = runs(first, counts) if sum(self.sizes) < LONG_RUN * len(self.sizes) else None

    def take(self, span: Span, shift: int = 0) -> np.ndarray:
        base, array = span.starts[self.chunks], span.array[shift:] if shift else span.array
        if self.places is not None:
            return array.take(self.places + base.repeat(self.counts))
        bounds = zip((base + self.first).tolist(), self.sizes, strict=True)
        view = array.data  # Slicing a memoryview is three times as fast as slicing an array.
        return np.frombuffer(b"".join([view[start : start + size] for start, size in bounds]), array.dtype)

    def descend(self, offsets: Span | int) -> "Runs":
        if isinstance(offsets, int):
            first, counts, lengths = self.first * offsets, self.counts * offsets, np.full(sum(self.sizes), offsets)
        else:
            at = offsets.starts[self.chunks] + self.first
            first = offsets.array[at].astype(np.int64)
            counts = offsets.array[at + self.counts] - first
            lengths = np.subtract(self.take(offsets, 1), self.take(offsets), dtype=np.int64)
        return Runs(self.chunks, first, counts, (*self.lengths, lengths))


def _view(numbers: pa.Array) -> np.ndarray:
    dtype = np.dtype(numbers.type.to_pandas_dtype())
    if not len(numbers):
        return np.zeros(0, dtype)
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers), numbers.offset * dtype.itemsize)
