"""From a raw CSV file to a trained and evaluated model, as a process of its own, beside the stock script."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from datasets import load_dataset
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
)

from benchmarks.harness import Bench, Result, speedup

MODEL, FILE = "sentence-transformers/all-MiniLM-L6-v2", "binary_sst/train.csv"


def run(bench: Bench) -> Iterator[Result]:
    def job(side: str) -> None:
        command = [sys.executable, "-m", "benchmarks.whole_job", side, str(bench.data / FILE), bench.new_cache()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    AutoModel.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)  # The downloads are not timed.
    times = replace(bench, rounds=1).race({side: partial(job, side) for side in JOBS}, warm_up=False)
    yield speedup("the whole job: MiniLM on `binary_sst`, stock", times, "stock", at_least=None)


def ours(file: str, cache: str) -> tuple[Any, ...]:
    import padloom  # Here, so that only this side pays for it.
    from collators import SentenceCollator

    splits = padloom.load_dataset("sentence", data_files=file, tokenizer=MODEL, split_ratios="9/1", cache_dir=cache)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, **padloom.label_options(splits))
    return padloom.unpad(model), SentenceCollator(padloom.tokenizer_of(splits)), splits["train"], splits["validation"]


def stock(file: str, cache: str) -> tuple[Any, ...]:
    tokenizer, rows = (
        AutoTokenizer.from_pretrained(MODEL),
        load_dataset("csv", data_files=file, cache_dir=cache)["train"],
    )
    splits = rows.map(lambda rows: tokenizer(rows["sentence"], truncation=True), batched=True).train_test_split(0.1)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL)
    return model, DataCollatorWithPadding(tokenizer), splits["train"], splits["test"]


JOBS = {"ours": ours, "stock": stock}

if __name__ == "__main__":
    side, file, folder = sys.argv[1:]
    model, *data = JOBS[side](file, folder)
    sizes: dict[str, Any] = {"per_device_train_batch_size": 32, "per_device_eval_batch_size": 32}
    trainer = Trainer(model, TrainingArguments(folder, num_train_epochs=1, disable_tqdm=True, **sizes), *data)
    trainer.train()
    print(trainer.evaluate())
