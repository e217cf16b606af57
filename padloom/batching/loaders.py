"""`DataLoader`s for plain PyTorch loops."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, IterableDataset

from loading_scripts.core.config import check_choice, whole_number
from loading_scripts.tokens.tokenizers import TokenizerSpec
from padloom.batching import jobs
from padloom.batching.collating import collator_for
from padloom.batching.lanes import Lanes
from padloom.batching.samplers import InOrder, StreamShare, TrainingOrder
from padloom.fetch.tables import row_lengths, tables_of
from padloom.formats.provenance import format_of


def make_loaders(
    dataset: Mapping[str, Any],
    batch_size: int,
    eval_batch_size: int | None = None,
    *,
    tokenizer: TokenizerSpec | None = None,
    collator: Any = None,
    model: Any = None,
    shuffle: bool = True,
    group_by_length: bool = False,
    seed: int = 0,
    shard_eval: bool = False,
    rank: int | None = None,
    world_size: int | None = None,
    **loader_options: Any,
) -> dict[str, DataLoader]:
    """A loader for each split, with its format's collator. Only `train` is shuffled, anew in each epoch.

    Args:
        dataset: Cached splits, streams or `Lanes`, by name.
        batch_size: Rows in a training batch, per process.
        eval_batch_size: The same for other splits; by default `batch_size`.
        tokenizer: For rows whose tokenizer padloom does not know.
        collator: In place of the format's.
        model: For packed rows: the model to be trained, which must keep their examples apart.
        shuffle: Whether `train` is shuffled. A stream is shuffled by file and within a buffer.
        group_by_length: Put training rows of similar length into a batch, which saves padding.
        seed: Fixes the order of each epoch.
        shard_eval: In a distributed job, give each process one run of a cached evaluation split, and not all of it.
        rank: Which share this process gets. By default, its rank in the running job.
        world_size: How many shares there are. By default, the job's processes.
        **loader_options: For `DataLoader`, such as `num_workers`. `drop_last` applies to `train` alone.
    """
    if not isinstance(dataset, Mapping):
        raise TypeError('make_loaders takes splits by name, such as {"train": dataset}.')
    whole_number("batch_size", batch_size)
    eval_batch_size = batch_size if eval_batch_size is None else whole_number("eval_batch_size", eval_batch_size)
    whole_number("seed", seed, minimum=0)
    ranks = jobs.world_size() if world_size is None else whole_number("world_size", world_size)
    share = (jobs.rank() if ranks > 1 else 0) if rank is None else rank, ranks
    check_choice("rank", share[0], range(ranks))
    loaders = {}
    for name, split in dataset.items():
        options = loader_options | {
            "collate_fn": collator or collator_for(split, tokenizer, repeatable=name != "train", model=model)
        }
        if name == "train":
            options["batch_size"] = batch_size
            loaders[name] = _training(split, share, seed if shuffle else None, group_by_length, options)
        else:
            options |= {"batch_size": eval_batch_size, "drop_last": False}
            loaders[name] = _evaluation(split, share if shard_eval else (0, 1), options)
    return loaders


def _training(split: Any, share: tuple[int, int], seed: int | None, group: bool, options: dict[str, Any]) -> DataLoader:
    (rank, ranks), batch_size = share, options["batch_size"]
    if group and (isinstance(split, IterableDataset) or seed is None):
        raise ValueError("group_by_length needs a cached split and shuffle=True.")
    if isinstance(split, Lanes):
        return EpochLoader(split, **options)
    if isinstance(split, IterableDataset):
        split = split if seed is None else split.shuffle(seed=seed)  # type: ignore[attr-defined]
        split = StreamShare(split, batch_size, num_processes=ranks, process_index=rank) if ranks > 1 else split
        loader = EpochLoader(split, **options)
        loader.tells_epoch = seed is not None  # Told of an epoch, even an unshuffled stream reorders its files.
        return loader
    lengths = None
    if group:
        if (length := format_of(split).length(split.column_names)) is None:
            raise ValueError("group_by_length needs rows with a length, such as that of their input_ids.")
        lengths = np.concatenate(
            [row_lengths(table, length.columns) for table in tables_of(split.select_columns(length.columns))]
        )
    return EpochLoader(split, sampler=TrainingOrder(len(split), rank, ranks, batch_size, seed, lengths), **options)


def _evaluation(split: Any, share: tuple[int, int], options: dict[str, Any]) -> DataLoader:
    if not isinstance(split, IterableDataset):
        return DataLoader(split, sampler=InOrder(len(split), *share), **options)
    if not isinstance(split, Lanes) and options.get("num_workers", 0) > 1:
        options = options | {"num_workers": 1}  # Several would take turns between the files.
    return DataLoader(split, **options)


class EpochLoader(DataLoader):
    """Each pass is the next epoch, and `state_dict` says where in which one it stands."""

    epoch = 0
    batches_done = 0
    tells_epoch = True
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
        if isinstance(self.sampler, TrainingOrder):
            self.sampler.epoch, self.sampler.first_batch, skip = self.epoch, skip, 0
        elif self.tells_epoch and hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(self.epoch)
        for batch in islice(super().__iter__(), skip, None):
            self.batches_done += 1
            yield batch
        self.set_epoch(self.epoch + 1)
