"""The saving holds under other people's trainers and heads, and their results stay the same."""

import copy
import logging
import re
from types import MethodType

import peft
import pytest
import sentence_transformers as st
import torch
import trl
from datasets import Dataset, DatasetDict
from sentence_transformers.cross_encoder import losses as reranking
from sentence_transformers.sentence_transformer import losses as embedding
from torch.nn.functional import cross_entropy
from transformers.modeling_outputs import CausalLMOutput

import padloom
from padloom.unpadding import models_in, private_api, state
from padloom.unpadding.verdict import Verdict
from tests.families import tiny_model
from tests.helpers import jsonl, write
from tests.templates import byte_level
from tests.unpadded_job import changes
from tests.unpadding import (
    assert_close,
    assert_same_step,
    batch_of,
    branching_rows,
    distinct,
    padded_batch,
    step,
    tokens_in,
    twins,
)

pytestmark = pytest.mark.usefixtures("own_accelerator")
SETTINGS = {
    **{"output_dir": "out", "optim": "sgd", "learning_rate": 0.05, "max_steps": 2, "per_device_train_batch_size": 8},
    **{"use_cpu": True, "bf16": False, "save_strategy": "no", "disable_tqdm": True},
}
PROMPTS = [f"Answer in one word, and be polite about it. What is {n} times {n**3}?" for n in range(16)]
GOOD, BAD = [f" {n**4}" for n in range(16)], [" No" + "!" * n for n in range(16)]
PAIRS = {"prompt": PROMPTS, "chosen": GOOD, "rejected": BAD}
TRL = {
    "SFT": ({"prompt": PROMPTS, "completion": BAD}, {}),
    "DPO": (PAIRS, {}),
    "KTO": ({"prompt": PROMPTS, "completion": BAD, "label": [True, False] * 8}, {}),
    "GRPO": ({"prompt": PROMPTS}, {"num_generations": 4, "max_completion_length": 6, "beta": 0.1}),
    "Reward": (PAIRS, {}),
}


def trl_trainer(kind, lora=False, rows=None, **settings):
    tokenizer = copy.deepcopy(byte_level("qwen2_5"))
    tokenizer.pad_token = tokenizer.bos_token
    head, task = ("SequenceClassification", "SEQ_CLS") if kind == "Reward" else ("CausalLM", "CAUSAL_LM")
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("pad", "bos", "eos")}
    tiny_model("llama", head, num_labels=1, **ids).save_pretrained("model")
    columns, own = TRL[kind]
    torch.manual_seed(1)
    return getattr(trl, f"{kind}Trainer")(
        "model",
        args=getattr(trl, f"{kind}Config")(**SETTINGS | own | settings),
        train_dataset=Dataset.from_dict(columns) if rows is None else rows,
        processing_class=tokenizer,
        peft_config=peft.LoraConfig(task_type=task, init_lora_weights=False) if lora else None,
        **{"reward_funcs": lambda completion_ids, **_: [sum(ids) / 99 for ids in completion_ids]}
        if kind == "GRPO"
        else {},
    )


def assert_same_training_for_less(make, share):
    """The tokens are those that reach the first layer of the model, and of its reference, other than to generate."""
    moves, tokens = [], []
    for change in (lambda trainer: trainer, padloom.unpad):
        trainer = change(make())
        models = [model for model in (trainer.model, getattr(trainer, "ref_model", None)) if model is not None]
        tokens.append(tokens_in(models, lambda trainer=trainer: moves.append(changes(trainer))))
    assert moves[0].abs().max() > 1e-3
    assert_close(moves[1], moves[0])
    assert 0 < tokens[1] < share * tokens[0]


@pytest.mark.slow
@pytest.mark.parametrize("lora", [False, True], ids=["all weights", "LoRA"])
@pytest.mark.parametrize("kind", TRL)
def test_trl(kind, lora):
    assert_same_training_for_less(lambda: trl_trainer(kind, lora), 0.5)


@pytest.mark.slow
def test_a_model_that_is_unpadded_before_trl_gets_it():
    made = trl_trainer("SFT")
    model = padloom.unpad(type(made.model).from_pretrained("model"))
    trainer = trl.SFTTrainer(model, made.args, None, Dataset.from_dict(TRL["SFT"][0]), None, made.processing_class)
    assert tokens_in(model, trainer.train) < 0.5 * tokens_in(made.model, made.train)


TEXTS = ["the lamp " * length for length in (30, 1, 2, 3, 1, 2, 4, 1)] * 2


