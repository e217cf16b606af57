"""Small models of every causal and masked architecture of `transformers`, from their default configs."""

import copy
import re
import warnings
from contextlib import suppress

import torch
import transformers
from transformers import AutoConfig, PreTrainedConfig
from transformers.models.auto import modeling_auto

ALL = [
    *((family, "CausalLM") for family in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES),
    *((family, "MaskedLM") for family in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES),
]
MOST_WEIGHTS = 8_000_000
SIZES = {
    r"(\w+_)?vocab_size(_per_layer_input)?|\w+_group_vocab": 300,
    r"(attention_)?hidden_size|d_model|n_embd|(emb|embed|embedding|word_embed_proj)_(dim|size)": 32,
    r"dim|lru_width|d_latents": 32,
    r".*(intermediate_size|ffn_dim|ffn_hidden_size)(_mlp)?|d_ff|dff|d_inner|hidden_dim|n_inner": 32,
    r"(num_|n_)?((hidden|encoder|decoder)_)?layers?": 2,
    r"(num_|n_)?((encoder|decoder)_)?((attention|key_value|kv)_)?heads?": 2,
    r"(global_|v_)?head_dim|d_kv|d_head|(q|kv)_lora_rank": 16,
    r"qk_(rope|nope)_head_dim|rotary_dim|(mamba_d_|ssm_)?state(_size)?|(mamba_)?chunk_size": 8,
    r"(num|n)_(local_|routed_)?experts|moe_num_experts": 4,
    r"num_experts_per_tok|moe_topk|moe_k|rescale_every|n_groups?|topk_group": 1,
}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "num_heads": 4, "head_dim": 16}

OWN = {
    "deepseek_v2": {"num_experts_per_tok": 1},
    "dots1": {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 1},
    "esm": {"vocab_size": 300, "pad_token_id": 1, "mask_token_id": 2},
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "kimi_linear": {"num_experts_per_token": 1},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_hidden_layers": 2},
    "reformer": {"axial_pos_embds": False},
    "xmod": {"default_language": "en_XX"},
}
"""What their default configs leave open."""


def shrink(config):
    for name, value in list(vars(config).items()):
        if isinstance(value, PreTrainedConfig):
            shrink(value)
        elif type(value) is int and name.endswith("_token_id"):
            setattr(config, name, min(value, 2))
        elif type(value) is int:
            setattr(config, name, next((size for names, size in SIZES.items() if re.fullmatch(names, name)), value))
        elif isinstance(value, list) and re.search("layer.*(types?|pattern)|block_types", name) and len(value) > 2:
            kinds = list(dict.fromkeys(map(str, value)))
            setattr(config, name, [value[0], value[list(map(str, value)).index(kinds[-1])]])
    return config


def configs(family, head):
    """Sizes that are derived from others must now be set, and now be left to the config."""
    own = {"is_decoder": head == "CausalLM"} | OWN.get(family, {})
    default = AutoConfig.for_model(family, **own)
    before, small = dict(vars(default)), shrink(default)
    yield copy.deepcopy(small)
    changed = {name: value for name, value in vars(small).items() if value != before[name]}
    for sizes in ({}, {"head_dim": 8 if "qk_rope_head_dim" in changed else 16}, MAMBA, {"num_key_value_heads": 2}):
        given = {name: value for name, value in changed.items() if name != "head_dim"} | sizes
        with suppress(Exception):
            yield AutoConfig.for_model(family, **own | given)


def small_model(family, head):
    """It is `None` if the architecture is still large, or does not run, with those sizes."""
    auto = getattr(transformers, f"AutoModelFor{head}")
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        for config in configs(family, head):
            with suppress(Exception):
                with torch.device("meta"):
                    if auto.from_config(config).num_parameters() > MOST_WEIGHTS:
                        continue
                torch.manual_seed(0)
                model = auto.from_config(config).float().train()
                model(input_ids=torch.arange(3, 11)[None], use_cache=False)
                return model
    return None
