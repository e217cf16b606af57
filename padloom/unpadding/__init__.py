"""`padloom.unpad`: has a model's layers compute each token of a padded batch once, and no padding.

`probe` finds out once what a model allows, as a `Verdict`, which `state` keeps. On each call, `subclass` has `batch`
read the padding, `plan` or `trees` lay out the real tokens, `body` run the layers on them, and `head` do the rest.
`callers` lets the body do the same under a head that other code has put in.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.integrations.fsdp import is_fsdp_enabled

from padloom.unpadding.limits import obstacle
from padloom.unpadding.private_api import uncompiled
from padloom.unpadding.state import log, settle, state_of, verdict_of
from padloom.unpadding.subclass import Unpadded, make_unpadded
from padloom.unpadding.verdict import Verdict

WRAPPERS = ("sentence_transformers.", "torch.distributed.", "torch.nn.parallel.", "deepspeed.")
"""The modules of these packages read no padding of the models in them. Any other might."""


def unpad[T](model: T) -> T:
    """Change a model in place so that its layers compute no padding, and shared prefixes only once. It is returned.

    It takes a `transformers` model, a PEFT model, a `SentenceTransformer`, a `CrossEncoder`, or a trainer, whose
    reference model it covers too. The model takes the same padded batches, and gives the same loss, gradients and
    outputs at real positions. A trial on a few tokens decides what the model allows, and one log line says so.
    In training with `labels`, the `logits` for each token are `None`.
    """
    if not (found := list(models_in(model))):
        raise TypeError(
            "unpad takes a transformers model, a PEFT model, a SentenceTransformer, a CrossEncoder or a trainer, but "
            f"got {type(model).__name__}. Call it on the transformers model that this one holds."
        )
    for inner in found:
        if not isinstance(inner, Unpadded):
            _change(inner)
    return model


def models_in(holder: Any) -> Iterator[Any]:
    """The `transformers` models that `unpad` changes."""
    holder = uncompiled(holder)
    if hasattr(holder, "get_base_model"):
        holder = holder.get_base_model()
    if isinstance(holder, PreTrainedModel):
        yield holder
    elif hasattr(holder, "compute_loss") and not isinstance(holder, nn.Module):
        for model in (getattr(holder, name, None) for name in ("model", "ref_model")):
            yield from models_in(model)
    elif isinstance(holder, nn.Module) and any(kind.__module__.startswith(WRAPPERS) for kind in type(holder).__mro__):
        yield from _outermost(holder)


def _outermost(module: nn.Module) -> Iterator[Any]:
    for child in module.children():
        yield from [child] if isinstance(child, PreTrainedModel) else _outermost(child)


def _change(model: Any) -> None:
    """The body gets what the model's trial has proved of it or, if that failed on the head, a trial of its own."""
    make_unpadded(model)
    verdict = _agreed(model)
    body = model.get_submodule(verdict.body) if verdict.ways else model.base_model
    if body is not model and isinstance(body, PreTrainedModel) and not obstacle(model):
        state_of(body).under = verdict.head if verdict.ways else "next tokens" if model.can_generate() else "none"
        make_unpadded(body)
        if verdict.ways:
            settle(body, verdict.of_body())
        elif (own := _agreed(body)).ways:
            verdict = own
    log(model, verdict)


def _agreed(model: Any) -> Verdict:
    """When FSDP loads a model with little memory, only the first process has weights to try."""
    verdicts = [verdict_of(model, is_logged=False).verdict]
    if is_fsdp_enabled():
        torch.distributed.broadcast_object_list(verdicts)
        settle(model, verdicts[0])
    return verdicts[0]
