"""`DataLoader`s for plain PyTorch loops."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import datasets
import numpy as np
from accelerate.data_loader import IterableDatasetShard
from torch.utils.data import DataLoader, IterableDataset

from loading_scripts.core.config import whole_number
from loading_scripts.text.tokenizers import TokenizerSpec
from padloom.jobs import own_share
from padloom.lanes import Lanes
from padloom.lengths import length_column, row_lengths, tables_of
from padloom.pairing import collator_for
from padloom.samplers import InOrder, Shuffled


def make_loaders(
    dataset: Mapping[str, Any],
    batch_size: int,
    eval_batch_size: int | None = None,
    *,
    tokenizer: TokenizerSpec | None = None,
    collator: Any = None,
    shuffle: bool = True,
    group_by_length: bool = False,
    seed: int = 0,
    shard_eval: bool = False,
    **loader_options: Any,
) -> dict[str, DataLoader]:
    """A loader for each split, with its format's collator. Only `train` is shuffled, anew in each epoch.

    Args:
        dataset: Cached splits, streams or `Lanes`, by name.
        batch_size: Rows in a training batch, per process.
        eval_batch_size: The same for other splits; by default `batch_size`.
        tokenizer: For rows that have no record of theirs.
        collator: In place of the format's.
        shuffle: Whether `train` is shuffled. A stream is shuffled by file and within a buffer.
        group_by_length: Put training rows of similar length into a batch, which saves padding.
        seed: Fixes the order of each epoch.
        shard_eval: In a distributed job, give each process one run of a cached evaluation split, and not all of it.
        **loader_options: For `DataLoader`, such as `num_workers`. `drop_last` applies to `train` alone.
    """
    if not isinstance(dataset, Mapping):
        raise TypeError('make_loaders takes splits by name, such as {"train": dataset}.')
    whole_number("batch_size", batch_size)
    eval_batch_size = batch_size if eval_batch_size is None else whole_number("eval_batch_size", eval_batch_size)
    whole_number("seed", seed, minimum=0)
    loaders = {}
    for name, split in dataset.items():
        options = loader_options | {
            "collate_fn": collator or collator_for(split, tokenizer, repeatable=name != "train")
        }
        if name == "train":
            loaders[name] = _training(split, batch_size, shuffle, group_by_length, seed, options)
        else:
            loaders[name] = _evaluation(split, eval_batch_size, shard_eval, options | {"drop_last": False})
    return loaders


def _training(
    split: Any, batch_size: int, shuffle: bool, group: bool, seed: int, options: dict[str, Any]
) -> DataLoader:
    rank, ranks = own_share()
    if group and (isinstance(split, IterableDataset) or not shuffle):
        raise ValueError("group_by_length needs a cached split and shuffle=True.")
    if isinstance(split, datasets.IterableDataset):
        split = split.shuffle(seed=seed) if shuffle else split
        split = IterableDatasetShard(split, batch_size, num_processes=ranks, process_index=rank) if ranks > 1 else split
    if isinstance(split, IterableDataset):
        return EpochLoader(split, batch_size=batch_size, **options)
    lengths = None
    if group:
        column = split.select_columns(length_column(split.column_names))
        lengths = np.concatenate(list(map(row_lengths, tables_of(column))))
    sampler = Shuffled(len(split), rank, ranks, batch_size, seed, lengths)
    sampler.shuffle = shuffle
    return EpochLoader(split, batch_size=batch_size, sampler=sampler, **options)


def _evaluation(split: Any, batch_size: int, shard: bool, options: dict[str, Any]) -> DataLoader:
    if not isinstance(split, IterableDataset):
        return DataLoader(
            split, batch_size=batch_size, sampler=InOrder(len(split), *(own_share() if shard else (0, 1))), **options
        )
    if not isinstance(split, Lanes) and options.get("num_workers", 0) > 1:
        options = options | {"num_workers": 1}  # Several would take turns between the files.
    return DataLoader(split, batch_size=batch_size, **options)


class EpochLoader(DataLoader):
    """Each pass is the next epoch, and `state_dict` says where in which one it stands."""

    epoch = 0
    batches_done = 0
    _resuming = False

    def set_epoch(self, epoch: int) -> None:
        """Say which epoch the next pass is."""
        if epoch != self.epoch or not self._resuming:
            self.epoch, self.batches_done = epoch, 0

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "batches_done": self.batches_done, "batch_size": self.batch_size or 0}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """The next pass gives the batches that were left."""
        if state["batch_size"] != self.batch_size:
            raise ValueError(f"The state was saved with batch_size={state['batch_size']}, not {self.batch_size}.")
        self.epoch, self.batches_done, self._resuming = state["epoch"], state["batches_done"], True

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if self.batches_done and not self._resuming:  # The last pass was left early.
            self.set_epoch(self.epoch + 1)
        self._resuming, skip = False, self.batches_done
        if isinstance(self.sampler, Shuffled):
            self.sampler.epoch, self.sampler.first_batch, skip = self.epoch, skip, 0
        elif hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(self.epoch)
        for batch in islice(super().__iter__(), skip, None):
            self.batches_done += 1
            yield batch
        self.set_epoch(self.epoch + 1)
