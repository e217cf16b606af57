"""DistilBERT, fine-tuned for an epoch on `binary_sst` with and without `unpad`: its accuracy, and the time."""

from collections.abc import Iterator
from typing import Any

from transformers import AutoModelForSequenceClassification, PrinterCallback, Trainer, TrainingArguments, set_seed

import padloom
from benchmarks.harness import Bench, Result, speedup
from collators import SentenceCollator

NAME = "distilbert/distilbert-base-uncased"


def run(bench: Bench) -> Iterator[Result]:
    splits = padloom.load_dataset(
        "sentence", data_dir=bench.data / "binary_sst", tokenizer=NAME, cache_dir=bench.new_cache()
    )
    validation: Any = splits["validation"]
    times, accuracies = {}, []
    for side in ("ours", "stock"):
        set_seed(0)
        model = AutoModelForSequenceClassification.from_pretrained(NAME)
        arguments = TrainingArguments(
            bench.new_cache(), num_train_epochs=1, per_device_train_batch_size=32, save_strategy="no", disable_tqdm=True
        )
        trainer = Trainer(
            padloom.unpad(model) if side == "ours" else model, arguments, SentenceCollator(NAME), splits["train"]
        )
        trainer.remove_callback(PrinterCallback)
        times[side] = [trainer.train().metrics["train_runtime"]]
        output: Any = trainer.predict(validation)
        accuracies.append((output.predictions.argmax(1) == output.label_ids).mean())
    yield speedup("DistilBERT on `binary_sst`: an epoch, without `unpad`", times, "stock", at_least=None)
    figures = ", ".join(f"{accuracy:.1%}" for accuracy in accuracies)
    yield Result(
        "DistilBERT on `binary_sst`: accuracy / without `unpad`", [accuracies[0] / accuracies[1]], figures, 0.975
    )
