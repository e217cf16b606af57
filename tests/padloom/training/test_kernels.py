"""A model with oneDNN's linear layers must give what the stock ones do, on any processor."""

import copy

import pytest
import torch
from transformers import BertConfig, BertForSequenceClassification

import padloom
from padloom.demo import SAMPLES
from padloom.training import kernels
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
def test_outputs_and_gradients_are_the_same(family, head, calls):
    stock = tiny_model(family, head)
    ours, batch = kernels.with_fast_kernels(copy.deepcopy(stock)), padded_batch(stock, head)
    assert_same_step(stock, ours, batch)
    assert calls
    with torch.no_grad():
        assert_close(ours(**batch).logits, stock(**batch).logits, 1e-5)


@pytest.mark.parametrize("shape", [(8,), (0, 8), (3, 8), (2, 3, 4, 8)])
@pytest.mark.parametrize("bias", [True, False])
def test_inputs_of_any_shape_and_stride_up_to_second_derivatives(shape, bias):
    stock, inputs = torch.nn.Linear(8, 5, bias), torch.randn(*shape, 2, requires_grad=True)
    ours = kernels.with_fast_kernels(copy.deepcopy(stock))

    def results(layer):
        output, leaves = layer(inputs[..., 0]).mul_(2), [inputs, *layer.parameters()]
        first = torch.autograd.grad(output.square().sum(), leaves, create_graph=True)
        return output, first, torch.autograd.grad(sum(part.sum() for part in first), leaves)

    torch.testing.assert_close(results(ours), results(stock), rtol=1e-4, atol=1e-4)
    with torch.autocast("cpu"):
        assert torch.equal(ours(inputs[..., 0]), stock(inputs[..., 0]))


@pytest.mark.parametrize("lora", [False, True])
def test_a_trainer_learns_the_same_and_gives_back_stock_layers(tiny, lora, calls, monkeypatch):
    rows = padloom.load_dataset("sentence", data_files=SAMPLES / "sentence/train.csv", tokenizer=tiny)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    start = BertForSequenceClassification(BertConfig(vocab_size=len(tiny), **sizes))

    def trained():
        settings = {"max_steps": 3, "optim": "sgd", "learning_rate": 0.5, "use_cpu": True}
        trainer = padloom.make_trainer(rows, copy.deepcopy(start), lora=lora, output_dir="out", **settings)
        trainer.train()
        return trainer.model

    ours = trained()
    assert calls
    assert not any(isinstance(module, kernels.OneDnnLinear) for module in ours.modules())
    monkeypatch.setattr(kernels, "_mkl_is_slow", lambda: False)
    torch.testing.assert_close(ours.state_dict(), trained().state_dict())
