"""Checks of `TrainingArguments`, and of how they suit the kind of dataset."""

import time
from collections.abc import Iterator

import datasets

from padloom import private_api
from padloom.batching.lanes import Lanes
from padloom.checks.problem import Problem
from padloom.checks.trial import Trial
from padloom.fetch.streams import Stream

SECONDS_TO_FIND_THE_END = 2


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
    for trial in trials:
        if arguments.world_size > 1:
            yield from _dividing(trial)
        if isinstance(trial.dataset, datasets.IterableDataset):
            yield from _resuming(trial) if trial.is_training else _stream_order(trial)


def _dividing(trial: Trial) -> Iterator[Problem]:
    dataset, ranks = trial.dataset, trial.trainer.args.world_size
    config = trial.trainer.args.accelerator_config
    if _is_one_share(dataset, ranks):
        cause = f"{trial.name} looks like one rank's share. Trainer divides it again, and loses the other rows."
        yield Problem("rows lost", cause, "Give every rank the whole dataset.")
    elif isinstance(dataset, Lanes) and dataset.world_size != ranks:
        cause = (
            f"{trial.name} has lanes for {dataset.world_size} of the {ranks} ranks, so they would not be continuous."
        )
        yield Problem("rows lost", cause, "Leave out world_size=.")
    elif not isinstance(dataset, datasets.IterableDataset):
        return
    elif config.dispatch_batches is not False:
        shapes = {
            str([getattr(value, "shape", [None])[1:] or type(value) for value in b.values()]) for b in trial.batches
        }
        if len(shapes) > 1 or not all(hasattr(value, "shape") for value in trial.batches[0].values()):
            cause = (
                f"Rank 0 reads {trial.name} and joins its batches, which fails as they are not tensors of one shape."
            )
            yield Problem("rows lost", cause, 'Pass accelerator_config={"dispatch_batches": False}.')
    elif not isinstance(dataset, Stream) and dataset.num_shards >= ranks:
        cause = f"Each rank gets whole files of {trial.name}. The one that ends first hangs the others."
        yield Problem("rows lost", cause, "Pass padloom.as_stream(dataset).")


def _is_one_share(dataset: object, ranks: int) -> bool:
    if isinstance(dataset, datasets.Dataset):
        whole = (dataset.info.splits or {}).get(str(dataset.split))
        return (
            whole is not None
            and len(dataset) < whole.num_examples
            and abs(len(dataset) - whole.num_examples / ranks) < 1
        )
    return private_api.is_split_by_node(dataset) or (isinstance(dataset, Lanes) and dataset.rank is not None)


def _stream_order(trial: Trial) -> Iterator[Problem]:
    arguments = trial.trainer.args
    if min(arguments.dataloader_num_workers, trial.dataset.num_shards) > 1:
        cause = f"Several loader workers take turns between the files of {trial.name}, and so reorder predict's output."
        yield Problem("predict reorders", cause, "Evaluate a cached split, or set dataloader_num_workers=0.")
    dealt_out = arguments.world_size > 1 and arguments.accelerator_config.dispatch_batches is False
    if dealt_out and (arguments.dataloader_num_workers or not isinstance(trial.dataset, Stream)):
        cause = f"The last batch of {trial.name} is filled with repeated rows, which predict and evaluate will count."
        yield Problem("rows lost", cause, "Evaluate a cached split, or a padloom stream without loader workers.")


def _resuming(trial: Trial) -> Iterator[Problem]:
    """Only a stream that ends within moments shows that the run goes past its first pass."""
    arguments = trial.trainer.args
    if arguments.save_strategy == "no" or (
        isinstance(trial.dataset, Stream) and arguments.gradient_accumulation_steps == 1
    ):
        return
    step = arguments.train_batch_size * arguments.world_size * arguments.gradient_accumulation_steps
    deadline = time.monotonic() + SECONDS_TO_FIND_THE_END
    for rows, _ in enumerate(trial.dataset, 1):
        if rows > (arguments.max_steps - 1) * step or time.monotonic() > deadline:
            return
    cause = "The run continues past the end of the stream. If it resumed after that, it would get different batches."
    yield Problem("resume differs", cause, "Train on dataset.repeat(None).")
