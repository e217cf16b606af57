"""A sample of one dataset, collated as its `Trainer` would."""

import copy
import inspect
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from datasets import Dataset
from torch.utils.data import IterableDataset

from loading_scripts.core.arrays import IGNORE
from loading_scripts.core.provenance import Provenance
from padloom import private_api
from padloom.batching.lanes import Lanes
from padloom.formats.provenance import format_of, known_tokenizer, label_names_of

BATCHES = 16
MOST_SCANNED = 2_000_000
LABEL_COLUMNS = ("label", "labels", "label_ids")


@dataclass
class Trial:
    trainer: Any
    name: str
    dataset: Any

    @property
    def is_training(self) -> bool:
        return self.name.startswith("train_dataset")

    @cached_property
    def model(self) -> Any:
        """The model inside any PEFT wrapper."""
        model = self.trainer.model
        return model.get_base_model() if hasattr(model, "get_base_model") else model

    @cached_property
    def tokenizer(self) -> Any:
        """The one that made the rows, if that is known."""
        return known_tokenizer(self.dataset.dataset if isinstance(self.dataset, Lanes) else self.dataset)

    @property
    def label_columns(self) -> tuple[str, ...]:
        """Where the rows may have the labels that this model takes."""
        return ("leaf_labels",) if "leaf_labels" in self.parameters else (*LABEL_COLUMNS, *self.columns("labels"))

    @property
    def classes(self) -> list[str]:
        return label_names_of(self.dataset, self.label_columns)

    def columns(self, role: str) -> list[str]:
        """The `"ids"` or `"labels"` of the rows' format, if padloom built them."""
        return format_of(self.dataset).columns(role) if Provenance.of(self.dataset).report else []

    @property
    def id_keys(self) -> list[str]:
        return list(dict.fromkeys(["input_ids", "token_input_ids", *self.columns("ids")]))

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.model.forward).parameters

    @cached_property
    def rows(self) -> list[list[Any]]:
        """Whole batches of rows, with all their columns."""
        size = self.trainer.args.train_batch_size if self.is_training else self.trainer.args.eval_batch_size
        if isinstance(self.dataset, IterableDataset):
            rows = list(islice(self.dataset, size * BATCHES))
        else:
            spread = np.linspace(0, len(self.dataset) - 1, min(len(self.dataset), size * BATCHES)).astype(int).tolist()
            rows = [self.dataset[index] for index in dict.fromkeys(spread)]
            names = {*self.id_keys, "node_input_ids", "decoder_input_ids", *LABEL_COLUMNS, *self.label_columns}
            rows[size:size] = [self.dataset[index] for index in _extremes(self.dataset, names) - set(spread)]
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    @cached_property
    def dropped(self) -> list[str]:
        """The columns that Trainer keeps from the collator."""
        first = self.rows[0][0]
        if not private_api.drops_columns(self.trainer) or not isinstance(first, Mapping):
            return []
        return [name for name in first if name not in private_api.columns_kept_by(self.trainer)]

    def collate(self, rows: list[Any], without: Collection[str]) -> Any:
        if isinstance(rows[0], Mapping):  # Some collators change the rows that they are given.
            rows = [
                {key: copy.copy(v) if type(v) is list else v for key, v in row.items() if key not in without}
                for row in rows
            ]
        return self.trainer.data_collator(rows)

    def try_without(self, columns: Collection[str]) -> Any:
        """The first batch without these columns, or `None` if the collator fails."""
        with suppress(Exception):
            return self.collate(self.rows[0], columns)
        return None

    @cached_property
    def batches(self) -> list[Any]:
        return [self.collate(rows, self.dropped) for rows in self.rows]

    def loss(self, batch: Any, targets: int | None = None) -> torch.Tensor:
        """As Trainer computes it, told that the whole step has so many `targets`. By default it has the batch's."""
        trainer, labels = private_api.scratch_copy(self.trainer), batch.get("labels")
        if targets is None and trainer.compute_loss_func and labels is not None:
            targets = int((labels != IGNORE).sum())
        count = {} if targets is None else {"num_items_in_batch": torch.tensor(targets)}
        with trainer.compute_loss_context_manager():
            return trainer.compute_loss(trainer.model, private_api.prepared_inputs(trainer, batch), **count)

    def integers(self, *keys: str) -> Iterator[tuple[str, torch.Tensor]]:
        """Each batch's integer tensors under these keys."""
        for batch in self.batches:
            for key in keys:
                value = batch.get(key)
                if isinstance(value, torch.Tensor) and value.numel() and not value.is_floating_point():
                    yield key, value


def _extremes(dataset: Any, columns: Collection[str]) -> set[int]:
    """The longest row, and those with the largest id and the largest label."""
    if not isinstance(dataset, Dataset) or dataset.format["type"] == "custom":
        return set()
    names = [name for name in dataset.features if name in columns]
    best: dict[tuple[str, str], tuple[int, int]] = {}
    step = 1 << 14
    # Rows in another order are gathered one by one, which is some hundred times slower.
    most = MOST_SCANNED if private_api.row_order(dataset) is None else MOST_SCANNED // 20
    scanned = dataset.select_columns(names).with_format("arrow")
    for start in range(0, min(len(dataset), most) if names else 0, step):
        table = scanned[start : start + step]
        for name in names:
            values = table[name].combine_chunks()
            rows, measures = np.arange(len(values)), {}
            while pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
                lengths = pc.list_value_length(values).fill_null(0).to_numpy()
                measures["length"], rows, values = (lengths, rows), rows.repeat(lengths), values.flatten()
            if pa.types.is_integer(values.type):
                measures["value"] = values.fill_null(0).to_numpy(), rows
            for measure, (numbers, owners) in measures.items():
                if len(numbers):
                    top = int(numbers.max()), start + int(owners[numbers.argmax()])
                    best[name, measure] = max(best.get((name, measure), top), top)
    return {row for _, row in best.values()}
