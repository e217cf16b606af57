"""A model with oneDNN's linear layers must give what the stock ones do, on any processor."""

import copy

import pytest
import torch

from padloom.predicting import kernels
from tests.families import tiny_model
from tests.unpadding import assert_close, assert_same_step, padded_batch


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    seen, real = [], kernels.onednn_linear
    monkeypatch.setattr(kernels, "_mkl_is_slow", lambda: True)
    monkeypatch.setattr(kernels, "FEWEST_WEIGHTS", 0)
    monkeypatch.setattr(kernels, "onednn_linear", lambda *args: seen.append(args) or real(*args))
    return seen


@pytest.mark.parametrize(("family", "head"), [("bert", "MaskedLM"), ("llama", "CausalLM"), ("t5", "Seq2SeqLM")])
def test_outputs_are_the_same_and_training_is_left_to_torch(family, head, calls):
    stock = tiny_model(family, head)
    ours, batch = kernels.with_fast_kernels(copy.deepcopy(stock)), padded_batch(stock, head)
    assert_same_step(stock, ours, batch)
    assert not calls
    with torch.no_grad():
        assert_close(ours(**batch).logits, stock(**batch).logits, 1e-5)
    assert calls


@pytest.mark.parametrize("shape", [(8,), (0, 8), (3, 8), (2, 3, 4, 8)])
@pytest.mark.parametrize("bias", [True, False])
@torch.no_grad()
def test_inputs_of_any_shape_and_stride(shape, bias):
    stock, inputs = torch.nn.Linear(8, 5, bias), torch.randn(*shape, 2)[..., 0]
    ours = kernels.with_fast_kernels(copy.deepcopy(stock))
    torch.testing.assert_close(ours(inputs), stock(inputs))
    with torch.autocast("cpu"):
        assert torch.equal(ours(inputs), stock(inputs))
