"""Rows that begin alike share that work, and give the stock loss, gradients and outputs."""

import copy

import peft
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import padloom
from padloom.unpadding import trees
from tests.families import tiny_model
from tests.flash import with_flash
from tests.unpadded_job import changes, trainer_for
from tests.unpadding import (
    assert_close,
    assert_same_outputs,
    assert_same_step,
    batch_of,
    branching_rows,
    distinct,
    operations,
    step,
    tokens_in,
    twins,
)

FAMILIES = (
    *("gpt2", "llama", "qwen2", "qwen3", "mistral", "mixtral", "gemma", "gemma2"),
    *("gpt_neox", "phi", "phi3", "opt", "olmo2", "granite", "starcoder2"),
)
ROWS = branching_rows()
REAL = sum(map(len, ROWS))


def with_wide_window(family, head, **settings):
    windowed = {"sliding_window": 128} if family in ("mistral", "gemma2") else {}
    return twins(family, head, **windowed | settings)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_each_distinct_token_is_computed_about_once(family):
    stock, ours = with_wide_window(family, "CausalLM")
    batch = batch_of(stock, "CausalLM", ROWS)
    assert_same_step(stock, ours, batch)
    assert_same_outputs(stock, ours, batch)
    assert distinct(ROWS) <= tokens_in(ours, lambda: step(ours, batch)) < 0.4 * REAL
    assert operations(lambda: step(ours, batch)) < 0.5 * operations(lambda: step(stock, batch))


@pytest.mark.slow
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("head", ["CausalLM", "SequenceClassification", "TokenClassification"])
@pytest.mark.parametrize("side", ["right", "left", "both"])
def test_any_padding_and_head(side, head, attention):
    stock, ours = twins("llama", head, attention=attention)
    batch = batch_of(stock, head, ROWS, side)
    assert_same_step(stock, ours, batch)
    assert_same_outputs(stock, ours, batch)
    assert tokens_in(ours, lambda: step(ours, batch)) < 0.4 * REAL


@pytest.mark.parametrize("family", ["gpt2", "opt"])
def test_left_padding_moves_absolute_positions(family):
    stock, ours = twins(family, "CausalLM")
    assert_same_step(stock, ours, batch_of(stock, "CausalLM", ROWS, "left"))


def test_equal_ids_of_other_token_types_are_not_shared():
    stock, ours = twins("gpt2", "CausalLM")
    batch = batch_of(stock, "CausalLM", ROWS)
    batch["token_type_ids"] = (torch.arange(batch["input_ids"].shape[1]) > 5 * torch.arange(len(ROWS))[:, None]).long()
    assert_same_step(stock, ours, batch)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "head"), [("mistral", "CausalLM"), ("mamba", "CausalLM"), ("bert", "MaskedLM")])
def test_a_short_window_a_recurrent_model_and_an_encoder_share_nothing(family, head):
    stock, ours = twins(family, head)
    batch = batch_of(stock, head, ROWS)
    assert_same_step(stock, ours, batch)
    assert tokens_in(ours, lambda: step(ours, batch)) >= REAL


def test_long_unrelated_rows_do_not_meet_in_one_mask():
    stock, ours = twins("llama", "CausalLM")
    starts = torch.randint(5, 300, (4, 300)).tolist()
    batch, widths = batch_of(stock, "CausalLM", [[*start, end] for start in starts for end in (5, 6)]), []
    ours.model.layers[0].register_forward_pre_hook(lambda _, args: widths.append(args[0].shape[:2]))
    assert_same_step(stock, ours, batch)
    assert sum(rows for rows, _ in widths) == 4 and {width for _, width in widths} == {302}


@st.composite
def random_rows(draw):
    """Each row goes on from some point of an earlier one. Few ids make for chance agreements too."""
    more = st.lists(st.integers(5, 7), max_size=12)
    rows = [[5, *draw(st.lists(st.integers(5, 7), min_size=20, max_size=40))]]
    for _ in range(draw(st.integers(1, 7))):
        earlier = draw(st.sampled_from(rows))
        rows.append(earlier[: len(earlier) - draw(st.integers(0, len(earlier)))] + draw(more) or [6])
    return draw(st.permutations(rows))


@pytest.mark.slow
def test_random_trees(monkeypatch):
    (stock, ours), planted, plans = twins("llama", "CausalLM"), trees.planted, []
    monkeypatch.setattr(trees, "planted", lambda *args: plans.append(planted(*args)) or plans[-1])

    @settings(max_examples=60, derandomize=True, deadline=None, database=None)
    @given(random_rows(), st.sampled_from(["right", "left", "both"]))
    def holds(rows, side):
        batch = batch_of(stock, "CausalLM", rows, side)
        assert_same_step(stock, ours, batch)
        assert_same_outputs(stock, ours, batch)

    holds()
    assert len(plans) > 60


@pytest.mark.parametrize("checkpointing", [False, True])
def test_flash_attention_shares_through_sdpa(checkpointing, monkeypatch):
    stock = tiny_model("llama")
    ours = padloom.unpad(with_flash(copy.deepcopy(stock), monkeypatch))
    if checkpointing:
        ours.gradient_checkpointing_enable()
    batch = batch_of(stock, "CausalLM", ROWS)
    assert_same_step(stock, ours, batch)
    assert tokens_in(ours, lambda: step(ours, batch)) < 0.4 * REAL
    assert ours.config._attn_implementation == "flash_attention_2"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"gradient_accumulation_steps": 2}, 1e-4),
        ({"gradient_checkpointing": True}, 1e-4),
        ({"gradient_checkpointing": True, "gradient_checkpointing_kwargs": {"use_reentrant": True}}, 1e-4),
        ({"bf16": True}, 0.1),
    ],
    ids=["accumulation", "checkpointing", "reentrant", "autocast"],
)
@pytest.mark.parametrize("lora", [False, True], ids=["all weights", "LoRA"])
@pytest.mark.usefixtures("own_accelerator")
def test_training(lora, settings, tolerance):
    moves, tokens = [], []
    for model in twins("llama", "CausalLM"):
        if lora:
            torch.manual_seed(1)
            model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False))
        trainer = trainer_for(model, "CausalLM", shared=True, **settings)
        tokens.append(tokens_in(model, lambda trainer=trainer: moves.append(changes(trainer))))
    assert_close(moves[1], moves[0], tolerance)
    assert moves[0].any() and tokens[1] < 0.25 * tokens[0]
