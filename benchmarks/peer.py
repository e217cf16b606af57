"""Shuffled epochs beside LitData."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from litdata import StreamingDataLoader, StreamingDataset, TokensLoader
from litdata.streaming import Cache
from transformers import GPT2Config, GPT2LMHeadModel

import padloom
from benchmarks.harness import Bench, Result, epoch, speedup
from collators import ArticleCollator

BLOCK = 1024


def pad_rows(rows: list[torch.Tensor]) -> dict[str, torch.Tensor]:
    """The batch of `ArticleCollator`, with a NumPy loop."""
    ids, mask = np.zeros((2, len(rows), max(map(len, rows))), np.int64)
    labels = np.full_like(ids, -100)
    for index, row in enumerate(map(torch.Tensor.numpy, rows)):
        ids[index, : len(row)], mask[index, : len(row)], labels[index, 1 : len(row)] = row, 1, row[1:]
    return {
        "input_ids": torch.from_numpy(ids),
        "attention_mask": torch.from_numpy(mask),
        "labels": torch.from_numpy(labels),
    }


def stack_blocks(rows: list[torch.Tensor]) -> torch.Tensor:
    return torch.stack(rows).long()


def beside_litdata(bench: Bench, ours: Any, tokenizer: Any) -> Iterator[Result]:
    rows = [torch.tensor(ids, dtype=torch.int32) for ids in ours["input_ids"]]

    def contenders(collate: Callable[..., Any], item_loader: Callable[[], Any]) -> dict[str, Callable[[], None]]:
        """Chunks of 64 MB on the local disk, read with no workers, and with one for each core."""
        folder = bench.new_cache()
        cache = Cache(folder, chunk_bytes="64MB", item_loader=item_loader())
        for index, row in enumerate(rows):
            cache[index] = row
        cache.done()
        cache.merge()

        def runner(workers: int) -> Callable[[], None]:
            dataset = StreamingDataset(folder, shuffle=True, item_loader=item_loader())
            loader = StreamingDataLoader(dataset, batch_size=32, num_workers=workers, collate_fn=collate)

            def run() -> None:
                for _ in loader:
                    pass

            return run

        return {f"{workers} workers": runner(workers) for workers in (0, torch.get_num_threads())}

    theirs = contenders(pad_rows, lambda: None)
    times = bench.race({"ours": epoch(ours, ArticleCollator(tokenizer), 32)} | theirs)
    yield speedup("articles: epoch, LitData", times, *theirs, at_least=2)

    theirs = contenders(stack_blocks, lambda: TokensLoader(block_size=BLOCK))
    model = GPT2LMHeadModel(GPT2Config(n_embd=8, n_layer=1, n_head=1))
    packed = epoch(padloom.pack(ours, BLOCK), ArticleCollator(tokenizer, packed=True, model=model), 32)
    yield speedup("packed: epoch, LitData's token blocks", bench.race({"ours": packed} | theirs), *theirs, at_least=1)
