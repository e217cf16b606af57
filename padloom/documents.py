"""Stretches of tokenized documents, read from the memory-mapped cache."""

from collections.abc import Sequence

import numpy as np
from datasets import Dataset

from loading_scripts.core.arrays import starts
from padloom.arrow_buffers import Runs
from padloom.arrow_columns import ArrowColumns, TableReader

BLOCK = 1 << 16


class Documents:
    """A dataset's `input_ids`, each followed by `separator`."""

    def __init__(self, dataset: Dataset, separator: Sequence[int]) -> None:
        self.reader = TableReader(dataset)
        self.separator = np.array(separator, np.int64)
        buffers = self.reader.buffers("input_ids") if len(dataset) and "input_ids" in self.reader.names else None
        if buffers is None or buffers.level is None or buffers.depth != 1:
            raise ValueError("Lanes needs rows with input_ids. Load them with tokenizer=.")
        self.level, self.values = buffers.level, buffers.values

    def lengths(self) -> np.ndarray:
        size = self.reader.size
        blocks = (np.arange(start, min(start + BLOCK, size)) for start in range(0, size, BLOCK))
        return np.concatenate([self._runs(block).counts for block in blocks]) + len(self.separator)

    def read(self, documents: np.ndarray, skip: int, count: int) -> np.ndarray:
        """`count` tokens of the joined `documents`, after the first `skip`. The rest of a long one is not read."""
        whole = self._runs(documents)
        begins = starts(whole.counts + len(self.separator)) - skip
        low, high = np.clip(begins, 0, count), np.clip(begins + whole.counts, 0, count)
        inside = Runs(whole.chunks, whole.first + np.minimum(low - begins, whole.counts).clip(0), high - low, ())
        values = inside.take(self.values)
        tokens, is_text = np.empty(count, np.promote_types(values.dtype, np.int32)), np.ones(count, bool)
        for offset, token in enumerate(self.separator):
            places = begins + whole.counts + offset
            places = places[(places >= 0) & (places < count)]
            tokens[places], is_text[places] = token, False
        tokens[is_text] = values
        return tokens

    def _runs(self, documents: np.ndarray) -> Runs:
        return ArrowColumns(self.reader, documents).runs_at(self.level)