def embedder(tokenizer, **settings):
    tiny_model("bert", "", vocab_size=len(tokenizer)).save_pretrained("model")
    tokenizer.save_pretrained("model")
    model, rows = st.SentenceTransformer("model"), Dataset.from_dict({"anchor": TEXTS, "positive": TEXTS[::-1]})
    arguments = st.SentenceTransformerTrainingArguments(**SETTINGS | settings)
    return st.SentenceTransformerTrainer(model, arguments, rows, loss=embedding.MultipleNegativesRankingLoss(model))


def reranker(tokenizer, **settings):
    tiny_model("bert", "SequenceClassification", vocab_size=len(tokenizer), num_labels=1).save_pretrained("model")
    tokenizer.save_pretrained("model")
    model, rows = st.CrossEncoder("model"), Dataset.from_dict({"query": TEXTS, "text": TEXTS, "label": [0.0, 1.0] * 8})
    arguments = st.CrossEncoderTrainingArguments(**SETTINGS | settings)
    return st.CrossEncoderTrainer(model, arguments, rows, loss=reranking.BinaryCrossEntropyLoss(model))


@pytest.mark.slow
@pytest.mark.parametrize("make", [embedder, reranker])
def test_sentence_transformers(make, tiny):
    assert_same_training_for_less(lambda: make(tiny), 0.6)


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v2", "modernbert"])
def test_multiple_choice(family):
    stock, ours = twins(family, "MultipleChoice")
    batch = {name: value.unflatten(0, (8, 4)) for name, value in padded_batch(stock, "").items()}
    batch["labels"] = torch.arange(8) % 4
    assert_same_step(stock, ours, batch)
    assert tokens_in(ours, lambda: step(ours, batch)) < 0.5 * batch["input_ids"].numel()


def fused_forward(self, input_ids=None, attention_mask=None, position_ids=None, labels=None, **kwargs):
    """Calls the body as Liger's does, whose kernels need a GPU."""
    unset = dict.fromkeys(("past_key_values", "inputs_embeds", "use_cache", "cache_position"))
    flags = {"output_attentions": False, "output_hidden_states": False, "return_dict": True}
    states = self.model(input_ids, attention_mask, position_ids, **unset, **flags, **kwargs)[0]
    return CausalLMOutput(cross_entropy(self.lm_head(states[:, :-1]).flatten(0, 1), labels[:, 1:].flatten()))


def reading_the_padding(self, input_ids=None, attention_mask=None, labels=None):
    return CausalLMOutput(self.model(input_ids, attention_mask)[0].mean(1).sin().mean())


@pytest.mark.parametrize(("forward", "saves"), [(fused_forward, True), (reading_the_padding, False)])
def test_a_forward_that_is_set_later(forward, saves):
    stock, ours = twins("llama", "CausalLM")
    stock.forward, ours.forward = MethodType(forward, stock), MethodType(forward, ours)
    batch = batch_of(stock, "CausalLM", branching_rows())
    assert_same_step(stock, ours, batch)
    assert_same_step(stock, ours, batch)
    assert tokens_in(ours, lambda: step(ours, batch)) / batch["input_ids"].numel() == pytest.approx(
        0.2 if saves else 1, abs=0.15 * saves
    )


class OwnHead(torch.nn.Module):
    def __init__(self, model, masks):
        super().__init__()
        self.body, self.masks = model.base_model, masks

    def forward(self, input_ids, attention_mask):
        states = self.body(input_ids, attention_mask)[0]
        return {"loss": (states * attention_mask[..., None] if self.masks else states).mean(1).sin().mean()}


@pytest.mark.parametrize("masks", [True, False])
def test_code_that_calls_the_body_gets_the_stock_states_until_its_gradient_clears_it(masks):
    stock, ours = (OwnHead(model, masks) for model in twins("llama", "CausalLM"))
    batch = padded_batch(stock.body, "")
    first, second = (tokens_in(ours, lambda: assert_same_step(stock, ours, batch)) for _ in range(2))
    assert first == batch["input_ids"].numel() and (second < 0.5 * first) == masks
    with torch.no_grad():
        assert torch.equal(ours.body(**batch)[0], stock.body(**batch)[0])


def test_labels_on_the_padding_get_its_stock_states():
    stock, ours = twins("llama", "CausalLM")
    stock.forward, ours.forward = MethodType(fused_forward, stock), MethodType(fused_forward, ours)
    batch = batch_of(stock, "CausalLM", branching_rows())
    assert_same_step(stock, ours, batch)
    assert_same_step(stock, ours, batch | {"labels": batch["input_ids"]})


