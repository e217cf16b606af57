"""Trains a stock and an unpadded model in the same way. Under torchrun, it also tries pages and `predictions`."""

import os
import tempfile
from contextlib import chdir
from unittest.mock import patch

import numpy as np
import torch
from transformers import Trainer, TrainingArguments

import padloom
from padloom.demo import SAMPLES
from padloom.models import HBertForPreTraining
from tests.families import tiny_model
from tests.helpers import run_rank
from tests.padloom.models import test_page_models
from tests.padloom.predicting.test_predictions import LABELS, set_up
from tests.unpadding import (
    LENGTHS,
    assert_close,
    assert_same_step,
    batch_of,
    branching_rows,
    padded_batch,
    tokens_in,
    twins,
)


class Batches:
    """A collator of made-up rows, each given by its length, or of as many that begin alike."""

    def __init__(self, model, head, shared=False):
        self.model, self.head, self.shared = model, head, shared

    def __call__(self, lengths):
        if self.shared:
            return batch_of(self.model, self.head, branching_rows(len(lengths), sum(lengths)))
        return padded_batch(self.model, self.head, lengths, seed=sum(lengths))


def trainer_for(model, head, shared=False, **settings):
    plain = {"optim": "sgd", "learning_rate": 0.05, "max_steps": 3, "per_device_train_batch_size": 32, "use_cpu": True}
    quiet = {"save_strategy": "no", "disable_tqdm": True, "remove_unused_columns": False}
    arguments = TrainingArguments("out", **plain | quiet | settings)
    return Trainer(model, arguments, Batches(model, head, shared), list(LENGTHS) * 6, list(LENGTHS))


def changes(trainer, *checkpoint):
    """How training moves the weights."""
    before = torch.cat([weight.detach().flatten() for weight in trainer.model.parameters()])
    trainer.train(*checkpoint)
    return torch.cat([weight.detach().flatten() for weight in trainer.model.parameters()]) - before


def share_one_verdict():
    """When FSDP saves memory, the other ranks have no weights yet."""
    stock, ours = tiny_model("llama"), tiny_model("llama")
    with patch.dict(os.environ, ACCELERATE_USE_FSDP="true", FSDP_CPU_RAM_EFFICIENT_LOADING="true"):
        padloom.unpad(ours.to("meta") if torch.distributed.get_rank() else ours)
    ours.to_empty(device="cpu").load_state_dict(stock.state_dict())
    ours.model.rotary_emb = stock.model.rotary_emb
    batch = batch_of(stock, "CausalLM", branching_rows())
    assert tokens_in(ours, lambda: assert_same_step(stock, ours, batch)) < 0.4 * batch["input_ids"].numel()


def main():
    reentrant = {"gradient_checkpointing": True, "gradient_checkpointing_kwargs": {"use_reentrant": True}}
    cases = [
        ("llama", "CausalLM", {"gradient_accumulation_steps": 2}),
        ("llama", "CausalLM", {"shared": True, "gradient_accumulation_steps": 2}),
        ("llama", "CausalLM", {"shared": True} | reentrant),
        ("bert", "MaskedLM", {}),
        ("deberta-v2", "SequenceClassification", {}),
        ("bloom", "CausalLM", reentrant),
    ]
    for family, head, settings in cases:
        expected, ours = (changes(trainer_for(model, head, **settings)) for model in twins(family, head))
        assert_close(ours, expected, name=family)
    share_one_verdict()
    with chdir(tempfile.mkdtemp(dir=".")):
        rows = test_page_models.pages()
    for settings in ({}, {"gradient_checkpointing": True}):
        model = test_page_models.made(HBertForPreTraining)
        moved = changes(test_page_models.trainer_for(model, rows, max_steps=2, use_cpu=True, **settings))
        torch.distributed.broadcast(of_first := moved.clone(), 0)
        assert moved.any() and torch.equal(moved, of_first)
    for kind in LABELS:
        with chdir(tempfile.mkdtemp(dir=".")):
            trainer, splits = set_up(kind, padloom.load_tokenizer(SAMPLES / "tokenizer"))
        found = padloom.predictions(trainer, splits["test"])
        alone = [trainer.model.eval()(torch.tensor([ids])).logits[0] for ids in splits["test"]["input_ids"]]
        expected = {
            "classes": lambda x: x.softmax(0).max()[None],
            "several": lambda x: x.sigmoid()[x > 0],
            "number": lambda x: x,
        }[kind]
        numbers = np.hstack(list(found["prediction" if kind == "number" else "score"]))
        assert_close(torch.tensor(numbers).float(), torch.cat(list(map(expected, alone))))
    torch.distributed.barrier()


if __name__ == "__main__":
    run_rank(main)
