"""Says how much of the work in training is padding. That is no problem, as the result is right either way."""

import logging
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset
from transformers import PreTrainedModel

from padloom.checks.trial import BATCHES, Trial
from padloom.unpadding.private_api import stock_class
from padloom.unpadding.probe import probe

NOTABLE = 0.15


def log_share(trial: Trial) -> None:
    masks = [batch.get("attention_mask") for batch in _as_sampled(trial)]
    if not masks or not all(isinstance(mask, torch.Tensor) and mask.ndim == 2 and mask.numel() for mask in masks):
        return
    share = sum(int((mask == 0).sum()) for mask in masks) / sum(mask.numel() for mask in masks)
    message, level, model = f"{share:.0%} of the tokens in training batches are padding.", logging.INFO, trial.model
    if share >= NOTABLE and isinstance(model, PreTrainedModel) and stock_class(type(model)) is type(model):
        verdict = probe(model)
        if verdict.way != "as before" and verdict.head != "spans":
            message += " padloom.unpad(model) removes that work, and gives the same gradients."
            level = logging.WARNING
    logging.getLogger("padloom").log(level, "padloom.check: %s", message)


def _as_sampled(trial: Trial) -> list[Any]:
    """Batches like those of the sampler. The trial's own follow the file's order, and hold its longest row."""
    arguments = trial.trainer.args
    if isinstance(trial.dataset, IterableDataset) or arguments.train_sampling_strategy == "sequential":
        return trial.batches
    if arguments.train_sampling_strategy != "random":
        return []
    rows, size = len(trial.dataset), arguments.train_batch_size
    chosen = np.random.default_rng(0).choice(rows, min(rows, size * BATCHES), replace=False).tolist()
    batches = (chosen[start : start + size] for start in range(0, len(chosen), size))
    return [trial.collate([trial.dataset[index] for index in batch], trial.dropped) for batch in batches]
