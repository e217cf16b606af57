"""Makes a pretrained model fit the rows: its head their labels, and its embedding their tokenizer."""

import logging
import re
from typing import Any

import torch
from torch import nn

from loading_scripts.files.errors import listed
from loading_scripts.tokens.checkpoints import output_names


def fit_embeddings(model: Any, tokenizer: Any) -> None:
    if tokenizer is None:
        return
    if len(tokenizer) > model.get_input_embeddings().weight.shape[0]:
        model.resize_token_embeddings(len(tokenizer))
    # A causal classifier finds a row's end by it. If `Trainer` changed it, `unpad` would try the model again.
    model.config.get_text_config().pad_token_id = tokenizer.pad_token_id


def last_layer(model: Any) -> tuple[str, nn.Linear]:
    layers = [(name, layer) for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    return [(name, layer) for name, layer in layers if layer.out_features == model.config.num_labels][-1]


def fit_head(model: Any, head: dict[str, Any], *, is_for_task: bool) -> None:
    """Give the head an output for each label. One that it has by that name keeps its weights, in any case and order.

    Unless it `is_for_task`, all are new.
    """
    config, names = model.config, list(head["id2label"].values())
    before = output_names(config)
    is_unnamed = all(re.fullmatch(r"LABEL_\d+", name) for name in before)
    ranks = {name.casefold(): rank for rank, name in enumerate(before)} | {name: at for at, name in enumerate(before)}
    kept = [ranks.get(name, ranks.get(name.casefold())) for name in names]
    only_ids = names == list(map(str, range(len(names))))
    if len(names) == len(before) and (is_unnamed or only_ids or len(names) == 1):
        kept = list(range(len(names)))
    if not is_for_task or config.problem_type not in (None, head["problem_type"]):
        kept = [None] * len(names)
    if kept != list(range(len(before))):
        path, old = last_layer(model)
        new = nn.Linear(old.in_features, len(names), old.bias is not None, old.weight.device, old.weight.dtype)
        with torch.no_grad():
            new.weight.normal_(std=getattr(config, "initializer_range", 0.02))
            for at, rank in ((at, rank) for at, rank in enumerate(kept) if rank is not None):
                for ours, theirs in zip(new.parameters(), old.parameters(), strict=True):
                    ours[at] = theirs[rank]
        model.set_submodule(path, new)
        if fresh := [name for name, rank in zip(names, kept, strict=True) if rank is None]:
            message = "padloom: the model's head was made for %s, so its outputs for %s are new."
            logging.getLogger("padloom").warning(message, listed(before, 5), listed(fresh, 5))
    config.update({name: value for name, value in head.items() if name != "num_labels"})
    if hasattr(model, "num_labels"):
        model.num_labels = len(names)


def start_at_odds(model: Any, odds: torch.Tensor) -> None:
    """A new head for several labels starts at each one's frequency. Else the encoder would learn to ignore its text."""
    if (bias := last_layer(model)[1].bias) is not None and not bias.any():
        bias.data.copy_(odds.log())
