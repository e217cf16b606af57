"""Says how much of the work in training is needless. That is no problem, as the result is right either way."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial, update_wrapper
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import IterableDataset

from padloom.batching.prefixes import Prefixes
from padloom.checks.trial import Trial
from padloom.probing.undisturbed import model_kept
from padloom.unpadding import models_in
from padloom.unpadding.private_api import by_name
from padloom.unpadding.probe import probe
from padloom.unpadding.state import CALLS_BEFORE_LOG, state_of
from padloom.unpadding.subclass import Unpadded

NOTABLE, BATCHES = 0.15, 4


def log_work(trial: Trial) -> None:
    models = list(models_in(trial.trainer))
    batches = _as_sampled(trial)
    if not batches or not (models or "attention_mask" in batches[0]):
        return
    given, spared = _watch(trial, models, batches)
    if not (padded := sum(real.size for _, real in given)):
        return
    padding = 1 - sum(int(real.sum()) for _, real in given) / padded
    message, needless = f"{padding:.0%} of the tokens in training batches are padding.", 0.0
    repeated = sum(int(Prefixes.of(ids[real], real.sum(1)).shared.sum()) for ids, real in given) / padded
    if models and padding + repeated >= NOTABLE and spared < NOTABLE * padded:
        verdict = probe(models[0])
        needless = padding * (verdict.way != "as before" and verdict.head != "spans")
        if verdict.shares_prefixes and repeated >= 0.01:
            message, needless = f"{message} Another {repeated:.0%} repeat the start of another row.", padding + repeated
    if is_unpadded := any(isinstance(model, Unpadded) for model in models):
        message += (
            f" Under {type(trial.trainer).__name__}, the layers got {padded - spared:,} tokens, where the padded "
            f"batches hold {padded:,}."
        )
    is_wasteful = needless >= NOTABLE and not (is_unpadded and spared)
    if is_wasteful:
        message += (
            " padloom.unpad has no effect here."
            if is_unpadded
            else " padloom.unpad(model) removes that work, and gives the same gradients."
        )
    if 0 < sum(isinstance(model, Unpadded) for model in models) < len(models):
        message += " padloom.unpad(trainer) covers the reference model too."
    logging.getLogger("padloom").log(logging.WARNING if is_wasteful else logging.INFO, "padloom.check: %s", message)


def _watch(trial: Trial, models: list[Any], batches: list[Any]) -> tuple[list[tuple[np.ndarray, np.ndarray]], int]:
    """The padded ids and masks that the trainer's loss hands its models, and how many tokens `unpad` spared them."""
    given: list[tuple[np.ndarray, np.ndarray]] = []
    is_inside = False

    def watched(part: Any, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal is_inside
        ids, mask = map(by_name(part, args, kwargs).get, ("input_ids", "attention_mask"))
        if is_inside or not (isinstance(ids, Tensor) and isinstance(mask, Tensor) and 1 < ids.ndim == mask.ndim):
            return forward(*args, **kwargs)
        given.append((ids.flatten(0, -2).numpy(force=True), mask.flatten(0, -2).bool().numpy(force=True)))
        is_inside = True
        output = forward(*args, **kwargs)
        is_inside = False
        return output

    with ExitStack() as stack:
        for model in {trial.trainer.model, *models}:
            stack.enter_context(model_kept(model))
        trial.trainer.model.train(bool(models))  # Any other module might keep what it sees in training.
        states = []
        # PEFT and sentence-transformers call `forward` itself, which runs no hooks.
        for part in {*models, *(model.base_model for model in models)} or {trial.trainer.model}:
            vars(part)["forward"] = update_wrapper(partial(watched, part, part.forward), part.forward)
            if isinstance(part, Unpadded):
                vars(part)["unpadded"] = replace(state_of(part), calls=CALLS_BEFORE_LOG)
                states.append(state_of(part))
        if states:
            trial.loss(batches[0])  # A head that is new to `unpad` is tried on its first batch.
        given.clear()
        before = sum(state.padded - state.computed for state in states)
        for batch in batches:
            trial.loss(batch)
    return given, sum(state.padded - state.computed for state in states) - before


def _as_sampled(trial: Trial) -> list[Mapping[str, Any]]:
    """Batches like those of the sampler. The trial's own follow the file's order, and hold its longest row."""
    arguments = trial.trainer.args
    if isinstance(trial.dataset, IterableDataset) or arguments.train_sampling_strategy == "sequential":
        return trial.batches[:BATCHES]
    if arguments.train_sampling_strategy != "random":
        return []
    rows, size = len(trial.dataset), arguments.train_batch_size
    chosen = np.random.default_rng(0).choice(rows, min(rows, size * BATCHES), replace=False).tolist()
    batches = (chosen[start : start + size] for start in range(0, len(chosen), size))
    return [trial.collate([trial.dataset[index] for index in batch], trial.dropped) for batch in batches]
