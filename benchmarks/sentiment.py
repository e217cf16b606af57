"""`sentiment` with bytes, and its lanes, beside the stock CSV loader with a batched `map` and the stock collators."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import datasets
from transformers import DataCollatorForLanguageModeling, DataCollatorWithPadding

import padloom
from benchmarks.harness import Bench, Result, epoch, speedup
from benchmarks.sentence import SST
from collators import LeftToRightCollator, SentimentCollator

WIDTH = 257


def to_bytes(rows: dict[str, Any]) -> dict[str, Any]:
    """Plain Python, which is faster here than a call of the byte tokenizer."""
    return {"input_ids": [[byte + 1 for byte in text.encode()] for text in rows["sentence"]]}


def to_blocks(rows: dict[str, Any]) -> dict[str, Any]:
    ids = list(chain.from_iterable([*row, ord("\n") + 1] for row in rows["input_ids"]))
    return {"input_ids": [ids[start : start + WIDTH] for start in range(0, len(ids), WIDTH - 1)]}


def run(bench: Bench) -> Iterator[Result]:
    def build_ours() -> Any:
        return padloom.load_dataset("sentiment", data_files=path, split="train", cache_dir=bench.new_cache())

    def build_stock() -> Any:
        texts = datasets.load_dataset("csv", data_files=str(path), split="train", cache_dir=bench.new_cache())
        return texts.map(to_bytes, batched=True)

    path = bench.repeated(SST, 20, header=True)
    times = bench.race({"ours": build_ours, "stock": build_stock})
    yield speedup("sentiment: cold build", times, "stock", at_least=5)

    path = bench.repeated(SST, 7, header=True)
    tokenizer = padloom.load_tokenizer("bytes")
    ours, stock = build_ours().remove_columns("sentence"), build_stock().remove_columns("sentence")
    times = bench.race(
        {
            "ours": epoch(ours, SentimentCollator(tokenizer), 32),
            "stock": epoch(stock, DataCollatorWithPadding(tokenizer), 32),
        }
    )
    yield speedup("sentiment: epoch, stock", times, "stock", at_least=8)

    blocks = stock.map(to_blocks, batched=True, remove_columns=stock.column_names)
    times = bench.race(
        {
            "ours": epoch(padloom.Lanes(ours, 32), LeftToRightCollator(tokenizer), 32, shuffle=False),
            "stock": epoch(blocks, DataCollatorForLanguageModeling(tokenizer, mlm=False), 32),
        }
    )
    yield speedup("lanes: epoch, stock", times, "stock", at_least=8)
