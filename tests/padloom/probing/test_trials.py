"""The trials of `unpad`, `check` and `packed=True` change no model, and believe only what they have seen."""

from contextlib import suppress

import pytest
import torch
from datasets import Dataset
from transformers import Trainer, TrainingArguments

import padloom
from collators import CausalCollator
from padloom.demo import SAMPLES
from padloom.unpadding.probe import probe
from padloom.unpadding.state import state_of
from tests.architectures import ALL, small_model
from tests.families import tiny_model
from tests.flash import with_flash
from tests.unpadding import assert_same_outputs, embedded, padded_batch

TINY = SAMPLES / "tokenizer"


def state(model):
    tensors = {name: value.detach().clone() for name, value in (*model.named_parameters(), *model.named_buffers())}
    return tensors, [module.training for module in model.modules()]


@pytest.mark.slow
def test_no_weight_or_buffer_changes_in_any_architecture(tiny):
    rows, tried, changed = Dataset.from_dict({"input_ids": [[5, 6, 7, 8, 9], [5, 6]]}), [], []
    arguments, collator = TrainingArguments("out"), CausalCollator(tiny)
    for family, head in ALL:
        if (model := small_model(family, head)) is None:
            continue
        trainer, (before, modes) = Trainer(model, arguments, collator, rows), state(model)
        padloom.unpad(model)
        padloom.check(trainer)
        with suppress(ValueError):
            CausalCollator(tiny, packed=True, model=model)
        after, modes_after = state(model)
        is_same = (list(before), modes) == (list(after), modes_after)
        tried.append(family)
        changed += [] if is_same and all(map(torch.equal, before.values(), after.values())) else [family]
    assert changed == [] and "rwkv" in tried and len(tried) > 0.8 * len(ALL)


def test_rwkv_gives_the_same_outputs_after_a_trial():
    stock, ours = small_model("rwkv", "CausalLM"), padloom.unpad(small_model("rwkv", "CausalLM"))
    assert stock.config.rescale_every == 1
    assert_same_outputs(stock, ours, padded_batch(tiny_model("llama"), "CausalLM"), 0)


@pytest.mark.parametrize("zeroed", ["", "conv.out_proj"])
def test_weights_of_zero_hide_no_leak(zeroed):
    model = tiny_model("lfm2")
    weights = [weight for name, weight in model.named_parameters() if zeroed in name]
    for weight in weights:
        weight.data.zero_()
    with pytest.raises(ValueError, match="see each other"):
        CausalCollator(TINY, packed=True, model=model)
    assert probe(model).way == "groups" and not any(weight.any() for weight in weights)


def test_a_model_whose_tokens_do_not_meet_yet_is_not_taken_for_safe():
    model = tiny_model("llama")
    for layer in model.model.layers:
        layer.self_attn.o_proj.register_forward_hook(lambda *call: call[-1] * 0)
    with pytest.raises(ValueError, match="no token reaches another"):
        CausalCollator(TINY, packed=True, model=model)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["blenderbot-small", "bart", "llama", "gpt2", "mixtral"])
@pytest.mark.parametrize("precision", ["bfloat16", "float16", "autocast"])
def test_half_precision_gets_the_verdict_of_float32(family, precision):
    model = small_model(family, "CausalLM")
    if family == "blenderbot-small":  # Positions that count for little, as after training.
        model.model.decoder.embed_positions.weight.data *= 0.02
    expected = probe(model)
    if precision == "autocast":
        with torch.autocast("cpu"):
            model._original_forward = model.forward
            found = probe(model)
    else:
        found = probe(model.to(getattr(torch, precision)))
    assert found == expected and (found.way == "packed") == (family not in ("blenderbot-small", "bart"))


def test_a_kernel_that_takes_only_half_precision():
    def kernel(module, arguments):
        assert arguments[0].dtype == torch.bfloat16

    model = tiny_model("llama").bfloat16()
    model.model.norm.register_forward_pre_hook(kernel)
    assert probe(model).way == "packed"


def replica(module):
    """As `torch.nn.parallel.replicate` makes one: its weights are plain attributes, and it has no parameters."""
    copied = module._replicate_for_data_parallel()
    copied._modules = {name: replica(child) for name, child in module._modules.items()}
    copied._former_parameters = {name: w.clone() for name, w in module._parameters.items() if w is not None}
    vars(copied).update(module._parameters | copied._former_parameters)
    return copied


@pytest.mark.slow
@pytest.mark.parametrize("is_tried", [True, False])
def test_flash_attention_in_a_replica(is_tried, monkeypatch):
    stock, ours = tiny_model("llama"), padloom.unpad(with_flash(tiny_model("llama"), monkeypatch))
    if not is_tried:  # As when the model has moved to its GPU since.
        state_of(ours).known.clear()
    ours, batch = replica(ours), padded_batch(stock, "CausalLM")
    assert not list(ours.parameters())
    with embedded(ours) as shapes:
        assert_same_outputs(stock, ours, batch)
    assert shapes[-1] != batch["input_ids"].shape
