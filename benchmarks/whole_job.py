"""`padloom train` from a raw file to a saved and evaluated model, beside the stock script, each as a process."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from datasets import load_dataset
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

from benchmarks.harness import Bench, Result, speedup


class Job(NamedTuple):
    model: str
    file: str
    text: str
    delimiter: str
    batch_size: int
    at_least: float | None


JOBS = {
    "MiniLM on `binary_sst`": Job(
        "sentence-transformers/all-MiniLM-L6-v2", "binary_sst/train.csv", "sentence", ",", 32, None
    ),
    "multilingual MiniLM on `nsmc`": Job(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "nsmc/validation.txt", "document", "\t", 16, 2
    ),
}


def run(bench: Bench) -> Iterator[Result]:
    for name, job in JOBS.items():
        AutoModel.from_pretrained(job.model), AutoTokenizer.from_pretrained(job.model)  # The downloads are not timed.
        sides = {side: partial(_process, bench, name, side) for side in ("ours", "stock")}
        times = replace(bench, rounds=1).race(sides, warm_up=False)
        yield speedup(f"the whole job: {name}, stock", times, "stock", at_least=job.at_least)


def _process(bench: Bench, name: str, side: str) -> None:
    job, folder = JOBS[name], bench.new_cache()
    flags = {"data-files": bench.data / job.file, "text-key": job.text, "delim": job.delimiter, "model": job.model}
    flags |= {"cache-dir": folder, "output": f"{folder}/model", "num-train-epochs": 1}
    flags |= {f"per-device-{use}-batch-size": job.batch_size for use in ("train", "eval")}
    ours = ["padloom", "train", "sentence", *(f"--{flag}={value}" for flag, value in flags.items())]
    command = ours if side == "ours" else ["benchmarks.whole_job", name, str(bench.data / job.file), folder]
    subprocess.run([sys.executable, "-m", *command], check=True, stdout=sys.stderr)


def _stock(job: Job, file: str, folder: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(job.model)
    rows = load_dataset("csv", data_files=file, delimiter=job.delimiter, keep_default_na=False, cache_dir=folder)[
        "train"
    ]
    splits = rows.map(lambda rows: tokenizer(rows[job.text], truncation=True), batched=True).train_test_split(0.1)
    sizes: dict[str, Any] = {f"per_device_{use}_batch_size": job.batch_size for use in ("train", "eval")}
    trainer = Trainer(
        AutoModelForSequenceClassification.from_pretrained(job.model),
        TrainingArguments(folder, num_train_epochs=1, save_strategy="no", disable_tqdm=True, **sizes),
        train_dataset=splits["train"],
        processing_class=tokenizer,
        compute_metrics=lambda output: {"accuracy": np.mean(np.argmax(output.predictions, 1) == output.label_ids)},
    )
    trainer.train()
    print(trainer.evaluate(splits["test"]))
    trainer.save_model()


if __name__ == "__main__":
    _stock(JOBS[sys.argv[1]], *sys.argv[2:])
