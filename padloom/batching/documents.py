"""Stretches of tokenized documents, read from the memory-mapped cache."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from datasets import Dataset

from loading_scripts.core.arrays import starts
from padloom.fetch.buffers import Runs
from padloom.fetch.columns import ArrowColumns, TableReader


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
        stored, order = pc.list_value_length(self.reader.dataset.data["input_ids"]).to_numpy(), self.reader.order
        return (stored if order is None else stored[order]).astype(np.int64) + len(self.separator)

    def read(self, documents: np.ndarray, skip: int, count: int) -> np.ndarray:
        """`count` tokens of the joined `documents`, after the first `skip`. The rest of a long one is not read."""
        whole = ArrowColumns(self.reader, documents).runs_at(self.level)
        (lengths,) = whole.lengths
        begins = starts(lengths + len(self.separator)) - skip
        low, high = np.clip(begins, 0, count), np.clip(begins + lengths, 0, count)
        firsts = [run.start for run in whole.slices] + np.minimum(low - begins, lengths).clip(0)
        inside = Runs(
            whole.chunks, list(map(slice, firsts.tolist(), (firsts + high - low).tolist())), (high - low).sum()
        )
        values = inside.take(self.values)
        tokens, is_text = np.empty(count, np.promote_types(values.dtype, np.int32)), np.ones(count, bool)
        for offset, token in enumerate(self.separator):
            places = begins + lengths + offset
            places = places[(places >= 0) & (places < count)]
            tokens[places], is_text[places] = token, False
        tokens[is_text] = values
        return tokens
