"""A pre-training step of the page model, beside what Webformer's computes: a masked LM over the padded leaves."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from transformers import BertConfig, BertForMaskedLM

import padloom
from benchmarks.harness import Bench, Result, speedup
from benchmarks.texts import BERT
from benchmarks.workloads import SIZE
from collators import HBertCollator
from padloom.models import HBertForPreTraining

LEAVES_A_CALL = 16
"""The stock model takes its leaves in turns, as the logits of all would not fit in memory."""


def run(bench: Bench) -> Iterator[Result]:
    pages = bench.data / "wcxb_pages/validation.jsonl.xz"
    rows = padloom.load_dataset(
        "hbert", "html", data_files={"train": pages}, tokenizer=BERT, split="train", cache_dir=bench.new_cache()
    )
    tokenizer = padloom.tokenizer_of(rows)
    batch = HBertCollator(tokenizer, seed=0)(rows.shuffle(seed=0).take(2).to_list())
    stock = BertForMaskedLM(BertConfig(vocab_size=len(tokenizer), **SIZE))
    ours = HBertForPreTraining.from_encoder(stock, tokenizer)
    is_leaf = batch["token_layer_index"] > 0
    leaves = [batch[key][is_leaf].split(LEAVES_A_CALL) for key in ("token_input_ids", "attention_mask", "token_labels")]
    calls = [{"input_ids": ids, "attention_mask": mask, "labels": own} for ids, mask, own in zip(*leaves, strict=True)]
    times = replace(bench, rounds=min(bench.rounds, 3)).race(
        {"ours": _step(ours, [batch]), "stock": _step(stock, calls)}
    )
    yield speedup(f"pages: a pre-training step on {int(is_leaf.sum())} leaves, stock", times, "stock", at_least=20)


def _step(model: Any, calls: list[Any]) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.train().parameters(), fused=True)

    def step() -> None:
        for call in calls:
            model(**call).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
