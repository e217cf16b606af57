"""A cache of prompts that is filled in groups must give what `generate` gives by itself."""

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

import padloom
from padloom.demo import SAMPLES
from padloom.predicting.prompts import prefilled
from tests import architectures
from tests.families import tiny_model
from tests.unpadding import assert_close, embedded

OPTIONS = {"max_new_tokens": 3, "min_new_tokens": 3, "max_length": None, "do_sample": False, "pad_token_id": 0}
OPTIONS |= {"use_cache": True, "output_logits": True, "return_dict_in_generate": True}


@pytest.fixture(autouse=True)
def _on_small_batches_too(monkeypatch):
    monkeypatch.setattr("padloom.predicting.prompts.FEWEST_TOKENS", 0)


def prompts(lengths, shared):
    random = torch.Generator().manual_seed(0)
    rows = [torch.randint(3, 200, (length,), generator=random) for length in lengths]
    ids = pad_sequence([torch.cat([torch.arange(200, 200 + shared), row]) for row in rows], True, padding_side="left")
    return ids, (ids > 0).long()


@torch.no_grad()
def assert_generates_as_stock(model, ids, mask):
    cache = prefilled(model.eval(), ids, mask)
    stock, ours = (model.generate(input_ids=ids, attention_mask=mask, **OPTIONS | own) for own in ({}, cache))
    assert_close(torch.stack(ours.logits), torch.stack(stock.logits))
    return bool(cache)


@pytest.mark.parametrize(
    ("lengths", "shared"), [([50, 48, 47, 20, 9, 3], 0), ([3, 50, 20, 1, 48], 6), ([0, 0], 9), ([0, 5], 9)]
)
@pytest.mark.parametrize(
    ("family", "settings"),
    [("llama", {}), ("gpt2", {}), ("mistral", {"sliding_window": 8}), ("gemma2", {"sliding_window": 8})],
)
def test_the_logits_are_those_of_generate(family, settings, lengths, shared):
    assert assert_generates_as_stock(tiny_model(family, **settings), *prompts(lengths, shared))


def test_half_precision_passes_the_trial():
    assert prefilled(tiny_model("llama").bfloat16().eval(), *prompts([9, 5], 3))


@torch.no_grad()
def test_a_common_start_runs_once_and_padding_hardly_at_all():
    model = tiny_model("llama").eval()
    with embedded(model) as shapes:
        prefilled(model, *prompts([101] * 4 + [11] * 4, 20))
    assert shapes[-3:] == [(1, 20), (4, 100), (4, 10)]


def test_beams_and_rotary_embeddings_that_stretch_are_left_to_generate():
    stretching = tiny_model("llama", rope_parameters={"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4})
    with_beams = tiny_model("llama")
    with_beams.generation_config.num_beams = 2
    assert [prefilled(model, *prompts([9, 5], 3)) for model in (stretching, with_beams)] == [{}, {}]


def test_predict_gives_the_answers_of_one_prompt_at_a_time(tiny, tmp_path):
    model = tiny_model("llama", vocab_size=len(tiny), initializer_range=0.5).eval()
    tiny.chat_template = (SAMPLES / "template.jinja").read_text()
    for part in (model, tiny):
        part.save_pretrained(tmp_path)
    chats = [[{"role": "user", "content": "the lamp is " + "very good " * n}] for n in (1, 9, 2, 14)]
    together, alone = (
        padloom.predict(tmp_path, records=[{"messages": chat} for chat in chats], max_new_tokens=6, batch_size=size)
        for size in (None, 1)
    )
    assert list(together["prediction"]) == list(alone["prediction"]) and len(set(alone["prediction"])) > 2


@pytest.mark.slow
def test_every_architecture_generates_as_before_or_is_left_alone():
    batch, served = prompts([36, 34, 17, 5, 3], 4), []
    for family in (family for family, head in architectures.ALL if head == "CausalLM"):
        if (model := architectures.small_model(family, "CausalLM")) and prefilled(model.eval(), *batch):
            assert assert_generates_as_stock(model, *batch), family
            served.append(family)
    assert len(served) > 80 and {"qwen3", "gemma3_text", "phi3", "smollm3"} <= set(served)
