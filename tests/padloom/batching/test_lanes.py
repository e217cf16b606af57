import json
import random
import socket
import subprocess
import sys
from collections import Counter

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

import padloom
from collators import LeftToRightCollator
from padloom import Lanes
from tests.helpers import ROOT, jsonl, write

COLLATOR = LeftToRightCollator("bytes")


def documents(count, longest=30):
    rng = random.Random(count)
    return [f"{number}:" + "é" * rng.randrange(longest) for number in range(count)]


def load(texts, **options):
    path = write("a.jsonl", jsonl({"sentence": text} for text in texts))
    return padloom.load_dataset("sentiment", data_files=path, label_key=None, split="train", **options)


def joined(batches, overlap=1):
    """Each lane's text as bytes, and the places of its resets. Checks the overlap and the labels on the way."""
    lanes = [([], []) for _ in batches[0]["input_ids"]]
    for batch in batches:
        assert batch["attention_mask"].any()
        targets = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        assert (batch["labels"][:, 0] == -100).all() and torch.equal(batch["labels"][:, 1:], targets[:, 1:])
        for row, (ids, resets) in enumerate(lanes):
            real = batch["attention_mask"][row].bool()
            new, marks = batch["input_ids"][row][real].tolist(), batch["reset_mask"][row][real].tolist()
            skip = overlap if ids and new else 0
            assert not skip or (new[0], marks[0]) == (ids[-1], resets[-1])
            ids += new[skip:]
            resets += marks[skip:]
    return [(bytes(token - 1 for token in ids), [at for at, mark in enumerate(marks) if mark]) for ids, marks in lanes]


def texts_in(lanes):
    return [line for text, _ in lanes for line in text.decode().splitlines()]


def epoch(lanes, **loader):
    return list(DataLoader(lanes, lanes.batch_size, collate_fn=COLLATOR, **loader))


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("persist_state", [0, 1, -1])
@pytest.mark.parametrize(
    ("count", "shard"), [(203, 5), (30, 7), (3, 1)], ids=["many", "under a shard", "under a batch"]
)
def test_the_lanes_hold_every_document_once(count, shard, persist_state, workers):
    texts = documents(count)
    per_shard = 5 if count > 100 else 100
    lanes = Lanes(load(texts), 4, seq_length=16, persist_state=persist_state, samples_per_shard=per_shard)
    batches = epoch(lanes, num_workers=workers)
    assert {batch["input_ids"].shape for batch in batches} == {(4, 17)}
    assert len(lanes) == 4 * len(batches)
    result = joined(batches)
    assert sorted(texts_in(result)) == sorted(texts)
    assert sum(bool(text) for text, _ in result) == min(count, 4)
    for text, resets in result:
        starts = [at for at in range(len(text)) if at == 0 or text[at - 1] == ord("\n")]
        assert resets == {0: starts, 1: starts[::shard], -1: []}[persist_state]


def test_without_shuffling_the_lanes_are_the_corpus_in_order():
    texts = [*documents(40), "long " * 30_000, "", *documents(9)]
    dataset = load(texts).select(range(len(texts) - 1, -1, -1))
    lanes = Lanes(dataset, 2, seq_length=500, shuffle=False, separator="<>", samples_per_shard=3)
    lanes.set_epoch(4)
    assert b"".join(text for text, _ in joined(epoch(lanes))).decode() == "".join(text + "<>" for text in texts[::-1])


@pytest.mark.parametrize("loader", [{}, {"num_workers": 2, "persistent_workers": True}])
def test_each_epoch_has_a_new_order_and_the_same_length(loader):
    texts = documents(100)
    lanes = Lanes(load(texts), 3, seq_length=50, samples_per_shard=4)
    batches, orders = DataLoader(lanes, 3, collate_fn=COLLATOR, **loader), []
    for number in (0, 1, 2, 0):
        lanes.set_epoch(number)
        passed = list(batches)
        assert len(passed) == len(batches)
        orders.append(tuple(texts_in(joined(passed))))
    assert len(set(orders)) == 3 and orders[0] == orders[3]
    assert all(sorted(order) == sorted(texts) for order in orders)


def test_a_negative_length_gives_whole_shards():
    texts = documents(22)
    batches = epoch(Lanes(load(texts), 2, seq_length=-1, samples_per_shard=4))
    assert sorted(texts_in(joined(batches, overlap=0))) == sorted(texts)
    assert Counter(count for batch in batches for count in batch["reset_mask"].sum(1).tolist()) == {4: 4, 3: 2}


@pytest.mark.parametrize("shuffle", [True, False])
def test_lanes_of_many_documents_are_full(shuffle):
    batches = epoch(Lanes(load(documents(3450, 150)), 32, shuffle=shuffle))
    assert torch.cat([batch["attention_mask"] for batch in batches]).float().mean() >= 0.97


def test_lanes_of_a_few_uneven_documents_are_full():
    texts = documents(60, 4000)
    batches = epoch(Lanes(load(texts), 8, seq_length=64))
    assert torch.cat([batch["attention_mask"] for batch in batches]).float().mean() >= 0.97
    assert sorted(texts_in(joined(batches))) == sorted(texts)


def test_the_separator_is_eos_or_as_given(gpt2):
    dataset = load(["a", "b"], tokenizer=gpt2)
    (a,), (b,) = dataset["input_ids"]

    def stream(**options):
        return [row["input_ids"].tolist() for row in Lanes(dataset, 1, shuffle=False, **options)]

    assert stream() == [[a, gpt2.eos_token_id, b, gpt2.eos_token_id]]
    assert stream(separator="") == [[a, b]]
    assert stream(separator=[7, 8]) == [[a, 7, 8, b, 7, 8]]


