"""A stream that Accelerate, and so `Trainer`, divides, gathers and resumes without losing or repeating rows."""

import os
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, NamedTuple

import xxhash
from datasets import IterableDataset, IterableDatasetDict

from padloom import private_api
from padloom.fetch.null_classes import TENSOR_FORMATS, class_columns, with_whole_classes
from padloom.fetch.private_api import ByTables
from padloom.fetch.subclassing import converted, surviving


class Progress(NamedTuple):
    epoch: int
    given: int
    first: str | None
    """A digest of the first row, which tells one order from another."""


def as_stream(dataset: Any) -> Any:
    """A stream, or a dict of them, as our subclass. Anything else is returned as it is."""
    return converted(dataset, {IterableDataset: Stream, IterableDatasetDict: StreamDict})


@surviving(as_stream)
class StreamDict(IterableDatasetDict):
    """Streams by split."""


@surviving(as_stream)
class Stream(ByTables, IterableDataset):
    _passes_before = 0
    """The passes that a resumed run had finished. Trainer counts a stream's from 0 again."""

    _place: Progress | None = None
    """In a shuffled stream: how far this pass is."""
    _resumed: Progress | None = None

    @property
    def n_shards(self) -> int:
        """Given enough shards, Accelerate deals out whole ones, and the rank that ends first hangs the others.

        With one, it deals out batches. Only Accelerate reads this old name of `num_shards`.
        """
        return 1 if int(os.getenv("WORLD_SIZE", 1)) > 1 else self.num_shards

    def __iter__(self) -> Iterator[Any]:
        loader, rows = self._loader(), 0
        for row in self._counted(self._typed(super().__iter__())):
            rows += 1
            yield row
        private_api.forget_loaded_state(self)  # Left there, a loaded state would shorten every later pass too.
        if loader is not None and (shard := loader.dataset) is not self:
            # The last step is filled up with repeats. Told the true number, Accelerate drops their outputs.
            loader.remainder = rows % (shard.batch_size * (1 if shard.split_batches else shard.num_processes))

    def iter(self, batch_size: int, drop_last_batch: bool = False) -> Iterator[Any]:
        return self._counted(self._typed(super().iter(batch_size, drop_last_batch)))

    def state_dict(self) -> dict[str, Any]:
        """The stock state leaves out the shuffle buffer and so loses its rows. A shuffled stream is read again."""
        if not private_api.is_shuffled(self):
            return super().state_dict()
        return (self._resumed or self._place or Progress(self.epoch, 0, None))._asdict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if private_api.is_shuffled(self) != ("given" in state_dict):
            raise ValueError(
                "This state was saved from a stream that was shuffled differently. Start the epoch from the beginning."
            )
        if "given" in state_dict:
            self._resumed = Progress(**state_dict)
            super().set_epoch(self._resumed.epoch)
        else:
            super().load_state_dict(state_dict)

    def _counted(self, items: Iterator[Any]) -> Iterator[Any]:
        if not private_api.is_shuffled(self):
            yield from items
            return
        resumed, self._resumed, epoch = self._resumed, None, self.epoch
        skipped = resumed.given if resumed and resumed.epoch == epoch else 0
        for given, item in enumerate(items, 1):
            if given == 1:
                first = xxhash.xxh3_64_hexdigest(repr(item).encode())
                if resumed and skipped and first != resumed.first:
                    raise ValueError(
                        "The stream's order differs from that of its saved state. Shuffle with the same seed as before."
                    )
            if given > skipped:
                self._place = Progress(epoch, given, first)
                yield item

    def _typed(self, items: Iterator[Any]) -> Iterator[Any]:
        if private_api.stream_format(self) not in TENSOR_FORMATS:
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
        loader = private_api.active_loader()
        return loader if loader is not None and self._feeds(loader) else None

    def _feeds(self, loader: Any) -> bool:
        dataset = getattr(loader, "dataset", None)
        return dataset is self or (hasattr(dataset, "process_index") and dataset.dataset is self)  # type: ignore[union-attr]
