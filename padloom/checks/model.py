"""Checks of the batches against the model."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch
from datasets import ClassLabel
from torch import nn

from padloom.checks.problem import Problem
from padloom.checks.trial import Trial
from padloom.probing.undisturbed import model_kept


def ids_beyond_embedding(trial: Trial) -> Iterator[Problem]:
    with suppress(AttributeError, NotImplementedError):  # `first_loss` looks at the embeddings of other models.
        size = trial.model.get_input_embeddings().num_embeddings
        if (
            largest := max((int(ids.max()) for _, ids in trial.integers(*trial.id_keys, "node_input_ids")), default=0)
        ) >= size:
            yield _beyond(trial, largest, size, "the model's embedding")


def _beyond(trial: Trial, largest: int, size: int, table: str) -> Problem:
    return Problem(
        "ids beyond embedding",
        f"The batches of {trial.name} hold the id {largest:,}, but {table} has only {size:,} rows.",
        "Use the model's own tokenizer, or call model.resize_token_embeddings(len(tokenizer)).",
    )


def rows_beyond_positions(trial: Trial) -> Iterator[Problem]:
    config = getattr(trial.model, "config", None)
    limit = getattr(getattr(config, "text_config", config), "max_position_embeddings", None)
    if not isinstance(limit, int) or limit < 1:
        return
    for name, module in trial.model.named_modules():
        if name.endswith("position_embeddings") and getattr(module, "padding_idx", None) is not None:
            limit = len(module.weight) - module.padding_idx - 1  # RoBERTa counts from after its pad id.
    lengths = [int(places.max()) + 1 for _, places in trial.integers("position_ids")]
    lengths = lengths or [ids.shape[-1] for _, ids in trial.integers(*trial.id_keys)]
    if (longest := max(lengths, default=0)) > limit:
        yield Problem(
            "rows beyond positions",
            f"{trial.name} has a row of {longest:,} tokens, but the model has only {limit:,} positions.",
            f"Load or tokenize the data with max_length={limit}.",
        )


def classes_beyond_head(trial: Trial) -> Iterator[Problem]:
    model = trial.model
    size = getattr(model, "num_labels", None)
    if not isinstance(size, int) or getattr(getattr(model, "config", None), "problem_type", None) == "regression":
        return
    features = getattr(trial.dataset, "features", None) or {}
    found = (getattr(features[name], "feature", features[name]) for name in trial.label_columns if name in features)
    named = [feature.num_classes for feature in found if isinstance(feature, ClassLabel)]
    seen = [int(ids.max()) + 1 for _, ids in trial.integers(*trial.label_columns)]
    if size == 1:  # Whole numbers may be scores, as a reranker's 0 and 1 are.
        named, seen = [count for count in named if count > 2], []
    if (needed := max(named + seen, default=0)) > size:
        yield Problem(
            "classes beyond num_labels",
            f"{trial.name} has class ids up to {needed - 1:,}, but the model has num_labels={size}.",
            f"Load the model with num_labels={needed}, or number the classes from 0 with label_names=.",
        )


class _Beyond(Exception):
    """Stops the model before an embedding is given an index that it lacks."""


def first_loss(trial: Trial, *, explained: bool) -> Iterator[Problem]:
    """`explained` says that the batch is known to lack labels."""
    trainer = trial.trainer

    def guard(name: str, table: nn.Embedding, arguments: tuple[Any, ...]) -> None:
        ids = arguments[0] if arguments and type(table).forward is nn.Embedding.forward else None
        if ids is not None and ids.numel() and ids.max() >= table.num_embeddings:
            raise _Beyond(_beyond(trial, int(ids.max()), table.num_embeddings, f"the model's {name}"))

    losses = []
    with model_kept(trainer.model), ExitStack() as hooks:
        for name, module in trainer.model.named_modules():
            if isinstance(module, nn.Embedding):
                hooks.enter_context(module.register_forward_pre_hook(partial(guard, name)))
        try:
            # The second batch holds the extreme rows. A model of transformers' has been held against those.
            for batch in trial.batches[: 1 if hasattr(trial.model, "get_input_embeddings") else 2]:
                losses.append(trial.loss(batch))
        except _Beyond as stop:
            problem = stop.args[0]
        except Exception as error:
            cause = f"The model fails on the first batch of {trial.name} with {type(error).__name__}: {error}"
            problem = None if explained else Problem("model fails", cause, "Check that its forward() fits the batch.")
        else:
            problem = _loss_problem(trial, losses[0])
    yield from [problem] if problem else []


def _loss_problem(trial: Trial, loss: torch.Tensor) -> Problem | None:
    if loss.isfinite().all():
        return None
    return Problem(
        "non-finite loss",
        f"The loss on the first batch of {trial.name} is {loss.float().mean().item()}.",
        "Look for NaN in the labels, inputs and weights, and for a division by zero in the loss.",
    )
