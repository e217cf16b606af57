"""Checks of what reaches the collator, and of what it hands on."""

from collections.abc import Iterator, Mapping
from math import inf
from statistics import mean
from typing import Any

import torch
from transformers import Trainer
from transformers.utils import TransformersKwargs

from loading_scripts.core.arrays import IGNORE
from loading_scripts.core.provenance import Provenance
from loading_scripts.files.errors import listed
from padloom.checks.problem import Problem
from padloom.checks.trial import Trial


def collating(trial: Trial) -> Iterator[Problem]:
    """What keeps a dataset from giving its batches."""
    if not trial.rows:
        yield Problem("collator fails", f"{trial.name} has no rows.", "Check its files and filters.")
    elif needed := _needed(trial):
        yield Problem(
            "dropped column",
            f"The collator needs {listed(needed)} of {trial.name}, which Trainer drops as forward() doesn't name it.",
            "Name it there, or pass remove_unused_columns=False to TrainingArguments.",
        )
    else:
        try:
            if not isinstance(trial.batches[0], Mapping):
                raise TypeError("a batch must be a dict")
        except Exception as error:
            cause = f"The collator fails on {trial.name} with {type(error).__name__}: {error}"
            yield Problem("collator fails", cause, "Use the collator of this format, with options that fit the rows.")


def _needed(trial: Trial) -> list[str]:
    """The dropped columns without which the collator fails, or leaves out an argument of the model."""
    dropped = set(trial.dropped)
    if not dropped:
        return []

    def gives(without: set[str]) -> set[str] | None:
        batch = trial.try_without(without)
        return set(batch).intersection(trial.parameters) if isinstance(batch, Mapping) else None

    def is_better(first: set[str] | None, second: set[str] | None) -> bool:
        return first is not None and (second is None or first > second)

    now, with_all = gives(dropped), gives(set())
    if is_better(with_all, now):
        return [name for name in trial.dropped if is_better(with_all, gives({name}))] or trial.dropped
    # A stock collator fails on any text column, so try each by itself too.
    return [name for name in trial.dropped if is_better(gives(dropped - {name}), now)]


def unknown_keys(trial: Trial) -> Iterator[Problem]:
    trainer, taken = trial.trainer, set(trial.parameters)
    if type(trainer).compute_loss is not Trainer.compute_loss:
        return  # It may use any key itself.
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in trial.parameters.values()):
        if not type(trial.model).forward.__module__.startswith("transformers."):
            return
        taken |= {*TransformersKwargs.__annotations__, "use_cache", "return_loss", "seq_idx"}  # It ignores all others.
    if trainer.compute_loss_func:
        taken.add("labels")
    if unknown := [key for key in trial.batches[0] if key not in taken]:
        yield Problem(
            "unknown key",
            f"The batches have {listed(unknown)}, which {type(trial.model).__name__}.forward() doesn't take.",
            "Leave it out of the batch (see the collator's options, such as keep=), or add it to forward().",
        )


def missing_labels(trial: Trial) -> Iterator[Problem]:
    trainer, batch = trial.trainer, trial.batches[0]
    if all(getattr(type(trainer), step) is not getattr(Trainer, step) for step in ("compute_loss", "prediction_step")):
        return  # It evaluates by a loss of its own, as on preference pairs.
    if missing := [name for name in trainer.label_names if batch.get(name) is None]:
        if not trial.is_training or trainer.eval_dataset is None:
            present = [name for name in trainer.label_names if name not in missing]
            yield Problem(
                "no eval loss",
                f"The model's label arguments include {listed(missing)}, which the batches of {trial.name} lack, "
                "so evaluation will give no eval_loss.",
                f"Pass label_names={present} to TrainingArguments."
                if present
                else "Give the rows a label column, or use a collator that makes labels.",
            )
    elif not (trainer.label_names or trial.is_training or batch.get("return_loss", trainer.can_return_loss)):
        yield Problem(
            "no eval loss",
            'No argument of forward() has "label" in its name, so evaluation will give no eval_loss.',
            "Name the targets in TrainingArguments(label_names=[...]).",
        )


def no_target(trial: Trial) -> Iterator[Problem]:
    def has_target(value: Any) -> bool:
        return not isinstance(value, torch.Tensor) or bool(((value != IGNORE) & ~value.isnan()).any())

    # The sample's last batch may be a single row, which a run would seldom meet.
    batches = trial.batches[:-1] if len(trial.rows[-1]) < len(trial.rows[0]) else trial.batches
    labels = ([batch[name] for name in trial.trainer.label_names if name in batch] for batch in batches)
    if empty := sum(bool(values) and not any(map(has_target, values)) for values in labels):
        yield Problem(
            "no target",
            f"{empty} of {len(batches)} sampled batches of {trial.name} have no target, so their loss is NaN or 0.",
            "Filter out rows without labels, or check the collator's masking (mlm=, mlm_probability=).",
        )


def cut_rows(trial: Trial) -> Iterator[Problem]:
    """TRL's trainers have cut the rows before we see them, so the sign is a row that ends just at their limit."""
    limit, report = getattr(trial.trainer.args, "max_length", None), Provenance.of(trial.dataset).report
    if not limit or not report or (report.options.get("max_length") or inf) <= limit:
        return
    if any(len(row.get("input_ids", ())) == limit for rows in trial.rows for row in rows):
        arguments = type(trial.trainer.args).__name__
        yield Problem(
            "rows cut",
            f"{type(trial.trainer).__name__} has cut the rows of {trial.name} at {limit:,} tokens.",
            f"Pass max_length=None to {arguments}, and set any limit where you load the data.",
        )


def other_tokenizer(trial: Trial) -> Iterator[Problem]:
    theirs: Any = getattr(trial.trainer.data_collator, "tokenizer", None)
    if not hasattr(theirs, "get_vocab"):
        return
    # The ids may have been made anew since the load, so the rows' own text has the last word.
    fits = _fits_text(theirs, [row for rows in trial.rows for row in rows])
    if fits != 1 and (own := trial.tokenizer) is not None:
        differs = not own.get_vocab().items() <= theirs.get_vocab().items()
        fix = "Give it padloom.tokenizer_of(dataset)."
    else:
        differs, fix = fits is not None and fits < 0.1, "Use one tokenizer for both."
    if differs:
        cause = f"The collator's tokenizer is not the one that made the ids of {trial.name}."
        yield Problem("other tokenizer", cause, fix)


def _fits_text(tokenizer: Any, rows: list[Any]) -> float | None:
    """How much of the rows' best-fitting text column is among their ids, if they have ids and real text."""
    if not isinstance(rows[0], Mapping) or "input_ids" not in rows[0]:
        return None
    shares = []
    for name in ("sentence", "text", "sentence1", "premise", "question", "content", "document"):
        if isinstance(rows[0].get(name), str):
            pairs = []
            for row in rows[:32]:
                ids = torch.as_tensor(row["input_ids"]).tolist()
                expected = tokenizer.encode(row[name] or "", add_special_tokens=False, verbose=False)[: len(ids) // 2]
                pairs += [token in ids for token in expected]
            shares += [mean(pairs)] if pairs else []
    return max(shares, default=None)
