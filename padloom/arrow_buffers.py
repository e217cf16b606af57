"""Gathers rows from the offset and value buffers of an Arrow column, across its chunks, in a few NumPy calls."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from collators.ragged import Lengths, Ragged, runs

LONG_RUN = 128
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


class Nesting:
    """The list structure of a column: for each level, its offsets or its one size. Twin columns share one."""

    def __init__(self, chunks: list[pa.Array]) -> None:
        self.levels: list[Span | int] = []
        while isinstance(first := chunks[0], pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
            if any(chunk.null_count for chunk in chunks):
                raise NotPlain
            if isinstance(first, pa.FixedSizeListArray):
                self.levels.append(first.type.list_size)
                chunks = [chunk.flatten() for chunk in chunks]
            else:
                offsets = pa.int64() if isinstance(first, pa.LargeListArray) else pa.int32()
                self.levels.append(Span([_view(c.offsets if len(c) else pa.array([], offsets)) for c in chunks]))
                chunks = [chunk.values for chunk in chunks]
        self.innermost = chunks

    def select(self, chunks: np.ndarray, rows: np.ndarray) -> "Selection":
        """Follow row `rows[i]` of chunk `chunks[i]`, for each i, down the levels to its run of values."""
        first, last = rows, rows + 1
        lengths: list[np.ndarray] = []
        for level in self.levels:
            if isinstance(level, int):
                lengths.append(np.full((last - first).sum(), level))
                first, last = first * level, last * level
                continue
            base, offsets = level.starts[chunks], level.array
            first, last = base + first, base + last
            inner = runs(first, last - first) if lengths else None
            first, last = offsets[first].astype(np.int64), offsets[last].astype(np.int64)
            lengths.append(last - first if inner is None else (offsets[inner + 1] - offsets[inner]).astype(np.int64))
        return Selection(chunks, first, last - first if len(lengths) > 1 else lengths[0], tuple(lengths))


class Selection:
    """Where in their chunks the values of a batch's rows lie."""

    def __init__(self, chunks: np.ndarray, first: np.ndarray, counts: np.ndarray, lengths: Lengths) -> None:
        self.chunks, self.first, self.counts, self.lengths = chunks, first, counts, lengths
        self.sizes = counts.tolist()
        self.places = runs(first, counts) if sum(self.sizes) < LONG_RUN * len(self.sizes) else None

    def take(self, values: Span) -> Ragged:
        base, array = values.starts[self.chunks], values.array
        if self.places is not None:
            return Ragged(array.take(self.places + base.repeat(self.counts)), self.lengths)
        bounds = zip((base + self.first).tolist(), self.sizes, strict=True)
        return Ragged(np.concatenate([array[start : start + size] for start, size in bounds]), self.lengths)


class ColumnBuffers:
    """One column of numbers, or of lists of them at any depth. `known` are the nestings of other columns."""

    def __init__(self, chunks: list[pa.Array], known: Iterable[Nesting]) -> None:
        nesting = Nesting(chunks)
        chunks, kind = nesting.innermost, nesting.innermost[0].type
        has_nulls = any(chunk.null_count for chunk in chunks)
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)) or (has_nulls and nesting.levels):
            raise NotPlain
        self.nesting = next((other for other in known if other.levels == nesting.levels), nesting)
        self.values = Span([_view(chunk) for chunk in chunks])
        self.nulls = Span([c.is_null().to_numpy(zero_copy_only=False) for c in chunks]) if has_nulls else None

    def scalars(self, chunks: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        values = self.values.array[self.values.starts[chunks] + rows]
        return values, self.nulls and self.nulls.array[self.nulls.starts[chunks] + rows]


def _view(numbers: pa.Array) -> np.ndarray:
    dtype = np.dtype(numbers.type.to_pandas_dtype())
    if not len(numbers):
        return np.zeros(0, dtype)
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers), numbers.offset * dtype.itemsize)
