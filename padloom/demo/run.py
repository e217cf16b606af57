"""Trains a small model on one format's sample, or on the user's files, with no download."""

import tempfile
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from transformers import BertConfig, GPT2Config, PrinterCallback, ProgressCallback, T5Config, set_seed
from transformers.utils import logging

import padloom
from padloom.demo import SAMPLES
from padloom.formats.format import Format
from padloom.formats.provenance import known_tokenizer, options_of
from padloom.models import HBertConfig
from padloom.tasks.task import Task, task_for

MOST_ROWS = 256
"""The demo trains on a sample of a big file, so that it stays a matter of seconds."""


def run_demo(format: Format, data: str | None, tokenizer: str | None, options: dict[str, Any]) -> None:
    if format.demo is None:
        raise ValueError(f"{format.name} has no demo.")
    console, sample = Console(markup=False, highlight=False, emoji=False), dict(format.demo)
    spec = sample.pop("tokenizer", None)
    if data and not tokenizer and spec == SAMPLES / "tokenizer":
        raise ValueError(f"{format.name} data needs its tokenizer. Name it with --tokenizer.")
    spec, where = tokenizer or spec, data or str(sample.get("data_dir") or sample["data_files"])
    options = ({"data_dir" if Path(data).expanduser().is_dir() else "data_files": data} if data else sample) | options
    if format.takes_tokenizer(options.setdefault("name", format.config_for([where]))):
        options["tokenizer"] = spec

    console.rule(format.name)
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as scratch:
        splits = padloom.load_dataset(format.name, cache_dir=scratch, **options)
        for name, split in splits.items():
            console.print(f"{name}: {len(split):,} rows of {', '.join(split.column_names)}")
        rows = splits.get("train") or next(iter(splits.values()))
        rows = rows.shuffle(seed=0).select(range(MOST_ROWS)) if len(rows) > MOST_ROWS else rows
        set_seed(0)
        loaded = known_tokenizer(rows) or (spec and padloom.load_tokenizer(spec))
        model = small_model(task_for(rows), rows, loaded) if format.ids else None
        settings: dict[str, Any] = {
            "output_dir": scratch,
            "learning_rate": 1e-3,
            "num_train_epochs": 3,
            "save_strategy": "no",
        }
        trainer = padloom.make_trainer({"train": rows, "validation": rows}, model, tokenizer=loaded, **settings)
        for printer in (PrinterCallback, ProgressCallback):
            trainer.remove_callback(printer)
        console.print(_shapes(next(iter(trainer.get_train_dataloader()))))
        before = trainer.evaluate()["eval_loss"]
        with console.status("Training"):
            steps = trainer.train().global_step
        after = trainer.evaluate()["eval_loss"]
    console.print(f"Loss on {len(rows)} training rows: {before:.4f} before, {after:.4f} after {steps} steps\n")


def small_model(task: Task, rows: Any, tokenizer: Any) -> Any:
    """It stands in for a pretrained one."""
    if task.name == "lanes":
        return None
    options, width = options_of(rows), 128
    positions = max(options.get("max_length") or options.get("max_seq_len") or 4096, 16)
    ids: dict[str, Any] = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id or 0, **task.head(rows)}
    sizes: dict[str, Any] = {"hidden_size": width, "num_hidden_layers": 1, "num_attention_heads": 4}
    config: Any = BertConfig(intermediate_size=width, max_position_embeddings=positions, **sizes, **ids)
    if task.PEFT_TYPE == "CAUSAL_LM":
        config = GPT2Config(n_positions=positions, bos_token_id=None, eos_token_id=None, **sizes, **ids)
    elif task.name == "generation":
        config = T5Config(d_model=width, d_kv=32, d_ff=width, num_layers=1, num_heads=4, **ids)
        config.decoder_start_token_id = config.pad_token_id
    elif "max_node_len" in options:
        return task.model(HBertConfig(config, max_node_len=options["max_node_len"], **task.head(rows)))
    return task.model.from_config(config)


def _shapes(batch: dict[str, Any]) -> Table:
    table = Table("batch key", "shape", "dtype")
    for key, value in batch.items():
        table.add_row(key, str(tuple(value.shape)), str(value.dtype).removeprefix("torch."))
    return table
