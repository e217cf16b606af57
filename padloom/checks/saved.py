"""Checks against what the model was when it was loaded, and of what it will be when it is saved."""

from collections.abc import Iterator
from typing import Any

import torch

from loading_scripts.core.provenance import Provenance
from loading_scripts.files.errors import listed
from loading_scripts.tokens.checkpoints import output_names, saved_config, saved_labels, saved_tokenizer
from padloom.checks.problem import Problem
from padloom.checks.trial import Trial
from padloom.formats.provenance import options_of


def renamed_outputs(trial: Trial) -> Iterator[Problem]:
    """`from_pretrained` keeps a head of the same size, whatever names it is given."""
    model, saved = trial.model, saved_labels(trial.model)
    names = output_names(getattr(model, "config", None))
    if len(names) != len(saved) or type(model).__name__ not in (saved_config(model).get("architectures") or ()):
        return
    ranks = {name.casefold(): rank for rank, name in enumerate(saved)}
    if any(ranks.get(name.casefold(), rank) != rank for rank, name in enumerate(names)):
        yield Problem(
            "classes differ",
            f"The head of {model.name_or_path} was trained with the classes {listed(saved)}, but the model now calls "
            f"its outputs {listed(names)}.",
            "Load the data with label_names= in the trained order, or pass that model's name as tokenizer=.",
        )


def lost_template(trial: Trial) -> Iterator[Problem]:
    trainer = trial.trainer
    if not trial.is_training or not Provenance.of(trial.dataset).chats_first[0].has_chats or trial.tokenizer is None:
        return
    saved = trainer.processing_class or getattr(trainer.data_collator, "tokenizer", None)
    if getattr(saved, "chat_template", None) != trial.tokenizer.chat_template:
        yield Problem(
            "other chat template",
            "The tokenizer that will be saved with the model lacks the chat template that the rows were made with.",
            "Give the collator padloom.tokenizer_of(dataset), and also Trainer if it has a processing_class.",
        )


def frozen_new_tokens(trial: Trial) -> Iterator[Problem]:
    if not trial.is_training or not hasattr(trial.model, "peft_config"):
        return
    if any(weight.requires_grad for weight in trial.model.get_input_embeddings().parameters()):
        return
    ids = torch.cat([torch.zeros(0, dtype=torch.long), *(ids.unique() for _, ids in trial.integers(*trial.id_keys))])
    if (size := _trained_rows(trial)) and (new := ids[ids >= size].unique().tolist()):
        yield Problem(
            "frozen new tokens",
            f"{trial.name} has the new token ids {listed(new, 5)}, but the adapter leaves their embeddings untrained.",
            "Give LoraConfig trainable_token_indices= with all new ids, or modules_to_save= with the embedding and the "
            "head.",
        )


def _trained_rows(trial: Trial) -> int | None:
    """Some embeddings have spare rows, so the model's own tokenizer knows best."""
    tokenizer: Any = saved_tokenizer(trial.model)
    if tokenizer is None and (size := saved_config(trial.model).get("vocab_size")):
        return size
    tokenizer = tokenizer or saved_tokenizer(options_of(trial.dataset).get("tokenizer"))
    return tokenizer and len(tokenizer)
