"""`sentence` beside the stock loaders with a batched `map` and `DataCollatorWithPadding`, and beside a NumPy loop."""

from collections.abc import Iterator
from typing import Any

import datasets
import numpy as np
import torch
from transformers import DataCollatorWithPadding

import padloom
from benchmarks.harness import Bench, Result, epoch, speedup
from benchmarks.memory import growth
from collators import SentenceCollator

SST = "binary_sst/train.csv"
BERT = "google-bert/bert-base-uncased"


def numpy_collate(rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    lengths = [len(row["input_ids"]) for row in rows]
    ids, types, mask = np.zeros((3, len(rows), max(lengths)), np.int64)
    for index, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        ids[index, :length] = row["input_ids"]
        types[index, :length] = row["token_type_ids"]
        mask[index, :length] = 1
    labels = np.array([row["label"] for row in rows])
    batch = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask, "labels": labels}
    return {key: torch.from_numpy(value) for key, value in batch.items()}


def run(bench: Bench) -> Iterator[Result]:
    tokenizer = padloom.load_tokenizer(BERT)
    options: dict[str, Any] = {"data_files": str(bench.repeated(SST, 7, header=True)), "split": "train"}
    ours = padloom.load_dataset("sentence", tokenizer=tokenizer, cache_dir=bench.new_cache(), **options)
    texts = datasets.load_dataset("csv", cache_dir=bench.new_cache(), **options)
    stock = texts.map(lambda rows: tokenizer(rows["sentence"], truncation=True, max_length=512), batched=True)

    # Trainer removes the text column. The loop makes its own mask, so a careful user would remove that too.
    ours, stock = ours.remove_columns("sentence"), stock.remove_columns("sentence")
    lean = stock.remove_columns("attention_mask")
    times = bench.race(
        {
            "ours": epoch(ours, SentenceCollator(tokenizer), 32),
            "stock": epoch(stock, DataCollatorWithPadding(tokenizer), 32),
            "loop": epoch(stock, numpy_collate, 32),
            "loop on numpy": epoch(stock.with_format("numpy"), numpy_collate, 32),
            "lean loop": epoch(lean, numpy_collate, 32),
        }
    )
    yield speedup("sentence: epoch, stock", times, "stock", at_least=8)
    yield speedup("sentence: epoch, tuned stock", times, "loop", "loop on numpy", at_least=3)
    yield speedup("sentence: epoch, tuned stock without its mask column", times, "lean loop", at_least=None)
    small, big = (bench.repeated(SST, times, header=True) for times in (50, 500))
    yield growth(bench, "sentence", small, big, tokenizer=BERT)
