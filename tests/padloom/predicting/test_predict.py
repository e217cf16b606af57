"""`predict` and `evaluate` on a saved classifier."""

import csv
import datetime
import json
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from transformers import pipeline

import padloom
from padloom.demo import SAMPLES
from padloom.predicting import writing
from tests.bases import base, reviews, trained
from tests.helpers import ROOT, delimited, jsonl, refusal, sentences, workbook, write

pytestmark = pytest.mark.slow

TEXTS = ["a wonderful lamp", "The tent is flimsy, and I sent it back.", "noisy", "What an elegant kettle! " * 5]
HOSTILE = ["=1+1", "@lamp", "-tent", "<r>a</r>", "007", 'a "lamp",\nété', "https://example.com"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    start = str(base(folder=folder / "base"))
    splits = reviews(start, max_length=16, cache_dir=str(folder))
    trained(splits, start, folder / "model", max_steps=60, output_dir=folder)
    return folder / "model"


@pytest.fixture
def model(saved):
    return shutil.copytree(saved, "model")


def answers(found):
    return list(found["prediction"]), pytest.approx(list(found["score"]), abs=1e-5)


def stock_answers(model, texts, **options):
    found = pipeline("text-classification", model)(texts, truncation=True, **options)
    return [own["label"] for own in found], [own["score"] for own in found]


@pytest.mark.parametrize("batch_size", [None, 1, 3])
def test_each_record_gets_the_answer_of_a_pipeline_in_order(model, batch_size):
    records = [{"id": f"{at:03}", "sentence": text} for at, text in enumerate(TEXTS * 5)]
    found = padloom.predict(model, write("a.csv", delimited(records)), batch_size=batch_size)
    assert found.column_names == ["id", "sentence", "prediction", "score", "truncated"]
    assert found.select_columns(["id", "sentence"]).to_list() == records
    assert answers(found) == stock_answers(model, TEXTS * 5, max_length=16)
    assert list(found["truncated"]) == [False, False, False, True] * 5 and len(set(found["prediction"])) == 2


def test_a_file_of_many_blocks_keeps_its_order(model):
    texts = [TEXTS[at * at % 7 % 3] for at in range(40_000)]
    found = padloom.predict(model, write("a.jsonl", jsonl({"text": text, "n": "x" * 100} for text in texts)))
    expected = dict(zip(TEXTS, stock_answers(model, TEXTS)[1], strict=True))
    assert found.to_pandas()["score"].tolist() == pytest.approx([expected[text] for text in texts], abs=1e-5)


def test_the_recipe_repeats_the_options_of_the_load():
    options = {"text_key": ["title", "body"], "text_pair_key": "reply", "max_length": 9, "label_key": "kind"}
    records = [{"title": text, "body": "lamp", "reply": TEXTS[0], "kind": text[0]} for text in TEXTS]
    rows = sentences("a.csv", delimited(records, ";"), tokenizer=base(initializer_range=1.0), delim=";", **options)
    trainer = trained({"train": rows, "validation": rows}, "base", max_steps=1)
    expected = padloom.predictions(trainer, rows)
    for file in ("a.csv", write("b.csv", delimited(records))):
        assert answers(padloom.predict("model", file)) == (list(expected["prediction"]), list(expected["score"]))


def test_a_file_without_a_header_is_read_as_the_training_file_was():
    content = "lamp\ta\t1\ntent\tb\t2\n"
    rows = sentences("a.tsv", content, tokenizer=base(), column_names=["text", "label", "id"])
    trained({"train": rows, "validation": rows}, "base", max_steps=1)
    assert list(padloom.predict("model", "a.tsv")["text"]) == ["lamp", "tent"]
    assert list(padloom.predict("model", write("b.csv", "text\nradio\n"))["text"]) == ["radio"]


def test_the_recipe_chooses_where_a_file_could_be_read_in_two_ways():
    file = write("a.conll", "lamps lamp B-thing\nnoisy noisy O\n\ntents tent B-thing\n")
    rows = padloom.load_dataset("tags", data_files=file, word_column=1, tokenizer=base(), split="train")
    trained({"train": rows, "validation": rows}, "base", max_steps=1)
    assert list(padloom.predict("model", file)["tokens"]) == [["lamp", "noisy"], ["tent"]]


def test_a_function_of_the_load_is_asked_for():
    trained(reviews(base(), process_fn=lambda text: text[:3]), "base", max_steps=1)
    file = write("a.csv", "text\na lamp\n")
    with pytest.raises(ValueError, match="Pass the same function as process_fn="):
        padloom.predict("model", file)
    found = padloom.predict("model", file, process_fn=lambda text: text[:3])
    assert list(found["text"]) == ["a lamp"] and answers(found) == stock_answers("model", ["a l"])


def test_own_columns_keep_their_names_and_labels_are_not_read(model):
    records = [{"text": "lamp", "score": 5, "label": "unheard of"}, {"text": "", "score": None, "label": None}]
    found = padloom.predict(model, records=pd.DataFrame(records), probabilities=True)
    assert found.column_names[:5] == ["text", "score", "label", "model_prediction", "model_score"]
    assert list(found["score"]) == [5, None]
    assert found[0]["model_score"] == max(found[0][f"model_probability_{name}"] for name in ("negative", "positive"))


def test_a_record_that_is_left_out_does_not_shift_the_answers(model):
    file = write("a.jsonl", jsonl([{"text": TEXTS[0]}, {"text": None}, {"text": TEXTS[1]}]))
    found = padloom.predict(model, file, bad_records="skip").filter(lambda row: row["prediction"])
    assert list(found["text"]) == TEXTS[:2] and answers(found) == stock_answers(model, TEXTS[:2])


def test_text_stays_text_and_numbers_stay_numbers(model):
    day = datetime.datetime(2026, 3, 4, 5, 6)
    records = [{"text": text, "amount": -1.5, "id": 12345678901234567, "day": day} for text in HOSTILE]
    for suffix in writing.WRITERS:
        found = padloom.predict(model, records=records, output=f"out{suffix}")
    assert pd.read_parquet("out.parquet").to_dict("records") == found.to_list()
    lines = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert [(line["text"], line["amount"], line["id"]) for line in lines] == [tuple(r.values())[:3] for r in records]
    _, *rows = openpyxl.load_workbook("out.xlsx").active.rows
    assert [[cell.value for cell in row[:4]] for row in rows] == [[t, -1.5, "12345678901234567", day] for t in HOSTILE]
    assert {"".join(cell.data_type for cell in row[:6]) for row in rows} == {"snsdsn"}
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows] == ["'" * (at < 3) + text for at, text in enumerate(HOSTILE)]
    assert {row["amount"] for row in rows} == {"-1.5"}


