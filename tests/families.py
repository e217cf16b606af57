"""Tiny models of many families, with dropout off and weights large enough for a leak to show."""

import torch
import transformers
from transformers import AutoConfig

VOCAB = 300
COMMON = {
    "vocab_size": VOCAB,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "initializer_range": 0.2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
WIDE = {"intermediate_size": 64}
GROUPED = WIDE | {"num_key_value_heads": 1, "head_dim": 16}
OWN = {
    "bert": WIDE,
    "roberta": WIDE | {"pad_token_id": 1, "bos_token_id": 0},
    "xlm-roberta": WIDE | {"pad_token_id": 1, "bos_token_id": 0},
    "electra": WIDE | {"embedding_size": 16},
    "distilbert": {"hidden_dim": 64},
    "albert": WIDE | {"embedding_size": 16},
    "deberta-v2": WIDE
    | {
        "pooler_hidden_size": 32,
        "relative_attention": True,
        "position_buckets": 16,
        "pos_att_type": ["p2c", "c2p"],
        "position_biased_input": False,
    },
    "modernbert": WIDE | {"local_attention": 40, "cls_token_id": 1, "sep_token_id": 2},
    "mpnet": WIDE | {"pad_token_id": 1, "bos_token_id": 0},
    "convbert": WIDE | {"embedding_size": 32},
    "fnet": WIDE,
    "gpt2": {},
    "llama": GROUPED,
    **dict.fromkeys(("qwen2", "qwen3", "gemma", "phi3", "olmo2", "granite", "starcoder2"), GROUPED),
    "mistral": GROUPED | {"sliding_window": 6},
    "gemma2": GROUPED | {"sliding_window": 6},
    "gpt_neox": WIDE,
    "phi": WIDE,
    "mixtral": GROUPED | {"num_local_experts": 4},
    "opt": {"ffn_dim": 64, "word_embed_proj_dim": 32, "init_std": 0.2},
    "bloom": {},
    "mpt": {},
    "lfm2": GROUPED | {"layer_types": ["conv", "full_attention"]},
    "mamba": {"state_size": 4},
    "qwen3_next": GROUPED
    | {
        "layer_types": ["linear_attention", "full_attention"],
        "num_experts": 2,
        "num_experts_per_tok": 1,
        "moe_intermediate_size": 8,
        "shared_expert_intermediate_size": 8,
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
    },
    "t5": {"d_ff": 64, "d_kv": 16, "num_decoder_layers": 1, "decoder_start_token_id": 0},
    "bart": {"encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "decoder_layers": 1, "decoder_attention_heads": 2},
}


def tiny_model(family, head="CausalLM", attention=None, **settings):
    config = AutoConfig.for_model(family, **COMMON | OWN[family] | settings)
    for name, value in vars(config).items():
        if ("dropout" in name or "pdrop" in name) and isinstance(value, float):
            setattr(config, name, 0.0)
    torch.manual_seed(0)
    auto = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel")
    model = auto.from_config(config, attn_implementation=attention)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return model
