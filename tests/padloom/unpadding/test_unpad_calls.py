"""Odd batches, odd calls, and copies of an unpadded model."""

import copy
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import padloom
from padloom.unpadding import plan, private_api
from padloom.unpadding.batch import Batch
from padloom.unpadding.state import state_of
from tests.families import tiny_model
from tests.flash import with_flash
from tests.unpadding import (
    LENGTHS,
    assert_close,
    assert_same_outputs,
    assert_same_step,
    embedded,
    padded_batch,
    step,
    twins,
)

CLASSES = "SequenceClassification"
PADDED = (len(LENGTHS), max(LENGTHS))


def assert_unpadded_step(expected, ours, batch):
    with embedded(ours) as shapes:
        assert_same_step(expected, ours, batch)
    assert sum(rows * width for rows, width in shapes) < 0.4 * batch["input_ids"].numel()


def test_pairs():
    expected, ours = twins("bert", CLASSES)
    batch = padded_batch(ours, CLASSES)
    batch["token_type_ids"] = (torch.arange(PADDED[1]) > torch.tensor(LENGTHS)[:, None] // 2) * batch["attention_mask"]
    assert_unpadded_step(expected, ours, batch)


@pytest.mark.parametrize(("problem", "outputs"), [("regression", 1), ("multi_label_classification", PADDED[1])])
def test_regression_and_multi_label(problem, outputs):
    expected, ours = twins("roberta", CLASSES, problem_type=problem, num_labels=outputs)
    labels = torch.rand(len(LENGTHS), outputs).round().squeeze(1)
    assert_unpadded_step(expected, ours, padded_batch(ours, "") | {"labels": labels})


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gpt2", "llama", "opt", "lfm2"])
def test_left_padding_with_its_own_positions(family):
    expected, ours = twins(family, "CausalLM")
    batch = padded_batch(ours, "CausalLM", left=True)
    batch["position_ids"] = (batch["attention_mask"].cumsum(1) - 1).clamp(min=0)
    assert_unpadded_step(expected, ours, batch)


@pytest.mark.parametrize(("family", "head"), [("roberta", "MaskedLM"), ("llama", "CausalLM"), ("llama", CLASSES)])
def test_the_padding_id_in_the_text_and_another_id_as_padding(family, head):
    expected, ours = twins(family, head)
    batch = padded_batch(ours, head)
    batch["input_ids"][0, 5] = batch["input_ids"][2, 8] = ours.config.pad_token_id
    assert_same_step(expected, ours, batch)
    batch["input_ids"][batch["attention_mask"] == 0] = 7
    assert_same_step(expected, ours, batch)


@pytest.mark.parametrize(("family", "head"), [("bert", "MaskedLM"), ("llama", "CausalLM")])
def test_a_batch_with_no_target(family, head):
    expected, ours = twins(family, head)
    batch = padded_batch(ours, head)
    batch["labels"][:] = -100
    torch.testing.assert_close(step(ours, batch), step(expected, batch), equal_nan=True)


def test_logits_are_left_out_only_in_training_with_labels():
    _, ours = twins("llama", "CausalLM")
    batch = padded_batch(ours, "CausalLM")
    assert ours.train()(**batch).logits is None
    assert ours(batch["input_ids"], batch["attention_mask"]).logits.shape[:2] == PADDED
    assert ours.eval()(**batch).logits.shape[:2] == PADDED


def holes(batch):
    batch["attention_mask"][0, 3] = 0


def empty_row(batch):
    batch["attention_mask"][1], batch["labels"][1] = 0, -100


def target_in_padding(batch):
    batch["labels"][1, -1] = 9


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        holes,
        empty_row,
        target_in_padding,
        {"use_cache": True},
        {"output_attentions": True},
        {"output_hidden_states": True},
        {"shift_labels": torch.full(PADDED, 7)},
        {"position_ids": torch.arange(PADDED[1]).expand(PADDED) * 2},
    ],
    ids=lambda change: getattr(change, "__name__", None) or next(iter(change)),
)
def test_a_call_that_cannot_be_served_exactly_runs_as_before(change):
    expected, ours = twins("llama", "CausalLM", attention="eager")
    batch = padded_batch(ours, "CausalLM")
    (change if callable(change) else lambda batch: batch.update(change))(batch)
    with embedded(ours) as shapes:
        output = ours.train()(**batch)
    assert shapes == [PADDED]
    assert list(output) == list(expected.train()(**batch))
    assert torch.equal(output.loss, expected(**batch).loss)


def test_a_batch_with_little_padding_runs_as_before():
    _, ours = twins("bert", CLASSES)
    with embedded(ours) as shapes:
        ours(**padded_batch(ours, CLASSES, [40] * 15 + [38]))
    assert shapes == [(16, 40)]


@pytest.mark.parametrize(("family", "head"), [("llama", "CausalLM"), ("t5", "Seq2SeqLM")])
def test_generate_is_as_before(family, head):
    expected, ours = twins(family, head)
    batch = padded_batch(ours, "", left=head == "CausalLM")
    assert torch.equal(*(model.eval().generate(**batch, max_new_tokens=4) for model in (ours, expected)))
    assert head != "CausalLM" or state_of(ours).calls == 0


