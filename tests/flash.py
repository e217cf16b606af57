"""Plain attention functions with the contract of FlashAttention's kernels, so that its path runs on a CPU."""

from itertools import pairwise

import torch
from transformers import modeling_flash_attention_utils as utils


def attend(q, k, v, dropout_p=0.0, softmax_scale=None, causal=False):
    q, k, v = (tensor.transpose(1, 2) for tensor in (q, k, v))
    options = {"is_causal": causal, "scale": softmax_scale, "enable_gqa": True}
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, **options).transpose(1, 2)


def attend_each(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, softmax_scale=None, causal=False):
    assert cu_seqlens_q.dtype == torch.int32 and cu_seqlens_q[-1] == len(q)
    assert max_seqlen_q >= cu_seqlens_q.diff().max()
    parts = [(q[None, a:b], k[None, a:b], v[None, a:b]) for a, b in pairwise(cu_seqlens_q.tolist())]
    return torch.cat([attend(*part, 0.0, softmax_scale, causal)[0] for part in parts])


def with_flash(model, monkeypatch):
    kernels = attend, attend_each, None, utils._pad_input, utils._unpad_input
    monkeypatch.setattr(utils, "_lazy_imports", lambda *args, **kwargs: kernels)
    monkeypatch.setattr(utils, "_loaded_implementation", None)
    model.config._attn_implementation = "flash_attention_2"
    return model
