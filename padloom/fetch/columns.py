"""A batch's columns, read straight from a dataset's memory-mapped Arrow table."""

from typing import Any

import numpy as np
from datasets import Dataset

from collators.columns import Columns
from collators.ragged import Ragged
from padloom import private_api
from padloom.fetch.buffers import BatchRows, ColumnBuffers, Level, NotPlain, Runs


class TableReader:
    """Views on a dataset's buffers. Those of a column are made on its first use."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.size = len(dataset)
        self.names = dataset.column_names
        if not dataset.format["output_all_columns"]:
            self.names = [name for name in self.names if name in dataset.format["columns"]]
        self.chunks = [chunk for chunk in dataset.data.to_batches() if len(chunk)]
        self.chunk_ends = np.cumsum([len(chunk) for chunk in self.chunks], dtype=np.int64)
        self.chunk_starts = np.concatenate([[0], self.chunk_ends[:-1]])
        self.order = private_api.row_order(dataset)
        self._buffers: dict[str, ColumnBuffers | None] = {}
        self._levels: list[Level] = []

    def buffers(self, name: str) -> ColumnBuffers | None:
        if name not in self._buffers:
            try:
                self._buffers[name] = ColumnBuffers([chunk.column(name) for chunk in self.chunks], self._levels)
            except NotPlain:
                self._buffers[name] = None
        return self._buffers[name]


class ArrowColumns(Columns):
    """The rows at `keys`. What the buffers cannot give is read in the stock way."""

    def __init__(self, reader: TableReader, keys: np.ndarray) -> None:
        self.reader = reader
        self.names = reader.names
        self.keys = keys
        rows = keys if reader.order is None else reader.order[keys].astype(np.int64)
        chunks = reader.chunk_ends.searchsorted(rows, "right")
        self.rows = BatchRows(chunks.tolist(), (rows - reader.chunk_starts[chunks]).tolist())
        self._runs: dict[Level, Runs] = {}

    def objects(self, name: str) -> list[Any]:
        return private_api.one_column(self.reader.dataset, self.keys.tolist(), name)

    def ragged(self, name: str, depth: int = 1) -> Ragged:
        buffers = self.reader.buffers(name)
        if buffers is None or buffers.level is None or buffers.depth != depth:
            return super().ragged(name, depth)
        runs = self.runs_at(buffers.level)
        return Ragged(runs.take(buffers.values), runs.lengths)

    def scalars(self, name: str) -> tuple[np.ndarray, np.ndarray | None]:
        buffers = self.reader.buffers(name)
        if buffers is not None and buffers.depth == 1:
            values, (lengths,) = self.ragged(name)
            if (lengths == lengths[0]).all():
                return values.reshape(len(lengths), lengths[0]), None
        if buffers is None or buffers.depth:
            return super().scalars(name)
        return self.rows.take(buffers.values), self.rows.take(buffers.nulls) if buffers.nulls else None

    def runs_at(self, level: Level) -> Runs:
        if level not in self._runs:
            above = self.rows if level.parent is None else self.runs_at(level.parent)
            self._runs[level] = above.descend(level.offsets)
        return self._runs[level]
