"""Checks that the model is trained on what was meant: the right classes, hidden targets, examples kept apart."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from loading_scripts.core.arrays import IGNORE
from loading_scripts.files.errors import listed
from padloom.checks.problem import Problem
from padloom.checks.trial import Trial
from padloom.probing.separation import TRIAL_ROWS, causal_fault, flash_bounds


def classes_of_model(trial: Trial) -> Iterator[Problem]:
    label2id = getattr(getattr(trial.model, "config", None), "label2id", None) or {}
    theirs, ours = sorted(map(str, label2id), key={str(k): v for k, v in label2id.items()}.__getitem__), trial.classes
    unnamed = all(re.fullmatch(r"LABEL_\d+", name) for name in theirs)
    only_ids = ours == list(map(str, range(len(ours)))) and not all(map(str.isdigit, theirs))
    if not unnamed and not only_ids and _clash(ours, theirs):
        same_set = {name.casefold() for name in ours} <= {name.casefold() for name in theirs}
        yield Problem(
            "classes differ",
            f"The classes of {trial.name} are {listed(ours)}, but the model's label2id has {listed(theirs)}.",
            "Load the data with label_names= in the model's order."
            if same_set
            else "Load the model with the id2label= and label2id= of these classes, or rename the labels.",
        )


def classes_of_training(trials: list[Trial]) -> Iterator[Problem]:
    first, *others = trials
    for trial in others:
        if _clash(trial.classes, first.classes):
            yield Problem(
                "classes differ",
                f"The classes of {trial.name} are {listed(trial.classes)}, but the same ids mean "
                f"{listed(first.classes)} in {first.name}.",
                "Load all splits in one call, or each with the same label_names=.",
            )


def _clash(first: list[str], second: list[str]) -> bool:
    return any(one.casefold() != other.casefold() for one, other in zip(first, second, strict=False))


def visible_targets(trial: Trial) -> Iterator[Problem]:
    masked = any(kind.__name__ in MODEL_FOR_MASKED_LM_MAPPING_NAMES.values() for kind in type(trial.model).__mro__)
    if not masked or trial.model.config.is_encoder_decoder:
        return
    pairs = [(batch.get("input_ids"), batch.get("labels")) for batch in trial.batches]
    shown = [(ids == labels)[labels != IGNORE] for ids, labels in pairs if _alike(ids, labels)]
    # Masking leaves a tenth of the targets as they are.
    if shown and len(visible := torch.cat(shown)) >= 8 and visible.float().mean() > 0.9:
        yield Problem(
            "targets not masked",
            f"{type(trial.model).__name__} is a masked model, but the batches of {trial.name} show it their targets, "
            "so it would only learn to copy them.",
            "Use a collator that masks, such as MaskedCollator(tokenizer), or a causal model.",
        )


def _alike(first: Any, second: Any) -> bool:
    return isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor) and first.shape == second.shape


def leaking_examples(trial: Trial) -> Iterator[Problem]:
    """For packed rows, whether or not Trainer lets their positions through, and for a collator that packs."""
    batch = trial.try_without(()) or trial.try_without(trial.dropped)
    if not isinstance(batch, Mapping):
        return
    if "position_ids" not in batch and _alike(batch.get("attention_mask"), batch.get("labels")):
        first_rows = (row for row in trial.rows[0] if isinstance(row, Mapping))
        if any(0 in row.get("position_ids", ())[1:] for row in first_rows):
            yield Problem(
                "examples leak",
                f"The rows of {trial.name} are packed, but the collator leaves out their position_ids, so the examples "
                "of a row see each other.",
                "Train on rows that are not packed, or use Trainer with CausalCollator(packed=True, model=model).",
            )
    if not _alike(batch.get("position_ids"), batch.get("labels")):
        return
    positions = batch["position_ids"]
    real = batch.get("attention_mask", torch.ones_like(positions))
    if not _alike(real, positions) or not ((positions[:, 1:] == 0) & (real[:, :-1] * real[:, 1:] > 0)).any():
        return

    def like_the_batch(positions: np.ndarray) -> dict[str, Any]:
        inputs = flash_bounds(positions) | {
            "attention_mask": np.ones_like(positions),
            "seq_idx": (positions == 0).cumsum(axis=1, dtype=np.int32) - 1,
            "use_cache": batch.get("use_cache"),
        }
        return {key: value for key, value in inputs.items() if key in batch}

    if fault := causal_fault(trial.trainer.model, like_the_batch, TRIAL_ROWS[: len(positions)]):
        yield Problem(
            "examples leak",
            f"The batches of {trial.name} are packed, which is not safe with {type(trial.model).__name__}: {fault}.",
            "Train on rows that are not packed, or make the collator with packed=True, and pass this model as model=.",
        )
