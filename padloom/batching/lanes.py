"""`Lanes`: a corpus as parallel token streams, for language models that carry a state between batches."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch.utils.data import IterableDataset, get_worker_info

from collators.lane_rows import Beat, LaneIds
from loading_scripts.core.arrays import starts
from loading_scripts.core.config import check_choice, whole_number
from loading_scripts.tokens.tokenizers import TokenizerSpec, load_tokenizer
from padloom import private_api
from padloom.batching import jobs
from padloom.batching.documents import Documents
from padloom.batching.lane_plan import Lane, plan_lanes
from padloom.batching.packing import has_token_labels
from padloom.formats.provenance import tokenizer_of

TOKENS_PER_READ = 1 << 16


class Lanes(IterableDataset):
    """Row b of each batch continues row b of the same process's batch before. Use it with `LeftToRightCollator`.

    A lane keeps its documents for the whole run, so that every epoch has the same length. Each epoch shuffles
    the documents within a lane, and the lanes.

    Args:
        dataset: A cached dataset with `input_ids`.
        batch_size: Lanes per process. The loader's batch size must be the same.
        world_size: Processes; by default those of the running job.
        seq_length: A row is this many tokens and one more, which the next row repeats. Negative: whole groups.
        persist_state: `reset_mask` marks each document's start (0), each group's start (1), or nothing (-1).
        samples_per_shard: Documents in a group, or those of an average lane if they are fewer.
        separator: Text or ids after each document. By default EOS, or a line break if there is no EOS.
        shuffle: Whether `set_epoch` gives a new order.
        seed: Fixes those orders.
        rank: Serve this process's batches alone. By default, in a job that Accelerate does not run, its own.
        tokenizer: For the separator, if padloom does not know the dataset's.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        world_size: int | None = None,
        seq_length: int = 256,
        persist_state: int = 0,
        samples_per_shard: int = 100,
        separator: str | Sequence[int] | None = None,
        shuffle: bool = True,
        seed: int = 0,
        *,
        rank: int | None = None,
        tokenizer: TokenizerSpec | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset) or dataset.format["type"] == "custom":
            raise ValueError('Lanes reads one cached split, such as ds["train"], without a transform.')
        if has_token_labels(dataset) or "position_ids" in dataset.features:
            raise ValueError(
                "Lanes joins documents and makes every token a target, so it cannot keep these rows' own labels or "
                "position_ids. Use CausalCollator on the rows, or remove those columns."
            )
        check_choice("persist_state", persist_state, (0, 1, -1))
        world_size = jobs.world_size() if world_size is None else world_size
        self.batch_size = whole_number("batch_size", batch_size)
        self.world_size = whole_number("world_size", world_size)
        check_choice("rank", rank, (None, *range(self.world_size)))
        self.seq_length = seq_length if seq_length < 0 else whole_number("seq_length", seq_length)
        self.persist_state, self.shuffle, self.rank = persist_state, shuffle, rank
        self.seed = whole_number("seed", seed, minimum=0)
        self.dataset = dataset.with_format(None)
        self._separator = _separator_ids(separator, dataset, tokenizer)
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # Persistent workers see it change.

        self._rows_given = self._rows_to_skip = 0
        self._was_under_accelerate = False
        self._lengths = Documents(self.dataset, self._separator).lengths()
        fair_share = max(len(dataset) // (batch_size * world_size), 1)
        self._group_size = min(whole_number("samples_per_shard", samples_per_shard), fair_share)
        order = np.random.default_rng(seed).permutation(len(dataset)) if shuffle else np.arange(len(dataset))
        self._plan = plan_lanes(
            order, self._lengths, world_size, batch_size, self._group_size, seq_length, keep_order=not shuffle
        )
        self._steps = max(lane.steps for lane in self._plan[0])

    def set_epoch(self, epoch: int) -> None:
        self._epoch.fill_(epoch)

    def state_dict(self) -> dict[str, int]:
        """Where this copy's pass stands, for torchdata's `StatefulDataLoader`."""
        return {"epoch": int(self._epoch), "rows": self._rows_given, "length": len(self)}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        if state["length"] != len(self):
            raise ValueError(
                f"The state was saved from lanes with {state['length']:,} rows, but these have {len(self):,}."
            )
        self.set_epoch(state["epoch"])
        self._rows_to_skip = self._rows_given = state["rows"]

    def __len__(self) -> int:
        """Rows in an epoch."""
        return self._steps * self.batch_size * (self.world_size if self._own_rank() is None else 1)

    def __getstate__(self) -> dict[str, Any]:
        # A worker that is not forked is no part of the job. It can ask neither for the rank nor about Accelerate.
        return vars(self) | {"rank": self._own_rank(), "_was_under_accelerate": self._is_under_accelerate()}

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        self._rows_given, self._rows_to_skip = self._rows_to_skip, 0
        return self._counted(islice(self._epoch_rows(), self._rows_given, None))

    def _counted(self, rows: Iterator[dict[str, np.ndarray]]) -> Iterator[dict[str, np.ndarray]]:
        for row in rows:
            self._rows_given += 1
            yield row

    def _epoch_rows(self) -> Iterator[dict[str, np.ndarray]]:
        documents, rng = Documents(self.dataset, self._separator), np.random.default_rng([self.seed, int(self._epoch)])
        ranks = []
        for lanes in self._plan:
            if self.shuffle:
                lanes = [lanes[index] for index in rng.permutation(len(lanes))]
                lanes = [Lane(rng.permutation(lane.documents), lane.steps, lane.first_step) for lane in lanes]
            ranks.append([self._rows(lane, documents) for lane in lanes])
        if (rank := self._own_rank()) is not None:
            ranks = [ranks[rank]]

        # A loader takes a batch from each worker in turn. Accelerate's wrapper first picks its rank's from a step.
        worker = get_worker_info()
        workers, me = (worker.num_workers, worker.id) if worker else (1, 0)
        batches_per_turn = len(ranks) if hasattr(worker and worker.dataset, "process_index") else 1
        width = self.seq_length + 1 if self.seq_length > 0 else None
        for number in range(self._steps * len(ranks)):
            rows = [next(lane) for lane in ranks[number % len(ranks)]]
            if number // batches_per_turn % workers == me:
                beat = Beat(number, self.batch_size, width)
                for lane, (ids, resets) in enumerate(rows):
                    ids.beat, ids.lane = beat, lane
                    yield {"input_ids": ids, "reset_mask": resets}

    def _own_rank(self) -> int | None:
        if self.rank is None and min(jobs.world_size(), self.world_size) > 1 and not self._is_under_accelerate():
            return jobs.rank()
        return self.rank

    def _is_under_accelerate(self) -> bool:
        return self._was_under_accelerate or private_api.accelerate_runs()

    def _rows(self, lane: Lane, documents: Documents) -> Iterator[tuple[LaneIds, np.ndarray]]:
        """A lane's ids and reset mask for each step of the epoch."""
        lengths = self._lengths[lane.documents]
        begins, total = starts(lengths), int(lengths.sum())
        resets = {0: begins, 1: begins[:: self._group_size], -1: begins[:0]}[self.persist_state]
        if self.seq_length > 0:
            firsts = np.arange(lane.steps) * self.seq_length
            lasts = np.minimum(firsts + self.seq_length + 1, total)
        else:
            firsts = begins[:: self._group_size]
            lasts = np.append(firsts[1:], total)

        def nothing(steps: int) -> Iterator[tuple[LaneIds, np.ndarray]]:
            return ((np.zeros(0, np.int32).view(LaneIds), np.zeros(0, np.int8)) for _ in range(steps))

        yield from nothing(lane.first_step)
        rows_per_read = max(TOKENS_PER_READ * lane.steps // max(total, 1), 1)
        for step in range(0, lane.steps, rows_per_read):
            window = slice(step, step + rows_per_read)
            low, high = firsts[step], lasts[window][-1]
            first = begins.searchsorted(low, "right") - 1
            touched = lane.documents[first : max(begins.searchsorted(high), first + 1)]
            ids: Any = documents.read(touched, low - begins[first], high - low).view(LaneIds)
            mask = np.zeros(high - low, np.int8)
            mask[resets[slice(*resets.searchsorted([low, high]))] - low] = 1
            for start, end in zip((firsts[window] - low).tolist(), (lasts[window] - low).tolist(), strict=True):
                yield ids[start:end], mask[start:end]
        yield from nothing(self._steps - lane.first_step - lane.steps)


def _separator_ids(separator: str | Sequence[int] | None, dataset: Dataset, spec: TokenizerSpec | None) -> list[int]:
    if separator is not None and not (isinstance(separator, str) and separator):
        return [whole_number("separator", token, minimum=0) for token in separator]
    try:
        tokenizer = tokenizer_of(dataset) if spec is None else load_tokenizer(spec)
    except ValueError as error:
        raise ValueError(f"{error} Lanes needs tokenizer=, or separator= as a list of ids.") from None
    if separator is None and tokenizer.eos_token_id is not None:
        return [tokenizer.eos_token_id]
    ids = tokenizer(separator or "\n", add_special_tokens=False)["input_ids"]
    if separator and not ids:
        raise ValueError(f'The tokenizer makes no token of separator={separator!r}. Pass another, or "" for none.')
    return ids
