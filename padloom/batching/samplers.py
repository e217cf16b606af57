"""Which rows of a split a process reads, and in which order."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from accelerate.data_loader import IterableDatasetShard
from torch.utils.data import DistributedSampler

from padloom.batching.jobs import refuse_second_division

BATCHES_PER_GROUP = 50


class RankSampler(DistributedSampler):
    """A rank's rows. As a `DistributedSampler`, it is not replaced by Lightning with one that repeats rows."""

    def __init__(self, size: int, rank: int, ranks: int) -> None:
        self.size, self.rank, self.num_replicas, self.epoch, self.shuffle = size, rank, ranks, 0, False

    def __iter__(self) -> Iterator[int]:
        if self.num_replicas > 1:
            refuse_second_division(self)
        return self.rows()

    @abstractmethod
    def rows(self) -> Iterator[int]: ...


class InOrder(RankSampler):
    """One run of rows for each rank, so that their outputs, joined, are in the order of the rows."""

    @property
    def _run(self) -> range:
        return range(self.size * self.rank // self.num_replicas, self.size * (self.rank + 1) // self.num_replicas)

    def __len__(self) -> int:
        return len(self._run)

    def rows(self) -> Iterator[int]:
        return iter(self._run)


class TrainingOrder(RankSampler):
    """A new order for each epoch, if there is a seed. Fewer rows than there are ranks are repeated, so
    that all take as many steps.

    With `lengths`, the rows of a step are about equally long, and the steps come in random order.
    """

    def __init__(self, size: int, rank: int, ranks: int, batch_size: int, seed: int | None, lengths: np.ndarray | None):
        super().__init__(size, rank, ranks)
        self.batch_size, self.seed, self.lengths, self.shuffle = batch_size, seed or 0, lengths, seed is not None
        self.first_batch = 0
        """Where a resumed epoch starts."""

    def __len__(self) -> int:
        return -(-self.size // self.num_replicas)

    def rows(self) -> Iterator[int]:
        rng = np.random.default_rng([self.seed, self.epoch])
        order = np.arange(len(self) * self.num_replicas, dtype=np.min_scalar_type(self.size + self.num_replicas))
        if self.shuffle:
            rng.shuffle(order[: self.size])
        order[self.size :] = order[np.arange(len(order) - self.size) % self.size]
        if self.lengths is not None:
            step = self.batch_size * self.num_replicas
            whole = order[: len(order) // step * step]  # A view: the last, short step stays last.
            groups = np.arange(len(whole)) // (step * BATCHES_PER_GROUP)
            whole[:] = rng.permutation(whole[np.lexsort((self.lengths[whole], groups))].reshape(-1, step)).ravel()
        mine = order[self.rank :: self.num_replicas][self.first_batch * self.batch_size :]
        for start in range(0, len(mine), 4096):
            yield from mine[start : start + 4096].tolist()


class StreamShare(IterableDatasetShard):
    """Every rank reads the stream and keeps its batch of each step, so uneven files hold none of them up."""

    def __iter__(self) -> Iterator[Any]:
        refuse_second_division(self)
        return super().__iter__()

    def __getstate__(self) -> dict[str, Any]:
        refuse_second_division(self)  # A worker that is not forked cannot see the loader.
        return self.__dict__
