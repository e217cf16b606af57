import csv
import math
import random

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, Trainer, TrainingArguments

import padloom
from collators import SentimentCollator
from loading_scripts.fields.cleanup import process_str, process_tweet
from tests.helpers import assert_same_batch, jsonl, refusal, rows_of, write

EMOTIONS = "anger anticipation disgust fear joy love optimism pessimism sadness surprise trust".split()  # noqa: SIM905


def load(**options):
    return padloom.load_dataset("sentiment", **options)


def corpus(texts, name="a.csv"):
    return write(name, "sentence,label\n" + "".join(f"{text},{len(text) % 2}\n" for text in texts))


def split_of(splits):
    return {row["sentence"]: name for name, rows in splits.items() for row in rows}


@pytest.mark.parametrize(
    ("task", "options", "label_of"),
    [
        ("binary_sst", {}, lambda record: int(record["label"])),
        (
            "semeval",
            {"text_key": "Tweet", "non_binary_cols": EMOTIONS, "split_ratios": "0.9"},
            lambda record: [float(record[name]) for name in EMOTIONS],
        ),
    ],
)
def test_real_corpora_match_plain_python_and_train(task, options, label_of, real):
    splits = load(data_dir=real / task, **options)
    collator = SentimentCollator("bytes", return_length=True)
    where = split_of(splits)
    for name, rows in splits.items():
        file = "val.csv" if (task, name) == ("binary_sst", "validation") else "train.csv"
        with (real / task / file).open(encoding="utf-8", newline="") as source:
            records = list(csv.DictReader(source))
        key = options.get("text_key", "sentence")
        records = [record for record in records if task == "binary_sst" or where[record[key]] == name]
        ids = [torch.tensor([byte + 1 for byte in record[key].encode()]) for record in records]
        padded = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True)
        expected = {
            "input_ids": padded,
            "attention_mask": (padded > 0).long(),
            "labels": torch.tensor(list(map(label_of, records))),
            "length": torch.tensor(list(map(len, ids))),
        }
        assert_same_batch(collator(rows.__getitems__(range(len(rows)))), expected)
        assert_same_batch(collator(rows.to_list()), expected)

    sizes = {"hidden_size": 12, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = AutoConfig.for_model("bert", vocab_size=257, num_labels=11 if options else 2, **sizes)
    model = AutoModelForSequenceClassification.from_config(config)
    trainer = Trainer(model, TrainingArguments("out"), SentimentCollator("bytes"), splits["train"].take(16))
    trainer.train()
    assert math.isfinite(trainer.evaluate(splits["validation"])["eval_loss"])
    assert model.config.problem_type == ("multi" if options else "single") + "_label_classification"


@pytest.mark.parametrize(
    ("ratios", "own_files", "shares"),
    [
        ("0.8,0.1,0.1", [], (0.8, 0.1, 0.1)),
        ("8/1/1", [], (0.8, 0.1, 0.1)),
        ("0.8", [], (0.8, 0.2, 0)),
        (0.5, [], (0.5, 0.5, 0)),
        ("0.5,0.2", [], (0.5, 0.2, 0.3)),
        ("0.2,0.1,0.1", [], (0.5, 0.25, 0.25)),
        ("1.", [], (1, 0, 0)),
        ("3,1", [], (0.75, 0.25, 0)),
        ([2, 0, 2, 9], [], (0.5, 0, 0.5)),
        ("6/2/2", ["validation"], (0.75, 0, 0.25)),
        ("0.8", ["test"], (0.8, 0.2, 0)),
        ("6/2/2", ["validation", "test"], (1, 0, 0)),
    ],
)
def test_split_ratios_give_their_shares(ratios, own_files, shares):
    files = {"train": corpus(f"text {number}" for number in range(20_000))}
    splits = load(data_files=files | {name: corpus(["own"], f"{name}.csv") for name in own_files}, split_ratios=ratios)
    assert all(list(splits.pop(name)["sentence"]) == ["own"] for name in own_files)
    sizes = [len(splits.get(name, ())) for name in ("train", "validation", "test")]
    assert sum(sizes) == 20_000
    assert [size / 20_000 for size in sizes] == pytest.approx(shares, abs=0.012)
    assert len(splits) == np.count_nonzero(shares)


def test_a_row_keeps_its_split_whatever_happens_around_it():
    texts = [f"a longer text number {number}" for number in range(6000)]
    before = split_of(load(data_files=corpus(texts[:4000]), split_ratios="6/2/2"))
    random.Random(0).shuffle(texts)
    for way in ({"streaming": True}, {"num_proc": 2}):
        assert before.items() < split_of(load(data_files=corpus(texts), split_ratios="6/2/2", **way)).items()
    assert not before.items() < split_of(load(data_files="a.csv", split_ratios="6/2/2", seed=1)).items()


def test_texts_that_clean_up_alike_share_a_split():
    texts = [f"{prefix}text {number}" for number in range(200) for prefix in ("", "<b>")]
    splits = load(data_files=corpus(texts), split_ratios="0.5", process_fn="process_str")
    where = split_of(splits)
    assert len(where) == 400 and all(where[text] == where[text.removeprefix("<b>")] for text in texts)
    row = splits["train"][1]
    assert bytes(token - 1 for token in row["input_ids"]).decode() == f"\n {row['sentence'][3:]} "


@pytest.mark.parametrize("ratios", ["-1,2", "nan", "0,0", "inf", "a/b", [], "80%"])
def test_bad_ratios(ratios):
    with pytest.raises(ValueError, match="split_ratios must be like"):
        load(data_files=corpus(["a"]), split_ratios=ratios)


def test_eval_keys_name_the_columns_of_a_splits_own_files():
    files = {"train": corpus(map(str, range(50))), "test": write("b.jsonl", jsonl([{"body": "x", "stars": 1}]))}
    splits = load(data_files=files, eval_text_key="body", eval_label_key="stars", split_ratios="0.5")
    assert list(splits) == ["train", "validation", "test"]
    assert splits["test"].to_list() == [{"sentence": "x", "input_ids": [ord("x") + 1], "label": 1}]


def test_several_label_columns():
    options = {"data_dir": ".", "non_binary_cols": ["joy", "fear"]}
    write("train.csv", "fear,sentence,joy\nTRUE,a,0.5\n,b,\nFALSE,c,0\n")
    write("test.csv", "sentence\nd\n")
    assert "train.csv:3" in refusal(load, **options)
    splits = load(**options, unlabelled="drop")
    assert list(splits["train"]["label"]) == [[0.5, 1], [0, 0]]
    assert "label" not in splits["test"].column_names
    kept = load(**options, unlabelled="keep", split="train")
    labels = SentimentCollator("bytes")(kept.__getitems__([0, 1]))["labels"]
    assert labels[0].tolist() == [0.5, 1] and labels[1].isnan().all()

    write("train.csv", "fear,sentence,joy\n1,a,1\n,b,1\n")
    assert refusal(load, **options, unlabelled="keep").startswith("train.csv:3: 'fear' has no value")
    write("train.csv", "sentence,joy\na,1\n")
    assert "no column 'fear'" in refusal(load, **options)


def test_a_callable_cleans_and_a_changed_one_rebuilds():
    def ids(function):
        return load(data_files=corpus(["a"]), process_fn=function, split="train")[0]["input_ids"]

    assert ids(str.upper) == [ord("A") + 1]
    assert [ids(lambda text, times=times: text * times) for times in (1, 2)] == [[98], [98, 98]]
    with pytest.raises(TypeError, match="must return a string, but gave None for 'a'"):
        ids(lambda text: None)


@pytest.mark.parametrize(
    ("function", "text", "cleaned"),
    [
        (process_str, "Caf\u00e9<br />d&eacute;j\u00e0  vu &amp;\tmore", "\n Cafe d\u00e9ja vu & more "),
        (process_str, "1 < 2 and 3 > 2 &lt;b&gt;", "\n 1 < 2 and 3 > 2 <b> "),
        (process_tweet, "See https://t.co/a#b #WOW \U0001f600", "See xxxx WOW!! :grinning_face:"),
        (process_tweet, "it&#39;s na\u00efve &amp;\n\u4e2d fine\x07", "it's naive & fine"),
    ],
)
def test_clean_up(function, text, cleaned):
    assert function(text) == cleaned


@pytest.mark.parametrize("name", ["sentence", "sentiment"])
def test_a_hold_out_cleans_each_text_once(name, tmp_path):
    def clean(text):
        with open("calls", "a") as file:
            file.write(".")
        return text.upper()

    write("a.csv", "sentence,label\n" + "".join(f"text {n},{n % 2}\n" for n in range(200)))
    options = {"data_files": "a.csv", "split_ratios": "6/2/2", "process_fn": clean, "tokenizer": "bytes"}
    splits = padloom.load_dataset(name, **options)
    assert (tmp_path / "calls").stat().st_size == sum(splits.num_rows.values()) == 200
    assert rows_of(splits) == rows_of(padloom.load_dataset(name, streaming=True, **options))
