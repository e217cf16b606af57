"""Cold builds and streams of `sentence` on text that does not repeat, beside the stock loaders."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import pandas as pd
from transformers import DataCollatorWithPadding

import padloom
from benchmarks.harness import Bench, Result, epoch, slowdown, speedup
from benchmarks.texts import BERT, GPT2, XLMR, documents, paragraphs, saved
from collators import SentenceCollator

ROWS = 500_000
FILES: dict[str, tuple[str, str, str, dict[str, Any]]] = {
    "CSV": ("a.csv", "csv", "to_csv", {"index": False}),
    "TSV": ("a.tsv", "csv", "to_csv", {"index": False, "sep": "\t"}),
    "JSON Lines": ("a.jsonl", "json", "to_json", {"orient": "records", "lines": True}),
    "Parquet": ("a.parquet", "parquet", "to_parquet", {"index": False}),
    "a JSON array": ("a.json", "json", "to_json", {"orient": "records"}),
}
"""The file's name, its stock loader, and how pandas writes it."""


def run(bench: Bench) -> Iterator[Result]:
    for name, title, target in ((BERT, "BERT", 7), (GPT2, "GPT-2", 7), (XLMR, "XLM-R", 2.5)):
        yield tokenized(bench, name, title, target)
    frame = short_texts(bench, ROWS)
    for kind in FILES:
        yield plain(bench, frame, kind, at_least={"CSV": 0.55, "TSV": 0.5, "a JSON array": 3}.get(kind, 0.67))
    wide = frame[:20_000].join(pd.DataFrame({f"c{n}": frame.index[:20_000] * n % 1000 for n in range(300)}))
    for kind in ("CSV", "JSON Lines", "Parquet"):
        yield plain(bench, wide, kind, at_least=0.6 if kind == "CSV" else 0.67)
    yield stream(bench)
    yield importing(bench)


def short_texts(bench: Bench, count: int) -> pd.DataFrame:
    """Runs of 5 to 20 words, each from another place."""
    words = " ".join(documents(bench)).split()
    step = (len(words) - 20) // count
    texts = [" ".join(words[n * step : n * step + 5 + n % 16]) for n in range(count)]
    return pd.DataFrame({"text": texts, "label": [n % 5 for n in range(count)]})


def _paragraphs(bench: Bench) -> Path:
    return saved(bench, ({"text": text, "label": n % 5} for n, text in enumerate(paragraphs(bench))))


def _loads(bench: Bench, path: Path, tokenizer: Any, **options: Any) -> dict[str, Any]:
    options |= {"data_files": str(path), "split": "train"}

    def stock(**more: Any) -> Any:
        texts = datasets.load_dataset("json", cache_dir=bench.new_cache(), **options)
        return texts.map(lambda rows: tokenizer(rows["text"], truncation=True, max_length=512), batched=True, **more)

    def ours() -> Any:
        return padloom.load_dataset("sentence", tokenizer=tokenizer, cache_dir=bench.new_cache(), **options)

    return {"ours": ours, "stock": stock}


def tokenized(bench: Bench, name: str, title: str, at_least: float) -> Result:
    times = bench.race(_loads(bench, _paragraphs(bench), padloom.load_tokenizer(name)))
    return speedup(f"sentence, {title}: cold build, stock", times, "stock", at_least=at_least)


def plain(bench: Bench, frame: pd.DataFrame, kind: str, at_least: float) -> Result:
    name, loader, method, options = FILES[kind]
    getattr(frame, method)(path := Path(bench.new_cache(), name), **options)
    kept, sep = list(frame.columns[2:]), {key: options[key] for key in options.keys() & {"sep"}}

    def ours() -> Any:
        return padloom.load_dataset("sentence", data_files=path, keep_columns=kept, cache_dir=bench.new_cache())

    def stock() -> Any:
        return datasets.load_dataset(loader, data_files=str(path), cache_dir=bench.new_cache(), **sep)

    measure = f"no tokenizer: {kind}, " + (f"{len(kept)} kept columns" if kept else f"{len(frame):,} rows")
    return speedup(measure, bench.race({"ours": ours, "stock": stock}), "stock", at_least=at_least)


def stream(bench: Bench) -> Result:
    tokenizer = padloom.load_tokenizer(BERT)
    loads = _loads(bench, _paragraphs(bench), tokenizer, streaming=True)
    ours, stock = loads["ours"](), loads["stock"](remove_columns="text")
    times = bench.race(
        {
            "ours": epoch(ours, SentenceCollator(tokenizer), 32, shuffle=False),
            "stock": epoch(stock, DataCollatorWithPadding(tokenizer), 32, shuffle=False),
        }
    )
    return speedup("sentence: epoch of a stream, stock", times, "stock", at_least=5)


def importing(bench: Bench) -> Result:
    lines = {"ours": "from padloom import load_dataset", "stock": "import datasets"}
    times = bench.race({side: partial(subprocess.check_call, [sys.executable, "-c", lines[side]]) for side in lines})
    return slowdown("`from padloom import load_dataset` / `import datasets`", times, "stock", at_most=1.5)
