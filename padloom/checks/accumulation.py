"""Checks that the gradients of several batches, accumulated or from several processes, add up to the whole batch's."""

from collections.abc import Iterator

import torch

from loading_scripts.core.arrays import IGNORE
from padloom.checks.problem import Problem
from padloom.checks.trial import Trial
from padloom.probing.undisturbed import model_kept

OWN_LOSS = (
    "Pass Trainer a compute_loss_func(outputs, labels, num_items_in_batch) that sums the loss over a batch's "
    "targets and divides it by num_items_in_batch."
)


def gradients(trial: Trial) -> Iterator[Problem]:
    """Trainer either hands the loss the number of all targets and adds up the results, or takes their mean."""
    trainer, arguments = trial.trainer, trial.trainer.args
    steps = arguments.gradient_accumulation_steps
    if not trial.is_training or steps * arguments.world_size == 1:
        return
    targets = [int((labels != IGNORE).sum()) for batch in trial.batches if (labels := batch.get("labels")) is not None]
    if not targets:
        return
    counted = bool(trainer.model_accepts_loss_kwargs or trainer.compute_loss_func)
    added_up = counted if (told := getattr(trainer, "loss_is_scaled_for_ga", None)) is None else told
    uneven = len(set(targets[:-1] or targets)) > 1 or arguments.train_sampling_strategy == "batch_rebalance"

    with model_kept(trainer.model):
        losses = [trial.loss(trial.batches[0], count) for count in (targets[0], 2 * targets[0])]
    divides = counted and not torch.allclose(losses[0], losses[1], rtol=0.1, atol=0)
    processes = arguments.world_size if counted and arguments.average_tokens_across_devices else 1
    if not divides and (factor := processes * (steps if added_up else 1)) > 1:
        cause = (
            f"Trainer assumes that {type(trial.model).__name__} averages its loss over all accumulated batches, but it "
            f"averages over each batch. So the gradient is {factor} times that of one whole batch."
        )
        simple = not uneven and not trainer.compute_loss_func
        fix = "Set trainer.model_accepts_loss_kwargs = False." if simple else OWN_LOSS
        yield Problem("gradients differ", cause, fix)
    elif not divides and uneven:
        cause = (
            "The accumulated batches differ in their number of targets, but each has the same weight in the gradient."
        )
        yield Problem("gradients differ", cause, OWN_LOSS)
    elif divides and not added_up and steps > 1:
        cause = f"The loss is already averaged over all accumulated batches, and Trainer divides it by {steps} again."
        yield Problem("gradients differ", cause, "Set trainer.loss_is_scaled_for_ga = None.")
