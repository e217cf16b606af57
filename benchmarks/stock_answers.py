"""The scripts that `padloom predict` is timed beside: a `pipeline`, and a loop that sorts its texts by length."""

import sys

import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer


def with_pipeline(model: str, texts: list[str]) -> list[str]:
    from transformers import pipeline  # Here, so that only this side pays for it.

    return [found["label"] for found in pipeline("text-classification", model)(texts, batch_size=32, truncation=True)]


@torch.inference_mode()
def with_sorted_loop(name: str, texts: list[str]) -> list[str]:
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForSequenceClassification.from_pretrained(name)
    ids, labels = tokenizer(texts, truncation=True)["input_ids"], [""] * len(texts)
    order = sorted(range(len(ids)), key=lambda at: len(ids[at]))
    for batch in (order[start : start + 32] for start in range(0, len(order), 32)):
        logits = model(**tokenizer.pad({"input_ids": [ids[at] for at in batch]}, return_tensors="pt")).logits
        for at, best in zip(batch, logits.argmax(1).tolist(), strict=True):
            labels[at] = model.config.id2label[best]
    return labels


if __name__ == "__main__":
    side, model, source, output = sys.argv[1:]
    frame = pd.read_csv(source, keep_default_na=False)
    frame["prediction"] = {"pipeline": with_pipeline, "loop": with_sorted_loop}[side](model, list(frame["text"]))
    frame.to_csv(output, index=False)
