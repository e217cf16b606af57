"""How well the page models find a page's main content and its type, on WCXB. Run `python -m benchmarks.page_quality`.

Fifty training pages are held out to choose the threshold. The validation pages are only scored.
"""

import json
import lzma
import os
import re
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

import trafilatura
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline
from transformers import AutoModel, Trainer, TrainingArguments, set_seed

import padloom
from collators import HBertCollator
from padloom.models import HBertForLeafClassification, HBertForPageClassification

ENCODER, LAYERS = "sentence-transformers/all-MiniLM-L6-v2", 2
OUTPUT = "build/page_quality"
MOST_PARTS = {"leaves": 12, "pages": 3}
"""Of a training page. A few pages have hundreds, and would take most of the time."""


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def word_f1(found: str, truth: str) -> float:
    ours, theirs = Counter(words(found)), Counter(words(truth))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total()) if ours or theirs else 1


def labelled(row: dict[str, Any]) -> dict[str, list[int]]:
    """A leaf is content if most of its runs of three words are, or if it is a whole line of the content."""
    content = words(row["main_content"])
    known: set[tuple[str, ...]] = {
        *zip(content, content[1:], content[2:], strict=False),
        *(tuple(words(line)) for line in row["main_content"].splitlines()),
    }
    leaves = (words(text) for text in row["leaf_text"])
    runs = ([tuple(own[at : at + 3]) for at in range(max(len(own) - 2, 1))] for own in leaves)
    return {"leaf_labels": [int(mean(run in known for run in own) >= 0.5) if own[0] else -100 for own in runs]}


def trained(model: Any, rows: Any, kind: str, epochs: int) -> Trainer:
    rows = rows.filter(lambda part: part < MOST_PARTS[kind], input_columns="part")
    arguments = TrainingArguments(
        OUTPUT,
        num_train_epochs=epochs,
        per_device_train_batch_size=4,
        learning_rate=2e-4,
        warmup_steps=40,
        save_strategy="no",
    )
    trainer, start = (
        Trainer(model, arguments, HBertCollator(padloom.tokenizer_of(rows), padding=True), rows),
        time.perf_counter(),
    )
    trainer.train()
    print(f"Trained on {kind} for {(time.perf_counter() - start) / 60:.1f} minutes", flush=True)
    return trainer


def content_scores(trainer: Trainer, rows: Any, truths: dict[str, str], thresholds: list[float]) -> dict[float, float]:
    leaves = defaultdict(list)
    for leaf in padloom.predictions(trainer, rows.remove_columns("main_content")).to_list():
        leaves[leaf["source"]].append(
            (leaf["leaf_text"], leaf["score"] if leaf["prediction"] == "content" else 1 - leaf["score"])
        )
    return {
        least: mean(
            word_f1(" ".join(text for text, chance in leaves[page] if chance >= least), truth)
            for page, truth in truths.items()
        )
        for least in thresholds
    }


def main() -> None:
    folder, options = (
        Path(os.environ["PADLOOM_REAL_DATA"], "wcxb_pages"),
        dict[str, Any](tokenizer=ENCODER, max_seq_len=128),
    )
    options |= {"label_key": "page_type", "keep_columns": "main_content", "keep_text": True}
    splits = padloom.load_dataset("hbert", "html", data_dir=folder, **options)
    with lzma.open(folder / "validation.jsonl.xz") as file:
        pages = list(map(json.loads, file))
    truths, train = {page["id"]: page["main_content"] for page in pages}, splits["train"]
    held_out = dict(list(dict(zip(train["source"], train["main_content"], strict=True)).items())[5::10])

    set_seed(0)
    encoder, names = AutoModel.from_pretrained(ENCODER, num_hidden_layers=LAYERS), {0: "other", 1: "content"}
    model = HBertForLeafClassification.from_encoder(encoder, padloom.tokenizer_of(train), id2label=names)
    trainer = trained(
        model, train.filter(lambda page: page not in held_out, input_columns="source").map(labelled), "leaves", 1
    )
    tried = content_scores(
        trainer, train.filter(held_out.__contains__, input_columns="source"), held_out, [n / 10 for n in range(1, 8)]
    )
    best = max(tried, key=tried.__getitem__)
    scores = content_scores(trainer, splits["validation"], truths, [best, 0])
    theirs = mean(word_f1(trafilatura.extract(page["html"]) or "", page["main_content"]) for page in pages)
    print(
        f"Word F1: {scores[best]:.3f} at the threshold {best}, all leaves {scores[0]:.3f}, Trafilatura {theirs:.3f}",
        flush=True,
    )

    model.hbert.save_pretrained(OUTPUT)
    classifier = HBertForPageClassification.from_pretrained(OUTPUT, **padloom.label_options(splits))
    first_parts = splits["validation"].filter(lambda part: part < MOST_PARTS["pages"], input_columns="part")
    found = padloom.predictions(trained(classifier, train, "pages", 2), first_parts)
    guesses = {"padloom": dict(zip(found["source"], found["prediction"], strict=True))}
    texts, types = defaultdict[str, str](str), {}
    for row in (row for split in splits.values() for row in split.select_columns(["source", "leaf_text", "label"])):
        texts[row["source"]] += " ".join(["", *row["leaf_text"]])
        types[row["source"]] = train.features["label"].int2str(row["label"])
    known = [page for page in texts if page not in truths]
    baseline = make_pipeline(
        TfidfVectorizer(sublinear_tf=True, min_df=3, max_features=20_000),
        LogisticRegressionCV(Cs=[1, 10, 100], cv=3, class_weight="balanced"),
    )
    baseline.fit([texts[page] for page in known], [types[page] for page in known])
    guesses["TF-IDF"] = dict(zip(truths, baseline.predict([texts[page] for page in truths]), strict=True))
    for name, by_page in guesses.items():
        pair = [page["page_type"] for page in pages], [by_page.get(page["id"], "article") for page in pages]
        print(
            f"Page type, {name}: accuracy {accuracy_score(*pair):.2f}, macro F1 {f1_score(*pair, average='macro'):.2f}"
        )


if __name__ == "__main__":
    main()
