"""Whole training runs move an unpadded model's weights as they move a stock one's."""

import copy
import logging

import lightning
import peft
import pytest
import torch
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments

import padloom
from collators import SentenceCollator
from tests.cluster import run_module
from tests.families import tiny_model
from tests.helpers import sentences
from tests.unpadded_job import Batches, changes, trainer_for
from tests.unpadding import LENGTHS, assert_close, embedded, twins

pytestmark = pytest.mark.slow

MODELS = [("bert", "SequenceClassification"), ("deberta-v2", "MaskedLM"), ("llama", "CausalLM")]


def assert_same_training(stock, ours, head, tolerance=1e-4, **settings):
    with embedded(stock) as padded:
        expected = changes(trainer_for(stock, head, **settings))
    with embedded(ours) as unpadded:
        assert_close(changes(trainer_for(ours, head, **settings)), expected, tolerance)
    assert sum(rows * width for rows, width in unpadded) < 0.6 * sum(rows * width for rows, width in padded)


@pytest.mark.parametrize(("family", "head"), MODELS)
@pytest.mark.parametrize(
    "settings",
    [{}, {"gradient_accumulation_steps": 2}, {"label_smoothing_factor": 0.1}, {"gradient_checkpointing": True}],
    ids=lambda settings: next(iter(settings), "defaults"),
)
def test_trainer(family, head, settings):
    assert_same_training(*twins(family, head), head, **settings)


@pytest.mark.parametrize(("family", "head"), MODELS)
@pytest.mark.usefixtures("own_accelerator")
def test_autocast(family, head):
    assert_same_training(*twins(family, head), head, tolerance=0.1, bf16=True)


@pytest.mark.parametrize("order", ["adapter first", "unpad first"])
def test_a_lora_adapter(order):
    def adapted(model):
        torch.manual_seed(1)
        return peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False))

    stock, ours = tiny_model("llama"), tiny_model("llama")
    ours = padloom.unpad(adapted(ours)) if order == "adapter first" else adapted(padloom.unpad(ours))
    assert_same_training(adapted(stock), ours, "CausalLM")


@pytest.mark.parametrize(("family", "head"), MODELS)
def test_evaluate_and_predict(family, head):
    trainers = [trainer_for(model, head, per_device_eval_batch_size=32) for model in twins(family, head)]
    expected, actual = (trainer.predict(list(LENGTHS)) for trainer in trainers)
    assert actual.metrics["test_loss"] == pytest.approx(expected.metrics["test_loss"], rel=1e-4)
    assert actual.predictions.shape == expected.predictions.shape


def test_a_resumed_run():
    stock, ours = twins("llama", "CausalLM")
    again = copy.deepcopy(ours)
    expected = changes(trainer_for(stock, "CausalLM"))
    trainer_for(ours, "CausalLM", save_strategy="steps", save_steps=2).train()
    assert_close(changes(trainer_for(again, "CausalLM"), "out/checkpoint-2"), expected)


def test_two_processes(tmp_path):
    run_module("tests.unpadded_job", tmp_path, ranks=2)


class Lit(lightning.LightningModule):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def training_step(self, batch):
        return self.model(**batch).loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.05)


def test_lightning():
    stock, ours = twins("bert", "MaskedLM")
    for model in (stock, ours):
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, barebones=True)
        trainer.fit(Lit(model), DataLoader(LENGTHS * 3, 32, collate_fn=Batches(model, "MaskedLM")))
    for name, weight in stock.state_dict().items():
        assert_close(ours.state_dict()[name], weight, name=name)


@pytest.mark.parametrize("unpadded", [False, True])
def test_check_and_inspect_give_the_share_of_padding(tiny, unpadded, caplog):
    rows = sentences("a.csv", "sentence,label\n" + "lamp,0\n" * 7 + "lamp " * 25 + ",1\n", tokenizer=tiny)
    model = tiny_model("bert", "SequenceClassification")
    trainer = Trainer(
        padloom.unpad(model) if unpadded else model, TrainingArguments("out"), SentenceCollator(tiny), rows
    )
    with caplog.at_level(logging.INFO, "padloom"):
        assert padloom.check(trainer) == []
    # 7 rows of 3 tokens and one of 27, in 8 x 27 places.
    assert "78% of the tokens in training batches are padding." in caplog.text
    assert ("padloom.unpad(model) removes that work" in caplog.text) is not unpadded
    assert "77.8% padding at batch size 8, which padloom.unpad(model) removes" in str(
        padloom.inspect(rows, batch_size=8)
    )
