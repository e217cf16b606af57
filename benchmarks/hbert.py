"""`hbert` beside the stock JSON loader with Webformer's way of collating, and beside a NumPy loop."""

from collections.abc import Iterator
from typing import Any

import datasets
import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

import padloom
from benchmarks.harness import Bench, Result, cache_size, epoch, limit, speedup
from collators import HBertCollator
from loading_scripts.pages.flat_rows import KEYS

PAGES = "hbert_rows/pages.jsonl"
BLOCKS = {"text_tokens_idx": 256, "inputs_type_idx": 256, "text_labels": 256}
BLOCKS |= {"node_tokens_idx": 10, "node_labels": 10, "waiting_mask": 10}
Rows = list[dict[str, Any]]


def stock_collate(rows: Rows) -> dict[str, torch.Tensor]:
    """A `LongTensor` for each list, then `pad_sequence`."""
    batch = {}
    for key in KEYS[:-1]:
        padded = pad_sequence([torch.LongTensor(row[key]) for row in rows], batch_first=True)
        batch[key] = padded.view(len(rows), -1, BLOCKS[key]) if key in BLOCKS else padded
    layers = [layer for row in rows for layer in torch.LongTensor(row["position"]).view(len(row["text_num"]), -1)]
    batch["position"] = pad_sequence(layers, batch_first=True).view(len(rows), len(rows[0]["text_num"]), -1)
    return batch


def numpy_collate(rows: Rows) -> dict[str, torch.Tensor]:
    batch = {}
    for key in KEYS[:-1]:
        padded = np.zeros((len(rows), max(len(row[key]) for row in rows)), np.int64)
        for index, row in enumerate(rows):
            padded[index, : len(row[key])] = row[key]
        batch[key] = torch.from_numpy(padded.reshape(len(rows), -1, BLOCKS[key]) if key in BLOCKS else padded)
    layers = len(rows[0]["text_num"])
    position = np.zeros((len(rows), layers, max(len(row["position"]) for row in rows) // layers), np.int64)
    for index, row in enumerate(rows):
        position[index, :, : len(row["position"]) // layers] = np.reshape(row["position"], (layers, -1))
    batch["position"] = torch.from_numpy(position)
    return batch


def run(bench: Bench) -> Iterator[Result]:
    path = bench.repeated(PAGES, 23)
    features = datasets.Features({key: datasets.Sequence(datasets.Value("int32")) for key in KEYS})

    def build_ours() -> Any:
        return padloom.load_dataset("hbert", data_files=path, split="train", cache_dir=bench.new_cache())

    def build_stock() -> Any:
        return datasets.load_dataset(
            "json", data_files=str(path), features=features, split="train", cache_dir=bench.new_cache()
        )

    ours, stock = build_ours(), build_stock()
    collator = HBertCollator(padloom.load_tokenizer("google-bert/bert-base-uncased"))
    times = bench.race(
        {
            "ours": epoch(ours, collator, 16),
            "limit": limit(ours, collator, 16),
            "stock": epoch(stock, stock_collate, 16),
            "loop": epoch(stock, numpy_collate, 16),
            "loop on numpy": epoch(stock.with_format("numpy"), numpy_collate, 16),
        }
    )
    yield speedup("hbert: epoch, stock", times, "stock", at_least=20)
    yield speedup("hbert: epoch, tuned stock", times, "loop", "loop on numpy", at_least=2)
    yield speedup("hbert: epoch, the limit", times, "limit", at_least=0.37)
    yield speedup("hbert: cold build", bench.race({"ours": build_ours, "stock": build_stock}), "stock", at_least=2)
    small, large = cache_size(ours), cache_size(stock)
    yield Result(
        "hbert: cache size / stock", [small / large], f"{small / 1e6:.1f} MB, {large / 1e6:.1f} MB", at_most=0.25
    )
