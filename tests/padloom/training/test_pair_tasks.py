"""DPO and reward models, beside TRL on the texts themselves."""

import copy
import json
from pathlib import Path

import datasets
import numpy as np
import pytest
import trl
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, set_seed
from typer.testing import CliRunner

import padloom
from padloom.cli import app
from padloom.demo import SAMPLES
from padloom.unpadding.state import state_of
from tests.bases import QUIET, assert_same_weights, base, trained
from tests.helpers import sample

pytestmark = pytest.mark.slow
FILE, NAME = SAMPLES / "preference/train.jsonl", "HuggingFaceTB/SmolLM2-135M-Instruct"
ROLES = {"prompt": "user", "chosen": "assistant", "rejected": "assistant"}


@pytest.mark.parametrize("task", ["dpo", "reward"])
def test_the_losses_and_the_weights_are_those_of_trl(task):
    tokenizer = padloom.load_tokenizer(NAME)
    base("LlamaForCausalLM", vocab_size=len(tokenizer))
    tokenizer.save_pretrained("base")
    records = list(map(json.loads, FILE.read_text().splitlines()))
    records = [{key: [{"role": role, "content": record[key]}] for key, role in ROLES.items()} for record in records]
    rows = padloom.load_dataset("preference", records=records, tokenizer="base")["train"]
    settings = QUIET | {"max_steps": 3, "learning_rate": 1e-2, "logging_steps": 1, "optim": "sgd"}
    settings |= {"gradient_accumulation_steps": 2, "per_device_train_batch_size": 2}
    ours = padloom.make_trainer({"train": rows, "validation": rows}, "base", task=task, **settings)
    settings |= {"bf16": False, "pad_to_multiple_of": None}
    parts = {"train_dataset": datasets.Dataset.from_list(records), "processing_class": tokenizer}
    set_seed(42)
    if task == "dpo":
        model = AutoModelForCausalLM.from_pretrained("base")
        stock = trl.DPOTrainer(model, copy.deepcopy(model), trl.DPOConfig(**settings), **parts)
    else:
        model = AutoModelForSequenceClassification.from_pretrained("base", num_labels=1)
        stock = trl.RewardTrainer(model, trl.RewardConfig(**settings), **parts)
    assert isinstance(ours, type(stock))
    ours.train(), stock.train()
    losses = [[line["loss"] for line in trainer.state.log_history[:3]] for trainer in (ours, stock)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-5) and len(set(losses[0])) == 3
    assert_same_weights(ours.model, stock.model)
    for unpadded in (ours.model, ours.ref_model) if task == "dpo" else [ours.model]:
        assert sum(state_of(part).padded - state_of(part).computed for part in (unpadded, unpadded.model)) > 0


@pytest.mark.parametrize("lora", [False, True])
def test_dpo_gives_the_rewards_of_trl_and_answers_prompts(lora):
    splits = sample("preference")
    trainer = trained(splits, base("LlamaForCausalLM"), max_steps=10, beta=0.3, lora=lora)
    rows = trainer.eval_dataset
    metrics, found = trainer.evaluate(), padloom.predictions(trainer, rows)["prediction"]
    assert np.mean([pair["chosen"] for pair in found]) == pytest.approx(metrics["eval_rewards/chosen"], abs=1e-4)
    assert len(rows) <= 8 and metrics["eval_rewards/margins"] > 0.1
    with pytest.raises(ValueError, match="reference="):
        padloom.predict("model", FILE)
    everything = padloom.predictions(trainer, splits["train"])["score"]
    assert list(padloom.predict("model", FILE, reference="base")["score"]) == pytest.approx(list(everything), abs=1e-4)
    assert padloom.evaluate("model", FILE, reference="base")["accuracy"] == np.mean(np.array(everything) > 0.5) > 0.9
    assert isinstance(padloom.predict("model", records=[{"prompt": "a"}], max_new_tokens=2)[0]["prediction"], str)
    assert lora or "base" not in Path("model/config.json").read_text()


def test_a_reward_model_from_the_command_line():
    flags = f"--data-files {FILE} --chat-template {SAMPLES / 'template.jinja'} --model {base()} --output model"
    more = "--task reward --learning-rate 3e-3 --argument center_rewards_coefficient=0.01"
    result = CliRunner().invoke(app, f"train preference {flags} {more}")
    assert "accuracy: 1.0000" in result.output, result.output
    record = {"prompt": "What about the lamp?", "chosen": "Buy it.", "rejected": "The lamp is noisy. I sent it back."}
    found, equal = padloom.predict("model", records=[record, record | {"rejected": "Buy it."}])
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained("model"), padloom.load_tokenizer("model")
    for side, reward in found["prediction"].items():
        messages = [{"role": "user", "content": record["prompt"]}, {"role": "assistant", "content": record[side]}]
        ids = tokenizer.apply_chat_template(messages, return_tensors="pt")["input_ids"]
        assert reward == pytest.approx(model(ids).logits.item(), abs=1e-4)
    assert found["score"] < 0.5 and equal["prediction"] is None
    Path("model/padloom_recipe.json").unlink()
    assert padloom.evaluate("model", records=[record], format="preference")["accuracy"] == 0
