"""Trains only the rows of an embedding that the data uses.

Without weight decay, Adam leaves all other rows as they are, yet most of a step can go to their gradient and state.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch
from datasets import Dataset
from torch import Tensor, nn
from torch.nn import functional

from padloom.fetch.tables import tables_of

ADAM = ("adamw_torch", "adamw_torch_fused")


class UsedRows(nn.Module):
    """It stands in for an embedding, and has that one's state dict. Only `rows` train."""

    weight: Tensor
    ids: Tensor

    def __init__(self, table: nn.Embedding, ids: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", table.weight.data)
        self.register_buffer("ids", ids.to(table.weight.device), persistent=False)
        self.rows = nn.Parameter(table.weight.data[self.ids])
        self.register_state_dict_post_hook(_without_rows)
        self.register_load_state_dict_pre_hook(_with_rows)

    def forward(self, input_ids: Tensor) -> Tensor:
        places = torch.searchsorted(self.ids, input_ids.contiguous()).clamp(max=len(self.ids) - 1)
        is_used = (self.ids[places] == input_ids)[..., None]
        return torch.where(
            is_used, functional.embedding(places, self.rows), functional.embedding(input_ids, self.weight)
        )

    def write_back(self) -> None:
        self.weight[self.ids] = self.rows.data


def _without_rows(module: UsedRows, state: dict[str, Any], prefix: str, _: Any) -> None:
    module.write_back()
    del state[f"{prefix}rows"]


def _with_rows(module: UsedRows, state: dict[str, Any], prefix: str, *_: Any) -> None:
    if (weight := state.get(f"{prefix}weight")) is not None:
        state[f"{prefix}rows"] = weight[module.ids.to(weight.device)]


def used_rows_of(trainer: Any) -> UsedRows | None:
    """There are none unless the result is the same, and most rows are spared."""
    model, arguments, rows = trainer.model, trainer.args, trainer.train_dataset
    is_plain = arguments.optim in ADAM and not (arguments.weight_decay or arguments.torch_compile or trainer.optimizer)
    if not is_plain or arguments.world_size > 1 or arguments.n_gpu > 1 or arguments.fsdp or arguments.deepspeed:
        return None
    if not isinstance(rows, Dataset) or rows.format["type"] == "custom" or "input_ids" not in rows.features:
        return None
    table = model.get_input_embeddings()
    is_tied = sum(weight is table.weight for _, weight in model.named_parameters(remove_duplicate=False)) > 1
    if type(table) is not nn.Embedding or is_tied or not table.weight.requires_grad or model.get_output_embeddings():
        return None
    is_used = np.zeros(table.num_embeddings, bool)
    for block in tables_of(rows.select_columns("input_ids")):
        is_used[pc.list_flatten(block[0]).to_numpy()] = True
    is_used[trainer.data_collator.pad_id] = True
    if table.padding_idx is not None:  # It gets no gradient.
        is_used[table.padding_idx] = False
    return UsedRows(table, torch.from_numpy(np.flatnonzero(is_used))) if 0 < is_used.mean() < 0.5 else None


@contextmanager
def standing_in(model: Any, used: UsedRows | None) -> Iterator[None]:
    if used is None:
        yield
        return
    table = model.get_input_embeddings()
    used.weight, used.rows.data = table.weight.data, table.weight.data[used.ids]
    model.set_input_embeddings(used)
    try:
        yield
    finally:
        used.write_back()
        table.weight.data = used.weight
        model.set_input_embeddings(table)
