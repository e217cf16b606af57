"""Whole `Trainer` steps, with padloom's batches and with the stock ones. They run on the GPU, if there is one."""

from collections.abc import Callable, Iterator
from typing import Any

import datasets
import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    DataCollatorWithPadding,
    PrinterCallback,
    Trainer,
    TrainingArguments,
)

import padloom
from benchmarks.harness import Bench, Result, speedup
from benchmarks.sentence import BERT, SST
from collators import SentenceCollator

SMALL: dict[str, Any] = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 256}


def run(bench: Bench) -> Iterator[Result]:
    tokenizer, path = padloom.load_tokenizer(BERT), str(bench.data / SST)
    common: dict[str, Any] = {"data_files": path, "split": "train", "cache_dir": bench.new_cache()}
    ours = padloom.load_dataset("sentence", tokenizer=tokenizer, **common)
    stock = datasets.load_dataset("csv", **common).map(lambda rows: tokenizer(rows["sentence"]), batched=True)
    output, on_gpu = bench.new_cache(), torch.cuda.is_available()

    def train(model: Any, steps: int, rows: Any, collator: Any) -> Callable[[], object]:
        arguments = TrainingArguments(
            output, max_steps=steps, per_device_train_batch_size=32, save_strategy="no", disable_tqdm=True, bf16=on_gpu
        )
        trainer = Trainer(model, arguments, collator, rows)
        trainer.remove_callback(PrinterCallback)
        return trainer.train

    for name, config, cpu_steps in (("2-layer BERT", BertConfig(**SMALL), 60), ("BERT base", BertConfig(), 1)):
        model, steps = BertForSequenceClassification(config), 200 if on_gpu else cpu_steps
        contenders = {
            "ours": train(model, steps, ours, SentenceCollator(tokenizer)),
            "stock": train(model, steps, stock, DataCollatorWithPadding(tokenizer)),
        }
        times = bench.race(contenders)
        per_step = {key: [seconds / steps for seconds in values] for key, values in times.items()}
        yield speedup(f"Trainer step, {name} on {'GPU' if on_gpu else 'CPU'}, stock", per_step, "stock", at_least=None)
