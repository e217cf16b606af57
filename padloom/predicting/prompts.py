"""Fills the key-value cache for a batch of prompts, without the work that `generate` would spend on their padding.

Each step of generation has a fixed cost, so its batches are large and their rows differ in length. Here the prompts
run in small groups of similar length, and the start that all have in common, such as a system prompt, runs once.
"""

import inspect
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from padloom.predicting.answers import Answers
from padloom.predicting.running import by_length
from padloom.probing.separation import difference, on_trial, trial_ids
from padloom.unpadding.limits import needs_one_call, stretches

FEWEST_TOKENS = 1024
"""A smaller batch would not make up for the further calls and the trial."""
VERDICTS = WeakKeyDictionary[Any, bool]()

States = list[list[torch.Tensor]]
"""The keys and the values of each layer: rows, heads, tokens and features."""


def prefilled(model: Any, ids: torch.Tensor, mask: torch.Tensor) -> dict[str, Any]:
    """Arguments for `generate` that hold all tokens of these left-padded prompts but the last, if the model allows."""
    if len(ids) == 1 or ids.numel() < FEWEST_TOKENS or mask.sum(1).min() < 2 or needs_one_call(model):
        return {}
    if model not in VERDICTS:
        VERDICTS[model] = _is_exact(model)
    return _cache(model, ids, mask) if VERDICTS[model] else {}


def _is_exact(model: Any) -> bool:
    """A trial on a few tokens cannot see what other layers keep of long rows, or rotary embeddings that stretch."""

    def trial(tolerance: float) -> bool:
        ids = trial_ids(model, 3, 8)
        mask = (torch.arange(8) >= torch.tensor([[0], [1], [4]])).to(ids)
        ids[1, 1:3] = ids[2, 4:6] = ids[0, :2]
        options: dict[str, Any] = {"max_new_tokens": 1, "max_length": None, "do_sample": False, "pad_token_id": 0}
        options |= {"attention_mask": mask, "output_logits": True, "return_dict_in_generate": True}
        ours, stock = (model.generate(ids, **options, **own).logits[0] for own in (_cache(model, ids, mask), {}))
        return all(difference(*rows) <= tolerance for rows in zip(ours.split(1), stock.split(1), strict=True))

    try:
        is_plain = set(map(type, DynamicCache(config=model.config).layers)) <= {DynamicLayer, DynamicSlidingWindowLayer}
        return is_plain and not stretches(model) and on_trial(model, trial)
    except Exception:  # A model that cannot take this cache fails in a way of its own.
        return False


def _cache(model: Any, ids: torch.Tensor, mask: torch.Tensor) -> dict[str, Any]:
    lengths, width = mask.sum(1).numpy(force=True) - 1, ids.shape[1] - 1
    (name,) = {"cache", "past_key_values"} & inspect.signature(model.forward).parameters.keys()

    def states(tokens: torch.Tensor, start: States) -> States:
        """Padding on the right needs no mask, as no token attends to a later one."""
        cache: Any = DynamicCache(tuple(part.expand(len(tokens), -1, -1, -1) for part in layer) for layer in start)
        positions = (torch.arange(tokens.shape[1], device=ids.device) + cache.get_seq_length()).expand_as(tokens)
        model(input_ids=tokens, position_ids=positions, use_cache=True, logits_to_keep=1, **{name: cache})
        return [[layer.keys, layer.values] for layer in cache.layers]

    rows = pad_sequence([row[width - length : width] for row, length in zip(ids, lengths, strict=True)], True)
    shared = int((rows == rows[0]).all(0)[: lengths.min() - 1].cumprod(0).sum())
    start, found = states(rows[:1, :shared], []) if shared else [], States()
    for group in by_length(lengths, Answers.TOKENS, ids.device):
        own = states(rows[group, shared : lengths[group].max()], start)
        found = found or [
            [part.new_zeros(len(ids), part.shape[1], width, part.shape[3]) for part in two] for two in own
        ]
        for whole, part in zip(chain(*found), chain(*own), strict=True):
            for at, (row, length) in enumerate(zip(group, lengths[group], strict=True)):
                whole[row, :, width - length :] = part[at, :, :length]
    layers = (tuple(found.pop(0)) for _ in range(len(found)))  # Each is freed once the cache has its copy.
    return {name: DynamicCache(layers, model.config), "use_cache": True, "cache_implementation": None}
