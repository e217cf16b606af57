"""Reads a call's arguments: where the real tokens and the targets lie, and whether it can do without its padding."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from loading_scripts.core.arrays import IGNORE
from padloom.unpadding.verdict import Numbering, Situation, Verdict

PER_TOKEN = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
FOR_THE_HEAD = ("labels", "decoder_input_ids", "decoder_attention_mask")
SETTINGS = ("num_items_in_batch", "use_cache")


@dataclass
class Batch:
    """A padded batch in NumPy. All arrays are (rows, width), and a *place* is an index into the flattened batch."""

    ids: np.ndarray
    real: np.ndarray
    pad_id: int | None
    own_positions: np.ndarray | None = None
    targets: np.ndarray | None = None
    """Where a token's state is scored against a label."""
    token_types: np.ndarray | None = None

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.real.sum(1)

    @cached_property
    def firsts(self) -> np.ndarray:
        """The place of each row's first real token."""
        return self.real.argmax(1) + np.arange(0, self.real.size, self.real.shape[1])

    @cached_property
    def situation(self) -> Situation:
        left = not self.real[:, 0].all()
        both_sides = left and not self.real[:, -1].all()
        if self.pad_id is None:
            return Situation(left, both_sides=both_sides)
        is_pad = self.ids == self.pad_id
        return Situation(left, bool((~is_pad & ~self.real).any()), bool((is_pad & self.real).any()), both_sides)

    def positions(self, numbering: Numbering) -> np.ndarray | None:
        if self.own_positions is not None or numbering == "none":
            return self.own_positions
        if numbering == "column":
            return np.broadcast_to(np.arange(self.ids.shape[1]), self.ids.shape)
        if numbering == "count":
            return np.maximum(self.real.cumsum(1) - 1, 0)
        counted = self.ids != self.pad_id
        return counted.cumsum(1) * counted + (self.pad_id or 0)


def is_plain(arguments: dict[str, Any], *others: str) -> bool:
    """Whether these are ids and a mask, with nothing but what we know how to carry along, and `others`."""
    ids = arguments.get("input_ids")
    if not isinstance(ids, Tensor) or ids.ndim != 2 or not ids.numel() or arguments.get("attention_mask") is None:
        return False
    for name, value in arguments.items():
        if value is None or name in SETTINGS or name in others:
            continue
        if name in PER_TOKEN:
            known = isinstance(value, Tensor) and value.shape == ids.shape
        elif name.startswith("output_") or name == "logits_to_keep":
            known = isinstance(value, int) and not value
        else:
            known = name == "return_dict" and value is True
        if not known:
            return False
    return True


def read_batch(arguments: dict[str, Any], verdict: Verdict) -> Batch | None:
    """The batch of a call, or `None` if a result could depend on its padding."""
    if not is_plain(arguments, *FOR_THE_HEAD):
        return None
    names = ["input_ids", "attention_mask", "position_ids"] + ["token_type_ids"] * verdict.causal
    if verdict.labels_tokens and (labels := arguments.get("labels")) is not None:
        if not isinstance(labels, Tensor) or labels.shape != arguments["input_ids"].shape:
            return None
        names.append("labels")
    arrays = _on_host({name: arguments[name] for name in names if arguments.get(name) is not None})
    mask = arrays["attention_mask"]
    batch = Batch(arrays["input_ids"], mask == 1, verdict.pad_id, arrays.get("position_ids"))
    batch.token_types = arrays.get("token_type_ids")
    if batch.situation not in verdict.ways or not _has_no_hole(mask, batch) or not _has_plain_positions(batch):
        return None
    if "labels" in arrays:
        batch.targets = arrays["labels"] != IGNORE
        if verdict.head == "next tokens":
            batch.targets = np.pad(batch.targets[:, 1:], ((0, 0), (0, 1)))
        if (batch.targets & ~batch.real).any():
            return None
    elif verdict.head == "next tokens" and batch.situation.left:
        return None  # A loss of the caller's own may predict each row's first token from the padding before it.
    return batch


def _on_host(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    """All in one transfer, so that we wait for the device once."""
    device = tensors["input_ids"].device
    parts = [tensor.detach().to(device) for tensor in tensors.values()]
    if any(part.is_floating_point() for part in parts):
        parts = [part.float() for part in parts]
    return dict(zip(tensors, torch.stack(parts).numpy(force=True), strict=True))


def _has_no_hole(mask: np.ndarray, batch: Batch) -> bool:
    """Whether each row has one run of real tokens."""
    openings = batch.real[:, 0] + (batch.real[:, 1:] > batch.real[:, :-1]).sum(1)
    return bool((openings == 1).all() and not mask[~batch.real].any())


def _has_plain_positions(batch: Batch) -> bool:
    """Given positions count up in each row, and no row's would seem to go on with another's if they were packed."""
    if batch.own_positions is None:
        return True
    firsts = batch.own_positions.ravel()[batch.firsts]
    counted = firsts[:, None] + batch.real.cumsum(1) - 1
    counts_up = (batch.own_positions == counted)[batch.real].all()
    return bool(counts_up and not np.isin(firsts, firsts + batch.lengths).any())
