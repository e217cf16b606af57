"""`padloom.make_trainer`: a trainer that is right with no options."""

import copy
import logging
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch
from datasets import Dataset
from transformers import AutoConfig, set_seed

from loading_scripts.core.config import check_choice
from loading_scripts.tokens.checkpoints import saved_tokenizer
from loading_scripts.tokens.tokenizers import TokenizerSpec, load_tokenizer
from padloom.fetch.tables import tables_of
from padloom.formats.provenance import format_of, known_tokenizer, refuse_other_tokenizer
from padloom.tasks.task import Task, task_for
from padloom.training.adapters import with_adapter
from padloom.training.heads import fit_embeddings, fit_head, start_at_odds
from padloom.training.hold_out import held_out
from padloom.training.recipe import Recipe
from padloom.training.trainer import trainer_for

RECURRENT_RATE = 3e-3
RECURRENT = ("padloom-stateful", "padloom-vectors")


def make_trainer(
    dataset: Any,
    model: Any = None,
    *,
    task: str | None = None,
    lora: Any = False,
    class_weights: str | None = None,
    tokenizer: TokenizerSpec | None = None,
    **training_arguments: Any,
) -> Any:
    """A `Trainer` with the task's head, label names, collator and metrics, and `unpad`. `train()` runs `check` first.

    Each folder that it saves has the tokenizer, and a recipe for `padloom.predict` and `padloom.evaluate`.

    Args:
        dataset: A split or a dict of them. Without a validation split, a tenth of train is held out, up to 5,000 rows.
        model: A name, a folder or a model. Without one, `vectors` and `sentiment` get a new recurrent model.
        task: One of the format's tasks. By default, the first one that the rows have labels for.
        lora: `True`, or a PEFT config.
        class_weights: With `"balanced"`, each class weighs the same in the loss.
        tokenizer: For rows whose tokenizer padloom does not know. By default, the model's.
        **training_arguments: For `TrainingArguments`, or TRL's config. The default `learning_rate` fits the task.
    """
    check_choice("class_weights", class_weights, (None, "balanced"))
    splits = dataset if isinstance(dataset, Mapping) else {"train": dataset}
    if "train" not in splits:
        raise ValueError(f"The dataset has no train split, only {', '.join(splits)}.")
    train, format, seed = splits["train"], format_of(splits["train"]), training_arguments.get("seed", 42)
    if not format.can_collate(train.column_names or next(iter(train))):
        raise ValueError("The rows hold no token ids. When you load them, pass the model's name as tokenizer=.")
    chosen, source = task_for(train, task), os.fspath(model) if isinstance(model, str | os.PathLike) else None
    loaded = _tokenizer(train, tokenizer, source or getattr(model, "name_or_path", "")) if format.ids else None
    head = chosen.head(train)

    set_seed(seed)  # For what is new in the model.
    if source:
        model = _from_source(chosen, source, loaded, head, chosen.model_options(train), is_frozen=bool(lora))
    elif model is None:
        model = chosen.new(train, loaded)
    elif head and not hasattr(model, "peft_config"):
        fit_head(model, head, is_for_task=True)
    refuse_other_tokenizer(loaded, saved_tokenizer(model))
    rows_before = model.get_input_embeddings().weight.shape[0] if loaded else 0
    fit_embeddings(model, loaded)
    defaults: dict[str, Any] = {
        "learning_rate": RECURRENT_RATE if model.config.model_type in RECURRENT else chosen.learning_rate
    }
    if head.get("problem_type") == "multi_label_classification" and isinstance(train, Dataset) and not class_weights:
        start_at_odds(model, 1 / _balanced(train, head, ["labels"]))
    defaults |= chosen.adapt(model, train, loaded)
    if lora:
        model = with_adapter(model, lora, chosen, loaded, rows_before, has_head=bool(head))
    if hasattr(model, "peft_config"):
        defaults["learning_rate"] = chosen.lora_rate
    if not isinstance(train, Dataset):
        defaults["accelerator_config"] = {"dispatch_batches": False}

    validation = splits.get("validation")
    if validation is None or not set(validation.column_names or ()) >= set(
        format.columns("labels", train.column_names or ())
    ):
        train, validation = held_out(train, loaded, seed) if isinstance(train, Dataset) else (train, None)
        if validation is not None:
            message = "padloom: %s of %s rows are held out for validation."
            logging.getLogger("padloom").warning(message, f"{len(validation):,}", f"{len(splits['train']):,}")
    trainer = trainer_for(chosen, model, loaded, train, validation, defaults | training_arguments)
    trainer.recipe = Recipe.of(train, chosen.name, head)
    trainer.class_weights = _balanced(train, head, trainer.label_names) if class_weights else None
    return trainer


def _tokenizer(rows: Any, given: TokenizerSpec | None, model_name: str) -> Any:
    if (tokenizer := known_tokenizer(rows) if given is None else copy.deepcopy(load_tokenizer(given))) is None:
        if not model_name:
            raise ValueError("padloom does not know the tokenizer that made these rows. Pass it as tokenizer=.")
        tokenizer = load_tokenizer(model_name)
    if tokenizer.pad_token is None:  # The saved one must pad as the collator does.
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def _from_source(
    task: Task, source: str, tokenizer: Any, head: dict[str, Any], options: dict[str, Any], *, is_frozen: bool
) -> Any:
    """Weights that train are float32, as small steps would be lost in half precision."""
    dtype = "auto" if is_frozen and torch.cuda.is_available() else torch.float32
    source = os.path.expanduser(source)
    architectures = AutoConfig.from_pretrained(source, trust_remote_code=False).architectures or []
    if not head or not any(name.endswith("Classification") for name in architectures):
        return task.load(source, tokenizer, dtype=dtype, **head, **options)
    model = task.load(source, tokenizer, dtype=dtype, **options)
    fit_head(model, head, is_for_task=type(model).__name__ in architectures)
    return model


def _balanced(rows: Any, head: dict[str, Any], label_names: list[str]) -> torch.Tensor:
    """For classes, their mean over the rows is 1. Each of several labels weighs as much as the rows without it."""
    if head.get("problem_type") in (None, "regression"):
        raise ValueError("class_weights needs classes, but this task has none. Leave it out.")
    column = next(name for name in (*label_names, "label") if name in rows.features)
    counts, total = np.zeros(head["num_labels"]), 0
    for table in tables_of(rows.select_columns(column)):
        stored = table[0].drop_null()
        values = (pc.list_flatten(stored) if stored.type.num_fields else stored).to_numpy()
        total += len(stored)
        counts += (
            values.reshape(-1, len(counts)).sum(0)
            if values.dtype.kind == "f"
            else np.bincount(values[values >= 0], minlength=len(counts))
        )
    if head["problem_type"] == "multi_label_classification":
        return torch.tensor(np.maximum(total - counts, 1) / np.maximum(counts, 1), dtype=torch.float32)
    return torch.tensor(counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1), dtype=torch.float32)
