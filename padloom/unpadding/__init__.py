"""`padloom.unpad`: runs a model on the real tokens of a padded batch.

`probe` finds out once what a model allows, as a `Verdict`. On each call, `subclass` has `batch` read the padding,
`plan` lay out the real tokens, `body` run the layers on them, and `head` do the rest.
"""

import logging
from typing import Any, TypeVar

from torch import nn
from transformers import PreTrainedModel

from padloom.unpadding.private_api import uncompiled
from padloom.unpadding.subclass import Unpadded, make_unpadded, verdict_of

Model = TypeVar("Model", bound=nn.Module)


def unpad(model: Model) -> Model:
    """Change a `transformers` model in place so that it spends no work on padding, and return it.

    The model takes the same padded batches, and gives the same loss, gradients and outputs at real positions. A trial
    on a few tokens decides whether a batch is packed, grouped by length or run as before, and one log line says which.
    In training with `labels`, the `logits` for each token are `None`.
    """
    inner = _transformers_model(model)
    if inner is None:
        raise TypeError(
            f"unpad takes a transformers model, or one with a PEFT adapter, but got {type(model).__name__}. "
            "Call it on the transformers model that this one holds."
        )
    if isinstance(inner, Unpadded) or make_unpadded(inner):
        verdict_of(inner)
    else:
        logging.getLogger("padloom").warning(
            "padloom.unpad: %s runs as before, because other code has replaced its forward method. "
            "Call unpad before the model is prepared or patched.",
            type(inner).__name__,
        )
    return model


def _transformers_model(model: Any) -> Any:
    model = uncompiled(model)
    if hasattr(model, "get_base_model"):
        model = model.get_base_model()
    return model if isinstance(model, PreTrainedModel) else None
