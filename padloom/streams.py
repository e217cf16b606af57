"""A stream that Accelerate, and so `Trainer`, divides, gathers and resumes without losing or repeating rows."""

import copy
import os
import sys
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from datasets import IterableDataset, IterableDatasetDict

from padloom.null_classes import TENSOR_FORMATS, class_columns, with_whole_classes
from padloom.subclassing import surviving


def as_stream(dataset: Any) -> Any:
    """A stream, or a dict of them, as our subclass. Anything else is returned as it is."""
    if type(dataset) is IterableDatasetDict:
        return IterableDatasetDict({name: as_stream(split) for name, split in dataset.items()})
    if type(dataset) is IterableDataset:
        dataset = copy.copy(dataset)
        dataset.__class__ = Stream
    return dataset


@surviving(
    as_stream,
    *("map", "filter", "shuffle", "skip", "take", "repeat", "batch", "reshard", "decode", "with_format"),
    *("add_column", "remove_columns", "select_columns", "rename_column", "rename_columns", "cast", "cast_column"),
)
class Stream(IterableDataset):
    _passes_before = 0
    """The passes that a resumed run had finished. Trainer counts a stream's from 0 again."""

    @property
    def n_shards(self) -> int:
        """Given enough shards, Accelerate deals out whole ones, and the rank that ends first hangs the others.

        With one, it deals out batches. Only Accelerate reads this old name of `num_shards`.
        """
        return 1 if int(os.getenv("WORLD_SIZE", 1)) > 1 else self.num_shards

    def __iter__(self) -> Iterator[Any]:
        loader, rows = self._loader(), 0
        for row in self._typed(super().__iter__()):
            rows += 1
            yield row
        self._starting_state_dict = None  # Left there, a loaded state would shorten every later pass too.
        if loader is not None and (shard := loader.dataset) is not self:
            # The last step is filled up with repeats. Told the true number, Accelerate drops their outputs.
            loader.remainder = rows % (shard.batch_size * (1 if shard.split_batches else shard.num_processes))

    def iter(self, batch_size: int, drop_last_batch: bool = False) -> Iterator[Any]:
        return self._typed(super().iter(batch_size, drop_last_batch))

    def _typed(self, items: Iterator[Any]) -> Iterator[Any]:
        if getattr(self._formatting, "format_type", None) not in TENSOR_FORMATS:
            return items
        names = class_columns(self.features)
        return (with_whole_classes(item, names) for item in items)

    def set_epoch(self, epoch: int) -> None:
        if epoch == 0 and (loader := self._loader()) is not None:
            self._passes_before = self._skip_whole_passes(loader) if loader.skip_batches else 0
        super().set_epoch(self._passes_before + epoch)

    def _skip_whole_passes(self, loader: Any) -> int:
        """A resumed Trainer skips all its batches so far within one pass. Leave it only those of the last."""
        ranks = loader.state.num_processes if hasattr(loader, "slice_fn") and not loader.split_batches else 1
        for passes in count():
            super().set_epoch(passes)
            batches = sum(1 for _ in islice(loader.base_dataloader, loader.skip_batches * ranks + 1))
            if not 0 < (steps := -(-batches // ranks)) <= loader.skip_batches:
                break
            loader.skip_batches -= steps
        return passes

    def _loader(self) -> Any:
        """The loader of Accelerate's that is reading this stream now, if any."""
        state = sys.modules.get("accelerate.state")
        loader = state and state.GradientState._shared_state and state.GradientState().active_dataloader
        return loader if loader is not None and self._feeds(loader) else None

    def _feeds(self, loader: Any) -> bool:
        dataset = getattr(loader, "dataset", None)
        return dataset is self or (hasattr(dataset, "process_index") and dataset.dataset is self)  # type: ignore[union-attr]
