"""Checks of `TrainingArguments`."""

from collections.abc import Iterator

from padloom.checks.problem import Problem
from padloom.checks.trial import Trial


def problems(trials: list[Trial]) -> Iterator[Problem]:
    arguments = trials[0].trainer.args
    if arguments.train_sampling_strategy == "group_by_length":
        yield Problem(
            "predict reorders",
            'train_sampling_strategy="group_by_length" also reorders the output of predict.',
            'Set trainer.args.train_sampling_strategy = "random" before you predict.',
        )
    if arguments.dataloader_num_workers > 1 and not getattr(arguments, "dataloader_in_order", True):
        cause = "dataloader_in_order=False also reorders the output of predict."
        yield Problem("predict reorders", cause, "Set it to True before you predict.")
    if arguments.dataloader_drop_last:
        cause = "dataloader_drop_last=True also leaves the last rows out of evaluate and predict."
        yield Problem("predict shortens", cause, "Set it to False before you evaluate or predict.")
