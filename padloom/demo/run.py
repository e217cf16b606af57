"""Loads one format, shows a batch, and trains a small model on it."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from torch.utils.data import DataLoader
from transformers import PrinterCallback, ProgressCallback, Trainer, TrainingArguments, set_seed
from transformers.utils import logging

import padloom
from padloom.demo import SAMPLES
from padloom.formats.format import Format

MOST_ROWS = 256
"""The demo trains on a sample of a big file, so that it stays a matter of seconds."""


def run_demo(format: Format, data: str | None, tokenizer: str | None, options: dict[str, Any]) -> None:
    if (recipe := format.part("demo")) is None:
        raise ValueError(f"{format.name} has no demo.")
    console = Console(markup=False, highlight=False, emoji=False)
    if data and not tokenizer and recipe.tokenizer == SAMPLES / "tokenizer":
        raise ValueError(f"{format.name} data needs its tokenizer. Name it with --tokenizer.")
    spec = tokenizer or recipe.tokenizer
    if data is None:
        data, options = str(recipe.sample), recipe.sample_options | options
    options = {"data_dir" if Path(data).expanduser().is_dir() else "data_files": data} | options
    if format.takes_tokenizer(options.setdefault("name", format.config_for([data]))):
        options["tokenizer"] = spec

    console.rule(format.name)
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*pin_memory")
        splits = padloom.load_dataset(format.name, cache_dir=scratch, **options)
        for name, split in splits.items():
            console.print(f"{name}: {len(split):,} rows of {', '.join(split.column_names)}")
        rows = splits.get("train") or next(iter(splits.values()))
        rows = rows.shuffle(seed=0).select(range(min(len(rows), MOST_ROWS)))

        set_seed(0)
        model, collator, eval_collator, prepared = recipe.set_up(rows, spec)
        count, rows = len(rows), prepared or rows
        arguments = TrainingArguments(scratch)
        console.print(_shapes(next(iter(DataLoader(rows, arguments.train_batch_size, collate_fn=collator)))))

        def trainer(collator: Any) -> Trainer:
            made = Trainer(model, arguments, data_collator=collator, train_dataset=rows, eval_dataset=rows)
            for printer in (PrinterCallback, ProgressCallback):
                made.remove_callback(printer)
            return made

        def loss() -> float:
            return trainer(eval_collator or collator).evaluate()["eval_loss"]

        before = loss()
        with console.status("Training"):
            steps = trainer(collator).train().global_step
        after = loss()
    console.print(f"Loss on {count} training rows: {before:.4f} before, {after:.4f} after {steps} steps\n")


def _shapes(batch: dict[str, Any]) -> Table:
    table = Table("batch key", "shape", "dtype")
    for key, value in batch.items():
        if isinstance(value, bool):
            table.add_row(key, "", str(value))
        else:
            table.add_row(key, str(tuple(value.shape)), str(value.dtype).removeprefix("torch."))
    return table