def test_flash_attention_is_given_the_bounds(monkeypatch):
    expected = tiny_model("llama")
    ours = padloom.unpad(with_flash(copy.deepcopy(expected), monkeypatch))
    assert_unpadded_step(expected, ours, padded_batch(ours, "CausalLM"))


def test_a_change_of_attention_is_tried_anew():
    expected, ours = twins("distilbert", CLASSES)
    ours.set_attn_implementation("eager")
    batch = padded_batch(ours, CLASSES)
    step(ours, batch)
    assert len(state_of(ours).known) == 2
    assert_unpadded_step(expected, ours, batch)


def test_the_probe_leaves_no_trace():
    model = tiny_model("bert", "MaskedLM").train()
    model.bert.embeddings.eval()
    weights, modes = copy.deepcopy(model.state_dict()), [module.training for module in model.modules()]
    signature, random = inspect.signature(model.forward), torch.get_rng_state()
    kind = type(padloom.unpad(model))
    assert padloom.unpad(model) is model and type(model) is kind
    assert torch.equal(torch.get_rng_state(), random)
    assert [module.training for module in model.modules()] == modes
    assert inspect.signature(model.forward) == signature
    assert all(weight.grad is None for weight in model.parameters())
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)


def test_other_modules_are_refused():
    with pytest.raises(TypeError, match=r"takes a transformers model.*but got Linear"):
        padloom.unpad(torch.nn.Linear(1, 1))


def test_a_forward_that_other_code_replaced_stays():
    model = tiny_model("llama")
    model.forward = lambda: "theirs"
    assert padloom.unpad(model)() == "theirs"


def replica(module):
    """What `DataParallel` makes for each device, here with weights of its own on the CPU."""
    copied = module._replicate_for_data_parallel()
    copied._modules = {name: replica(child) for name, child in module._modules.items()}
    copied._parameters = copy.deepcopy(module._parameters)
    return copied


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model)), replica])
def test_a_copy_runs_unpadded_on_its_own_weights(duplicate):
    expected, original = twins("bert", CLASSES)
    ours = duplicate(original)
    for weight in original.parameters():
        weight.data.zero_()
    batch = padded_batch(ours, CLASSES)
    with embedded(ours) as shapes:
        assert_same_outputs(expected, ours, batch)
    assert shapes != [PADDED]


@pytest.mark.slow
@pytest.mark.parametrize(("family", "head"), [("bert", CLASSES), ("llama", "CausalLM")])
@pytest.mark.parametrize("part", ["whole", "base model"])
def test_torch_compile(family, head, part):
    expected, ours = twins(family, head)
    shapes = []

    def backend(graph, inputs):
        shapes.extend(tensor.shape for tensor in inputs if isinstance(tensor, torch.Tensor))
        return graph.forward

    torch.compiler.reset()
    (ours if part == "whole" else ours.base_model).compile(backend=backend)
    assert_same_step(expected, ours, padded_batch(ours, head))
    assert ours.get_input_embeddings().weight.shape in shapes
    assert (PADDED in shapes) is (part == "whole")
    assert_same_step(expected, ours, padded_batch(ours, head, LENGTHS[:27], seed=1))


@pytest.mark.slow
def test_a_checkpoint_loads_without_padloom():
    expected, ours = twins("bert", CLASSES)
    ours.save_pretrained("saved")
    program = """
import sys
sys.modules.update(padloom=None, collators=None, loading_scripts=None)
import torch, transformers
model = transformers.AutoModelForSequenceClassification.from_pretrained("saved")
assert model.config.architectures == ["BertForSequenceClassification"]
torch.save(model(torch.tensor([[5, 6, 7]])).logits, "logits.pt")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert_close(torch.load("logits.pt"), expected.eval()(torch.tensor([[5, 6, 7]])).logits)


def test_the_private_attributes_that_we_read_are_there():
    model = tiny_model("llama", attention="eager")
    assert private_api.attention_of(model) == "eager"
    assert private_api.uncompiled(torch.compile(model)) is model
    for reentrant in (True, False):
        model.gradient_checkpointing_enable({"use_reentrant": reentrant})
        assert private_api.checkpoints_reentrantly(model) is reentrant


@pytest.mark.slow
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 90), min_size=1, max_size=40), st.booleans(), st.sampled_from([0, 90, 500]))
def test_a_plan_holds_each_row_whole_and_in_order(lengths, left, widest):
    real = np.arange(max(lengths)) < np.array(lengths)[:, None]
    real = real[:, ::-1].copy() if left else real
    found = plan.cheapest(Batch(real.astype(int), real, 0), plan.Costs(100, 20), widest, len(lengths))
    if found is None:
        return
    places = np.concatenate([call.places.ravel() for call in found.calls])
    assert len(places) < real.size
    for row, mask in zip(np.arange(real.size).reshape(real.shape), real, strict=True):
        slots = found.slots[row[mask]]
        assert places[slots].tolist() == row[mask].tolist()
        assert (np.diff(slots) == 1).all()
        if found.way == "packed":
            assert found.calls[0].offsets.ravel()[slots].tolist() == list(range(len(slots)))
            assert found.calls[0].places.shape[1] <= widest
