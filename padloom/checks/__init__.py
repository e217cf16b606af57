"""`padloom.check`: finds, in seconds, what would spoil a long `Trainer` run."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from loading_scripts.files.errors import printable
from padloom import private_api
from padloom.checks import accumulation, batches, model, padding, saved, settings, targets
from padloom.checks.problem import Problem
from padloom.checks.trial import Trial
from padloom.probing.undisturbed import random_state_kept

CHECKS = (
    batches.unknown_keys,
    batches.missing_labels,
    batches.no_target,
    batches.other_tokenizer,
    batches.cut_rows,
    model.ids_beyond_embedding,
    model.rows_beyond_positions,
    model.classes_beyond_head,
    targets.classes_of_model,
    targets.visible_targets,
    saved.renamed_outputs,
    saved.lost_template,
    saved.frozen_new_tokens,
)
HARMLESS = (
    *("no eval loss", "other tokenizer", "classes differ", "targets not masked"),
    *("other chat template", "frozen new tokens", "rows cut"),
)
"""With any other problem, the model would only fail for the same reason. On a GPU, a bad index ends the process."""


def check(trainer: Any) -> list[Problem]:
    """The problems of a `Trainer`, each with its fix. They are also logged. Weights and random state stay as they are.

    It collates a sample of each dataset, with its longest row, largest id and largest class, and runs the
    trainer's loss on a few batches. It also logs the tokens that the layers got, and those that `padloom.unpad` spares.
    """
    datasets: dict[str, Any] = {}
    for role in ("train_dataset", "eval_dataset"):
        given = getattr(trainer, role)
        datasets |= (
            {f"{role}[{name!r}]": given[name] for name in given} if isinstance(given, Mapping) else {role: given}
        )
    problems: dict[str, Problem] = {}
    with random_state_kept(trainer.args.device):
        trials = [Trial(trainer, name, dataset) for name, dataset in datasets.items() if dataset is not None]
        if not trials:
            raise ValueError("The trainer has no dataset to check. Give it a train_dataset or an eval_dataset.")
        if private_api.makes_own_batches(trainer):
            logging.getLogger("padloom").info(
                "padloom.check: %s makes its own batches, so they are not checked.", type(trainer).__name__
            )
            return []
        of_each = [problem for trial in trials for problem in _problems(trial)]
        for problem in (*of_each, *targets.classes_of_training(trials), *settings.problems(trials)):
            problems.setdefault(problem.kind, problem)
        if trials[0].is_training and not of_each:
            with suppress(Exception):  # These figures are no reason to stop a run.
                padding.log_work(trials[0])
    for problem in problems.values():
        logging.getLogger("padloom").warning("padloom.check: %s", printable(str(problem)))
    return list(problems.values())


def _problems(trial: Trial) -> Iterator[Problem]:
    # A leak comes first: the fix for a dropped column could be what lets it in.
    if found := list(targets.leaking_examples(trial) if trial.rows else ()) or list(batches.collating(trial)):
        yield from found
        return
    found = [problem for one_check in CHECKS for problem in one_check(trial)]
    yield from found
    if all(problem.kind in HARMLESS for problem in found):
        unlabelled = any(problem.kind == "no eval loss" for problem in found)
        failures = list(model.first_loss(trial, explained=unlabelled))
        yield from failures if failures or unlabelled else accumulation.gradients(trial)