def test_every_process_gets_its_own_lanes_and_no_batch_of_padding():
    texts = [*documents(11), "long " * 12]
    dataset = load(texts)
    batches = epoch(Lanes(dataset, 3, world_size=2, seq_length=8), num_workers=2)
    assert sorted(texts_in(joined(batches[::2]) + joined(batches[1::2]))) == sorted(texts)
    alone = Lanes(dataset, 3, world_size=2, seq_length=8, rank=1)
    assert joined(epoch(alone)) == joined(batches[1::2]) and len(alone) == 3 * len(batches) // 2
    with pytest.raises(ValueError, match="only padding"):
        Lanes(load(["a", "long " * 50]), 1, world_size=2, seq_length=8)


class Lstm(nn.Module):
    """Carries its state across batches, and records each token's loss. Its weights get no gradient."""

    def __init__(self):
        super().__init__()
        self.tokens, self.lstm, self.head = nn.Embedding(257, 8), nn.LSTM(8, 8, batch_first=True), nn.Linear(8, 257)
        self.idle = nn.Parameter(torch.zeros(1))
        self.state, self.seen = None, []

    @torch.no_grad()
    def token_losses(self, input_ids, labels, state=None):
        outputs, state = self.lstm(self.tokens(input_ids[:, :-1]), state)
        return nn.functional.cross_entropy(self.head(outputs).transpose(1, 2), labels[:, 1:], reduction="none"), state

    def forward(self, input_ids, attention_mask, labels, reset_mask):
        losses, self.state = self.token_losses(input_ids, labels, self.state)
        batch = {"input_ids": input_ids, "attention_mask": attention_mask, "labels": labels, "reset_mask": reset_mask}
        self.seen.append((batch, losses))
        return {"loss": losses.mean() + 0 * self.idle.sum()}


def test_a_stateful_model_under_trainer_sees_unbroken_lanes():
    texts = documents(90)
    lanes, model = Lanes(load(texts), 8, seq_length=16, samples_per_shard=3, persist_state=-1), Lstm()
    Trainer(model, TrainingArguments("out"), COLLATOR, lanes).train()
    steps = len(lanes) // 8
    assert len(model.seen) == 3 * steps
    epochs = [joined([batch for batch, _ in model.seen[start : start + steps]]) for start in (0, steps, 2 * steps)]
    assert all(sorted(texts_in(result)) == sorted(texts) for result in epochs)
    assert epochs[0] != epochs[1] != epochs[2]
    carried = torch.cat([losses for _, losses in model.seen[:steps]], dim=1)
    for row, (text, _) in enumerate(epochs[0]):
        whole = torch.tensor([[byte + 1 for byte in text]])
        torch.testing.assert_close(carried[row, : len(text) - 1], model.token_losses(whole, whole)[0][0])


def small_gpt2():
    return GPT2LMHeadModel(GPT2Config(vocab_size=257, n_embd=4, n_layer=1, n_head=1))


def test_a_model_without_reset_mask_trains_and_evaluates():
    lanes = Lanes(load(documents(20)), 8, seq_length=32)
    trainer = Trainer(small_gpt2(), TrainingArguments("out"), COLLATOR, lanes, lanes)
    assert trainer.train().global_step == 3 * len(lanes) // 8
    assert 5 < trainer.evaluate()["eval_loss"] < 6


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [1, 4, 16])
def test_another_batch_size_is_refused(batch_size):
    lanes = Lanes(load(documents(60)), batch_size, seq_length=8)
    with pytest.raises(ValueError, match=f"has 8 rows.*Lanes has batch_size={batch_size}"):
        Trainer(small_gpt2(), TrainingArguments("out"), COLLATOR, lanes).train()


JOB = """
import json, os, torch, padloom
from transformers import Trainer, TrainingArguments
from tests.padloom.batching.test_lanes import COLLATOR, Lstm, epoch, joined, texts_in

if __name__ == "__main__":
    dataset = padloom.load_dataset("sentiment", data_files="a.jsonl", label_key=None, split="train")
    lanes = padloom.Lanes(dataset, 8, seq_length=16, samples_per_shard=3)
    torch.distributed.init_process_group("gloo")
    results = [texts_in(joined(epoch(lanes, num_workers=2)))]
    for config in ({}, {"dispatch_batches": False}):
        model = Lstm()
        arguments = TrainingArguments(
            "out", num_train_epochs=1, use_cpu=True, dataloader_num_workers=2, accelerator_config=config
        )
        Trainer(model, arguments, COLLATOR, lanes).train()
        results.append(texts_in(joined([batch for batch, _ in model.seen])))
    with open(f"rank{os.environ['RANK']}.json", "w") as file:
        json.dump(results, file)
    torch.distributed.barrier()
    os._exit(0)  # gloo now and then aborts during a normal exit.
"""


@pytest.mark.slow
def test_two_processes_share_the_documents_with_and_without_trainer(monkeypatch, tmp_path):
    texts = documents(150)
    load(texts)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", write("job.py", JOB)]
    subprocess.run([sys.executable, "-m", "torch.distributed.run", *launch], check=True, timeout=300)
    ranks = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1)]
    assert [sorted(first + second) for first, second in zip(*ranks, strict=True)] == [sorted(texts)] * 3
