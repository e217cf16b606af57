"""What a trial on a few tokens cannot see: settings that act on long rows or in training only, and what work costs."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from padloom.probing.private_api import uses_flash, weights_of
from padloom.unpadding import private_api
from padloom.unpadding.plan import Costs
from padloom.unpadding.verdict import Verdict

BY_WIDTH = ("expert_capacity", "num_landmarks", "attention_chunk_size", "lsh_attn_chunk_length", "num_global_tokens")
"""With these settings, a token's state depends on how wide its row is."""
WINDOW = re.compile(r"(?!.*(layers|pattern|experts|heads|freq|theta|blocks)$).*(window|local|radius|block)")
POSITION_COUNTS = ("_positions", "max_position_embeddings", "max_seq_len")
OUTPUTS = ("attentions", "hidden_states", "router_logits")
UNLIMITED = 1 << 30


@dataclass
class Limits:
    widest_batch: int
    """Rotary embeddings that stretch with the widest row do so past this width."""
    widest_row: int
    longest_masked: int
    """A 4-D mask takes the place of a layer's own window, so sequences must fit within that."""
    hidden_size: int
    embedding_share: float
    """The embedding's weights beside all others of the body."""
    has_quick_attention: bool
    """On a CPU, that of a causal model without dropout takes a smaller share of the work than an encoder's."""

    def widest_tree(self, longest: int) -> int:
        """A model that takes rows past its stated reach has no table of that size."""
        return max(self.widest_row, longest) if longest <= self.widest_row + 2 else self.widest_batch

    def costs(self, body: Any, device: torch.device, *, masked: bool = False) -> Costs:
        """`masked` work gains nothing from FlashAttention."""
        if device.type == "cpu":
            # Each call makes a whole gradient for the embedding.
            return Costs(
                (5 if self.has_quick_attention else 2) * self.hidden_size,
                40 + 30 * self.embedding_share * body.training,
            )
        # A GPU is bound by the launches of its kernels until a call has so many tokens. These two are estimates.
        return Costs(math.inf if uses_flash(body) and not masked else 6 * self.hidden_size, 8e8 / self.hidden_size**2)


def obstacle(model: Any) -> str | None:
    """Why this model's results depend on the padding, as far as its settings tell."""
    if private_api.has_batch_norm(model):
        return "its batch normalization counts the padding"
    for name, value in _settings(model):
        if (name in BY_WIDTH and value) or value in ("block_sparse", "transient-global"):
            return f"with {name}={value!r} its results depend on the width of the batch"
    return None


def tree_attention(model: Any) -> str | None:
    """The implementation that takes a tree's mask, or `None` if there is none that is both exact and frugal."""
    if (own := private_api.attention_of(model)) in ("sdpa", "eager"):
        return own
    caps_scores = any(name == "attn_logit_softcapping" and value for name, value in _settings(model))
    return "sdpa" if private_api.supports_sdpa(model) and not caps_scores else None


def stretches(model: Any) -> bool:
    """Whether its rotary embeddings change with the longest row of a batch."""
    return any(value in ("dynamic", "longrope") for _, value in _settings(model))


def limits_of(model: Any, verdict: Verdict) -> Limits:
    body = model.get_submodule(verdict.body)
    config, settings = body.config.get_text_config(), list(_settings(model))
    numbers = [(name, value) for name, value in settings if type(value) is int and value > 0]
    reach = min((value for name, value in numbers if name.endswith(POSITION_COUNTS)), default=UNLIMITED)
    window = min((value for name, value in numbers if WINDOW.match(name)), default=UNLIMITED)
    table = body.get_input_embeddings()
    embedded = sum(weight.numel() for weight in weights_of(table))
    others = sum(weight.numel() for weight in weights_of(body)) - embedded
    return Limits(
        widest_batch=reach if stretches(model) else UNLIMITED,
        widest_row=reach - 2,  # RoBERTa's first two positions are not for tokens.
        longest_masked=window if verdict.causal else window // 2,
        hidden_size=getattr(config, "hidden_size", table.weight.shape[1]),
        embedding_share=embedded / max(others, 1),
        has_quick_attention=verdict.causal
        and not any(value for name, value in settings if re.match("att.*drop", name)),
    )


def needs_padding(model: Any, verdict: Verdict, arguments: dict[str, Any], labelled: bool) -> bool:
    """Whether this call asks for what only the padded batch can give."""
    config = model.config
    if not config.return_dict or any(getattr(config, f"output_{name}", False) for name in OUTPUTS):
        return True
    if verdict.causal:
        by_default = verdict.head in ("none", "next tokens") and not (labelled or model.training)
        asked = arguments.get("use_cache")
        if asked or (asked is None and by_default and getattr(config.get_text_config(), "use_cache", False)):
            return True
    # The loss for spans is a softmax over the padding too, and NEFTune scales its noise by the width.
    if model.training and (verdict.head == "spans" or hasattr(model.get_input_embeddings(), "neftune_noise_alpha")):
        return True
    return private_api.has_adapters_by_row(model)


def needs_one_call(model: Any) -> bool:
    """Processes that exchange weights or gradients in each call must all make the same number of calls."""
    return torch.distributed.is_initialized() and (
        private_api.is_sharded(model) or private_api.checkpoints_reentrantly(model)
    )


def _settings(model: Any) -> Iterator[tuple[str, Any]]:
    """All of a configuration's values with their names, also those in lists and nested ones."""
    waiting = [(name, value) for name, value in model.config.to_dict().items() if name not in ("id2label", "label2id")]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, dict):
            waiting += [(str(key), inner) for key, inner in value.items()]
        elif isinstance(value, list | tuple):
            waiting += [(name, inner) for inner in value]
        else:
            yield name, value
