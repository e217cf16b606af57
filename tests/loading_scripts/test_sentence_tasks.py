"""Real task folders, through the real Trainer."""

import csv
import json
import math

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, Trainer, TrainingArguments

import padloom
from collators import SentenceCollator
from padloom.demo import SAMPLES

PAIR = {"text_key": "sentence1", "text_pair_key": "sentence2"}
FEWCLUE = {"train": "train_few_all.json", "validation": "dev_few_all.json", "test": "test.json"}
TASKS = {
    "fewclue_tnews": ({}, FEWCLUE, lambda record: record["label"]),
    "fewclue_eprstmt": ({}, FEWCLUE, lambda record: ["Negative", "Positive"].index(record["label"])),
    "fewclue_ocnli": (PAIR, FEWCLUE, lambda record: ["contradiction", "entailment", "neutral"].index(record["label"])),
    "klue_sts": (
        PAIR | {"label_key": "labels.label"},
        {"validation": "klue-sts-v1.1_dev.json"},
        lambda record: np.float32(record["labels"]["label"]),
    ),
    "binary_sst": ({}, {"train": "train.csv", "validation": "val.csv"}, lambda record: int(record["label"])),
    "sample": (
        {},
        {"train": "train.csv", "validation": "dev.csv", "test": "test.csv"},
        lambda record: ["negative", "positive"].index(record["label"]),
    ),
}


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            return list(csv.DictReader(file))
        return json.load(file) if "klue" in path.name else [json.loads(line) for line in file]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bert", "roberta"])
@pytest.mark.parametrize("task", TASKS)
def test_load_train_evaluate_predict(task, name, request):
    tokenizer = request.getfixturevalue(name)
    folder = SAMPLES / "sentence" if task == "sample" else request.getfixturevalue("real") / task
    options, files, label_of = TASKS[task]
    lenient = {"max_unknown_share": 1} if name == "bert" and "fewclue" in task else {}  # English BERT, on Chinese.
    splits = padloom.load_dataset("sentence", data_dir=folder, tokenizer=tokenizer, **options, **lenient)

    assert list(splits) == list(files)
    encoded = {}
    for split, file in files.items():
        records = read(folder / file)
        keys = ["sentence1", "sentence2"] if options else ["sentence"]
        texts = [[record[key] for record in records] for key in keys]
        encoded[split] = tokenizer(*texts, truncation=True, max_length=512, split_special_tokens=True)
        stored = splits[split].to_dict()
        assert stored["sentence"] == texts[0]
        assert stored["input_ids"] == encoded[split]["input_ids"]
        assert stored.get("token_type_ids") == encoded[split].get("token_type_ids")
        assert stored.get("label") == (None if split == "test" else list(map(label_of, records)))

    train = splits.get("train", splits["validation"]).shuffle(seed=0).take(16)
    config = AutoConfig.for_model(
        name,
        vocab_size=len(tokenizer),
        max_position_embeddings=514,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        initializer_range=0.5,
        num_labels=getattr(train.features["label"], "num_classes", 1),
    )
    model = AutoModelForSequenceClassification.from_config(config)
    trainer = Trainer(model, TrainingArguments("out"), SentenceCollator(tokenizer), train, splits["validation"])
    assert trainer.train().global_step == 6
    assert math.isfinite(trainer.evaluate()["eval_loss"])

    if "test" in files:
        output = trainer.predict(splits["test"])
        count = len(encoded["test"]["input_ids"])
        assert (len(output.predictions), output.label_ids) == (count, None)
        for index in (0, 1, count // 2, count - 1):
            alone = model(**{key: torch.tensor([rows[index]]) for key, rows in encoded["test"].items()})
            np.testing.assert_allclose(output.predictions[index], alone.logits.detach()[0], atol=1e-4)


def test_a_stream_trains(tiny):
    stream = padloom.load_dataset("sentence", data_dir=SAMPLES / "sentence", tokenizer=tiny, streaming=True)
    config = AutoConfig.for_model("bert", vocab_size=len(tiny), hidden_size=12, num_hidden_layers=1)
    model = AutoModelForSequenceClassification.from_config(config)
    trainer = Trainer(model, TrainingArguments("out", max_steps=2), SentenceCollator(tiny), stream["train"])
    trainer.train()
    assert math.isfinite(trainer.evaluate(stream["validation"])["eval_loss"])
    assert trainer.predict(stream["test"]).predictions.shape == (8, 2)
