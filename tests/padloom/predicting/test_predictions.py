import codecs
import csv
from pathlib import Path

import pyarrow as pa
import pytest
import torch
from transformers import AutoModelForSequenceClassification, Trainer, TrainingArguments, pipeline

import padloom
from collators import SentenceCollator
from padloom.predicting.spreadsheet import Predictions
from tests.families import tiny_model
from tests.helpers import jsonl, write

TEXTS = [f"{'lamp ' * (n * 5 % 7)}tent {n}" for n in range(10)] + ["=1+1"]
LABELS = {
    "classes": lambda n: "abc"[n % 3],
    "several": lambda n: list("abc"[: n % 4]),
    "number": lambda n: n / 3,
}


def set_up(kind, tokenizer, named=True):
    write("d/train.jsonl", jsonl({"text": t, "label": LABELS[kind](n), "id": n} for n, t in enumerate(TEXTS)))
    write("d/test.jsonl", jsonl({"text": text, "id": n} for n, text in enumerate(TEXTS)))
    splits = padloom.load_dataset("sentence", data_dir="d", tokenizer=tokenizer, keep_columns="id", max_unknown_share=1)
    options = padloom.label_options(splits)
    model = tiny_model(
        "bert", "SequenceClassification", **(options if named else {"num_labels": options["num_labels"]})
    )
    spoiling = {"train_sampling_strategy": "group_by_length", "dataloader_drop_last": True}
    arguments = TrainingArguments("out", per_device_eval_batch_size=4, **spoiling)
    return Trainer(padloom.unpad(model), arguments, SentenceCollator(tokenizer), splits["train"]), splits


@pytest.mark.slow
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("kind", LABELS)
def test_each_record_gets_the_answer_that_the_model_gives_for_it_alone(kind, named, tiny):
    trainer, splits = set_up(kind, tiny, named)
    found = padloom.predictions(trainer, splits["test"])
    assert found.to_list() == padloom.predictions(trainer, splits["train"]).to_list()
    assert found.column_names == ["sentence", "id", "prediction", "score"]
    assert trainer.args.dataloader_drop_last
    for number, (row, text) in enumerate(zip(found, TEXTS, strict=True)):
        with torch.no_grad():
            (logits,) = trainer.model.eval()(**tiny(text, return_tensors="pt")).logits
        if kind == "classes":
            expected = "abc"[logits.argmax()], pytest.approx(logits.softmax(0).max().item(), abs=1e-5)
        elif kind == "several":
            chances = logits.sigmoid()[logits > 0].tolist()
            expected = [name for name, x in zip("abc", logits, strict=True) if x > 0], pytest.approx(chances, abs=1e-5)
        else:
            expected = pytest.approx(logits.item(), abs=1e-5), None
        assert tuple(row.values()) == (text, number, *expected)


def test_a_saved_model_names_its_classes(tiny):
    trainer, splits = set_up("classes", tiny)
    trainer.save_model("saved")
    names = [answer["label"] for answer in pipeline("text-classification", "saved")(TEXTS)]
    assert names == list(padloom.predictions(trainer, splits["test"])["prediction"])


def test_the_csv_has_plain_lists_and_no_formula(tiny):
    trainer, splits = set_up("several", tiny)
    found = padloom.predictions(trainer, splits["test"])
    for escape, last in ((True, "'=1+1"), (False, "=1+1")):
        found.to_csv("a.csv", escape_formulas=escape)
        with open("a.csv", newline="", encoding="ascii") as file:
            rows = list(csv.DictReader(file))
        assert [row["prediction"] for row in rows] == list(map(",".join, found["prediction"]))
        assert rows[-1]["sentence"] == last


def read_back(rows, **options):
    rows.to_csv("a.csv", **options)
    with open("a.csv", newline="", encoding=options.get("encoding", "utf-8-sig")) as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    "step",
    [
        lambda rows: rows.sort("id", reverse=True),
        lambda rows: rows.select([10, 0]),
        lambda rows: rows.map(lambda row: {"id": 1}).filter(lambda row: "=" in row["sentence"]),
        lambda rows: rows.shuffle(seed=0).rename_column("id", "n").remove_columns("score").sort("n", reverse=True),
        lambda rows: rows.train_test_split(1, shuffle=False)["test"].with_format("numpy"),
    ],
)
def test_formulas_are_escaped_after_any_step(step, tiny):
    trainer, splits = set_up("classes", tiny)
    assert read_back(step(padloom.predictions(trainer, splits["test"])))[1][0] == "'=1+1"


def test_the_csv_loses_nothing():
    columns = {
        "=text": ["a\rb", "-1.94", "-1+1", "Zoë"],
        "n": [1, None, -3, 2**60],
        "x": [[-0.1, 2.0], [], None, [0.5]],
    }
    columns["words"] = [["Berlin", ",", "Germany"], ["Berlin,", "Germany"], ["=a"], ['"']]
    rows = Predictions(pa.table(columns | {"x": pa.array(columns["x"], pa.list_(pa.float32()))}))
    header, *lines = read_back(rows)
    texts, numbers, floats, words = map(list, zip(*lines, strict=True))
    assert (header[0], texts, numbers) == ("'=text", ["a\rb", "-1.94", "'-1+1", "Zoë"], ["1", "", "-3", str(2**60)])
    assert floats == ["'-0.1,2.0", "", "", "0.5"]
    assert [next(csv.reader([cell.removeprefix("'")])) for cell in words] == columns["words"]
    assert Path("a.csv").read_bytes().startswith(codecs.BOM_UTF8)
    assert read_back(rows, encoding="cp1252") == [header, *lines] and b"Zo\xeb" in Path("a.csv").read_bytes()


def test_rows_of_another_tokenizer_are_refused(tiny, bert):
    trainer, _ = set_up("classes", tiny)
    trainer.save_model("saved")
    rows = padloom.load_dataset("sentence", data_files="d/test.jsonl", label_key=None, tokenizer=bert, split="train")
    loaded = AutoModelForSequenceClassification.from_pretrained("saved")
    for made in (trainer, Trainer(loaded, TrainingArguments("out"), SentenceCollator(bert))):
        with pytest.raises(ValueError, match="different tokenizer from the model's"):
            padloom.predictions(made, rows)