def test_a_workbooks_cells_keep_their_types(model):
    rows = [
        ["text", "amount", "code", "day"],
        ["lamp", 2.5, "007", datetime.datetime(2026, 3, 4)],
        ["tent", None, "8", None],
    ]
    padloom.predict(model, write("a.xlsx", workbook(tickets=rows)), output="b.xlsx")
    assert [list(row[:4]) for row in openpyxl.load_workbook("b.xlsx").active.values] == rows


def test_the_output_appears_whole_or_not_at_all(model, monkeypatch):
    def half(found, path):
        path.write_text("half")
        raise OSError("The disk is full.")

    monkeypatch.setitem(writing.WRITERS, ".csv", half)
    with pytest.raises(OSError, match="full"):
        padloom.predict(model, records=[{"text": "lamp"}], output=write("out/a.csv", "earlier"))
    assert [file.read_text() for file in Path("out").iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("a.csv", "is the input"),
        ("link.csv", "is the input"),
        ("b.txt", "ends in one of"),
        ("b.xlsx", "32,767 characters"),
    ],
)
def test_a_wrong_output_is_refused(model, output, message):
    content = f"text\n{'a ' * 20_000}\n"
    Path("link.csv").symlink_to(write("a.csv", content))
    with pytest.raises(ValueError, match=message):
        padloom.predict(model, "*.csv", output=output)
    assert Path("a.csv").read_text() == content and not list(Path().glob("b.*"))


def test_a_missing_column_or_model_is_named(model):
    assert "a.csv:1: there is no column" in refusal(padloom.predict, model, write("a.csv", "body,id\nlamp,1\n"))
    with pytest.raises(FileNotFoundError, match="There is no model at"):
        padloom.predict("./nowhere", "a.csv")


@pytest.mark.parametrize(("content", "message"), [('{"version": 99}', "needs a newer padloom"), ("{", "is damaged")])
def test_a_recipe_that_cannot_be_read_is_refused(model, content, message):
    write("model/padloom_recipe.json", content)
    with pytest.raises(ValueError, match=message):
        padloom.predict(model, records=[{"text": "lamp"}])


def test_no_code_in_the_folder_runs(model):
    write("model/own.py", "open('ran', 'w')\n")
    for name, kind in (("config", "AutoModelForSequenceClassification"), ("tokenizer_config", "AutoTokenizer")):
        settings = json.loads((path := Path(f"model/{name}.json")).read_text())
        path.write_text(json.dumps(settings | {"auto_map": {kind: ["own.A", None] if "Tok" in kind else "own.A"}}))
    assert len(padloom.predict(model, records=[{"text": "lamp"}])) == 1
    recipe = json.loads(Path("model/padloom_recipe.json").read_text())
    write("model/padloom_recipe.json", json.dumps(recipe | {"format": "model/own.py"}))
    with pytest.raises(ValueError, match=r"own\.py"):
        padloom.predict(model, records=[{"text": "lamp"}])
    assert not Path("ran").exists()


def test_a_model_without_a_recipe_goes_by_its_head(model):
    Path("model/padloom_recipe.json").unlink()
    assert answers(padloom.predict(model, records=[{"text": text} for text in TEXTS])) == stock_answers(model, TEXTS)
    with pytest.raises(ValueError, match="no head that padloom knows"):
        padloom.predict(base(), records=[{"text": "lamp"}])


def test_evaluate_goes_by_the_models_names(model):
    guesses = stock_answers(model, TEXTS[:3])[0]
    results = padloom.evaluate(model, records=[{"text": text, "label": "positive"} for text in TEXTS[:3]])
    assert results["accuracy"] == guesses.count("positive") / 3
    assert results.confusion["positive"] == [guesses.count("negative"), guesses.count("positive")]
    assert "mixed" in refusal(padloom.evaluate, model, write("a.csv", "text,label\nlamp,mixed\n"))
    with pytest.raises(ValueError, match="label"):
        padloom.evaluate(model, SAMPLES / "sentence/test.csv")


def test_a_recipe_of_version_1_opens():
    folder = ROOT / "tests/recipes/version-1"
    records = [{"body": f"{text} https://example.com"} for text in TEXTS]
    found = padloom.predict(folder, records=records)
    expected = json.loads((folder / "answers.json").read_text())
    assert answers(found) == (expected["prediction"], expected["score"])
