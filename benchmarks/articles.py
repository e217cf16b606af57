"""`articles` beside the stock language-model collator, the limit and LitData, and `pack` beside TRL's."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import pyarrow.compute as pc
from transformers import DataCollatorForLanguageModeling
from trl import pack_dataset

import padloom
from benchmarks.harness import Bench, Result, epoch, limit, speedup
from benchmarks.peer import beside_litdata
from collators import ArticleCollator

LENGTH = 1024


def fullness(packed: Any) -> float:
    return pc.sum(pc.list_value_length(packed.data["input_ids"])).as_py() / (len(packed) * LENGTH)


def run(bench: Bench) -> Iterator[Result]:
    folder = Path(bench.new_cache())
    for source in (bench.data / "articles").glob("*/label=train/*.parquet"):
        target = folder / source.parent.relative_to(bench.data / "articles")
        target.mkdir(parents=True, exist_ok=True)
        for copy in range(12):
            shutil.copyfile(source, target / f"{copy}-{source.name}")
    tokenizer = padloom.load_tokenizer("google-bert/bert-base-multilingual-cased")
    ours = padloom.load_dataset(
        "articles", data_dir=folder, tokenizer=tokenizer, split="train", cache_dir=bench.new_cache()
    ).remove_columns("topic")
    stock = datasets.Dataset.from_generator(ours.to_list, cache_dir=bench.new_cache(), fingerprint="rows")

    times = bench.race(
        {
            "ours": epoch(ours, ArticleCollator(tokenizer), 32),
            "limit": limit(ours, ArticleCollator(tokenizer), 32),
            "stock": epoch(stock, DataCollatorForLanguageModeling(tokenizer, mlm=False), 32),
        }
    )
    yield speedup("articles: epoch, stock", times, "stock", at_least=8)
    yield speedup("articles: epoch, the limit", times, "limit", at_least=0.19)
    yield from beside_litdata(bench, ours, tokenizer)

    datasets.disable_caching()
    try:
        packers = {"ours": lambda: padloom.pack(ours, LENGTH), "trl": lambda: pack_dataset(stock, LENGTH, "bfd")}
        yield speedup("pack: time, TRL", bench.race(packers), "trl", at_least=1)
        mine, theirs = (fullness(packer()) for packer in packers.values())
    finally:
        datasets.enable_caching()
    yield Result("pack: share of each row filled", [mine], f"{mine:.1%}, {theirs:.1%}", at_least=0.97)
