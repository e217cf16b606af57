"""Reads a batch's columns straight from the offset and value buffers of a memory-mapped Arrow table."""

from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset

from collators.columns import Columns
from collators.ragged import Ragged


class TableReader:
    """Views on a dataset's buffers. They are made on first use, and copy nothing."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.names = dataset.column_names
        if dataset._format_columns is not None and not dataset._output_all_columns:
            self.names = [name for name in self.names if name in dataset._format_columns]
        self.chunks = [chunk for chunk in dataset.data.to_batches() if len(chunk)]
        self.chunk_starts = np.cumsum([0, *map(len, self.chunks)])
        self.order = None if dataset._indices is None else dataset._indices.column(0).to_numpy()
        self._buffers: dict[str, list[_Buffers] | None] = {}

    def columns(self, keys: np.ndarray) -> "ArrowColumns":
        rows = keys if self.order is None else self.order[keys].astype(np.int64)
        chunks = self.chunk_starts.searchsorted(rows, "right") - 1
        return ArrowColumns(
            self, keys, list(zip(chunks.tolist(), (rows - self.chunk_starts[chunks]).tolist(), strict=True))
        )

    def buffers(self, name: str) -> "list[_Buffers] | None":
        """A column's buffers in each chunk, or `None` if it is not made of numbers in lists without nulls."""
        if name not in self._buffers:
            try:
                self._buffers[name] = [_Buffers(chunk.column(name)) for chunk in self.chunks]
            except _NotPlain:
                self._buffers[name] = None
        return self._buffers[name]


class _NotPlain(Exception):
    pass


class _Buffers:
    """One chunk of one column. Indexing and slicing a `memoryview` is several times as fast as NumPy's."""

    def __init__(self, array: pa.Array) -> None:
        self.offsets: list[Any] = []
        """Where each list starts in the level below, for each level of lists. A range stands for fixed sizes."""
        while isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray) and not array.null_count:
            if isinstance(array, pa.FixedSizeListArray):
                size = array.type.list_size
                if not size:
                    raise _NotPlain
                self.offsets.append(range(array.offset * size, (array.offset + len(array) + 1) * size, size))
            else:
                self.offsets.append(array.offsets.to_numpy().data if len(array) else np.zeros(1, np.int32).data)
            array = array.values
        if not (pa.types.is_integer(array.type) or array.type in (pa.float32(), pa.float64())):
            raise _NotPlain
        self.dtype = np.dtype(array.type.to_pandas_dtype())
        self.valid = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else None
        if self.offsets and array.null_count:
            raise _NotPlain
        data = array.buffers()[1] or b""
        self.values = np.frombuffer(data, self.dtype, len(array), array.offset * self.dtype.itemsize).data


class ArrowColumns(Columns):
    """The rows at `keys`. What the buffers cannot give is read in the stock way."""

    def __init__(self, reader: TableReader, keys: np.ndarray, places: list[tuple[int, int]]) -> None:
        self.reader = reader
        self.names = reader.names
        self.keys = keys
        self.places = places
        """Each row's chunk, and its index there."""

    def objects(self, name: str) -> list[Any]:
        dataset = self.reader.dataset
        formatted = dataset._format_columns is None or name in dataset._format_columns
        options = {"format_columns": [name], "output_all_columns": False} | ({} if formatted else {"format_type": None})
        return list(dataset._getitem(self.keys.tolist(), **options)[name])

    def ragged(self, name: str, depth: int = 1) -> Ragged:
        chunks = self.reader.buffers(name)
        if chunks is None or len(chunks[0].offsets) != depth:
            return super().ragged(name, depth)
        spans = []
        for chunk, index in self.places:
            buffers = chunks[chunk]
            offsets = buffers.offsets[0]
            spans.append((buffers, offsets[index], offsets[index + 1]))
        lengths = [np.array([end - start for _, start, end in spans])]
        for level in range(1, depth):
            inner = [buffers.offsets[level][start : end + 1] for buffers, start, end in spans]
            lengths.append(_differences(inner))
            spans = [(span[0], offsets[0], offsets[-1]) for span, offsets in zip(spans, inner, strict=True)]
        values = b"".join([buffers.values[start:end] for buffers, start, end in spans])
        return Ragged(np.frombuffer(values, chunks[0].dtype), tuple(lengths))

    def scalars(self, name: str) -> tuple[np.ndarray, np.ndarray | None]:
        chunks = self.reader.buffers(name)
        if chunks is None or chunks[0].offsets:
            return super().scalars(name)
        values = np.array([chunks[chunk].values[index] for chunk, index in self.places], chunks[0].dtype)
        nulls = [(valid := chunks[chunk].valid) is not None and not valid[index] for chunk, index in self.places]
        return values, np.array(nulls) if any(nulls) else None


def _differences(runs: list[Any]) -> np.ndarray:
    """The lengths of the lists that each run of offsets bounds, joined."""
    if isinstance(runs[0], range):
        return np.full(sum(map(len, runs)) - len(runs), runs[0].step)
    dtype = np.int32 if runs[0].itemsize == 4 else np.int64
    ends = np.frombuffer(b"".join([run[1:] for run in runs]), dtype)
    return np.subtract(ends, np.frombuffer(b"".join([run[:-1] for run in runs]), dtype), dtype=np.int64)