def test_the_log_gives_the_tokens_that_the_layers_got(caplog):
    ours = padloom.unpad(tiny_model("llama"))
    batch = batch_of(ours, "CausalLM", branching_rows())
    with caplog.at_level(logging.INFO, "padloom"):
        tokens = tokens_in(ours, lambda: [step(ours, batch) for _ in range(10)])
    padded = 10 * batch["input_ids"].numel()
    assert (
        f"the layers of LlamaForCausalLM got {tokens:,} tokens, where the padded batches hold {padded:,}."
        in caplog.text
    )


def test_a_trial_that_failed_is_made_again_on_another_device(monkeypatch):
    with monkeypatch.context() as before_the_move:
        before_the_move.setattr(state, "probe", lambda _: Verdict(reason="it has no backward here"))
        before_the_move.setattr(state, "_device_of", lambda _: "another")
        stock, ours = twins("llama", "CausalLM")
        batch = padded_batch(stock, "CausalLM")
        assert tokens_in(ours, lambda: step(ours, batch)) == batch["input_ids"].numel()
    assert_same_step(stock, ours, batch)
    assert tokens_in(ours, lambda: step(ours, batch)) < 0.5 * batch["input_ids"].numel()


def test_a_verdict_outlasts_sharding_and_a_new_padding_id(monkeypatch):
    stock, ours = twins("llama", "CausalLM")
    monkeypatch.setattr(private_api, "is_sharded", lambda _: True)
    stock.config.pad_token_id = ours.config.pad_token_id = 3
    batch = batch_of(stock, "CausalLM", branching_rows())
    assert_same_step(stock, ours, batch)
    assert tokens_in(ours, lambda: step(ours, batch)) < 0.4 * batch["input_ids"].numel()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*(kind for kind in TRL if kind != "GRPO"), embedder, reranker])
def test_check_raises_no_alarm_and_gives_the_tokens_that_the_layers_got(kind, tiny, caplog):
    def make():
        whole = {"per_device_train_batch_size": 16, "max_steps": 1, "gradient_accumulation_steps": 2}
        return trl_trainer(kind, **whole) if kind in TRL else kind(tiny, **whole)

    assert padloom.check(make()) == []
    assert "padloom.unpad(model) removes that work" in caplog.text
    trainer = padloom.unpad(make())
    with caplog.at_level(logging.INFO, "padloom"):
        assert padloom.check(trainer) == []
    assert not any(getattr(trainer, "_metrics", {}).values())
    got, padded = (tokens_in(list(models_in(one)), one.train) for one in (trainer, make()))
    assert f"the layers got {got:,} tokens, where the padded batches hold {padded:,}." in caplog.text


def test_check_says_when_unpad_has_no_effect(caplog):
    trainer = padloom.unpad(trl_trainer("SFT"))
    trainer.model.config.output_hidden_states = True
    assert padloom.check(trainer) == []
    assert re.search(r"got ([\d,]+) tokens, where the padded batches hold \1. padloom.unpad has no effect", caplog.text)


def test_check_takes_an_online_trainer_and_several_training_sets(tiny):
    assert padloom.check(trl_trainer("GRPO")) == []
    one = embedder(tiny)
    several = DatasetDict(a=one.train_dataset, b=one.train_dataset)
    assert padloom.check(type(one)(one.model, one.args, several, loss={"a": one.loss, "b": one.loss})) == []


def chats(length, **options):
    write("a.jsonl", jsonl({"prompt": "Count.", "completion": "1" * size} for size in (length, 9, 8, 7)))
    return padloom.load_dataset("chat", data_files="a.jsonl", tokenizer=byte_level("qwen2_5"), split="train", **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "settings", "kinds"),
    [
        (lambda: chats(20), {}, []),
        (lambda: padloom.pack(chats(20), 512), {}, ["examples leak"]),
        (lambda: chats(1100), {}, ["rows cut"]),
        (lambda: chats(1100), {"max_length": None}, []),
    ],
)
def test_check_finds_what_trl_does_to_our_rows(make, settings, kinds):
    assert [problem.kind for problem in padloom.check(trl_trainer("SFT", rows=make(), **settings))] == kinds


def test_inspect_gives_the_share_of_repeated_prefixes():
    rows = chats(20)
    ids = list(rows["input_ids"])
    share = 1 - distinct(ids) / sum(map(len, ids))
    assert f"{share:.1%} of the tokens in a batch repeat the start of another row" in str(padloom.inspect(rows))
    assert padloom.inspect(padloom.pack(rows, 512)).splits["train"].prefix_share is None
