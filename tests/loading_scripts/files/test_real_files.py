"""Public files that the stock loaders misread."""

import json

import pytest
from datasets import Value

import padloom
from tests.helpers import refusal


def load(path, **options):
    return padloom.load_dataset("sentence", data_files=path, split="train", **options)


def cells(path):
    return [line.split("\t") for line in path.read_text().removesuffix("\n").split("\n")]


def test_stray_quotes_are_text(real):
    path = real / "korsts/sts-dev.tsv"
    rows = load(path, text_key="sentence1", text_pair_key="sentence2", label_key="score")
    assert (len(rows), rows.features["label"]) == (1500, Value("float32"))
    assert [list(row.values()) for row in rows] == [[*row[5:], pytest.approx(float(row[4]))] for row in cells(path)[1:]]


def test_csv_quoting_in_a_tab_separated_file_is_undone(real):
    path = real / "nsmc/validation.txt"
    written = [text for text, _ in cells(path)[1:]]
    texts = list(load(path, text_key="document")["sentence"])
    assert texts == [text[1:-1].replace('""', '"') if text[0] == '"' else text for text in written]
    assert len(texts) == 8000 and texts != written


def test_files_without_a_header(real):
    splits = padloom.load_dataset(
        "sentence", data_dir=real / "cola", column_names=["from", "label", "mark", "sentence"]
    )
    assert splits.num_rows == {"train": 8551, "validation": 527}
    assert list(splits["train"]["sentence"]) == [row[3] for row in cells(real / "cola/in_domain_train.tsv")]
    assert "column_names=" in refusal(padloom.load_dataset, "sentence", data_dir=real / "cola")


def test_trailing_spaces_stay(real):
    rows = load(real / "glue_sst2/dev.tsv")
    assert len(rows) == 872
    assert [[row["sentence"], str(row["label"])] for row in rows] == cells(real / "glue_sst2/dev.tsv")[1:]


def test_the_csv_spectrum(real):
    paths = list((real / "csv_spectrum/csvs").iterdir())
    for path in paths:
        expected = json.loads((real / f"csv_spectrum/json/{path.stem}.json").read_text())
        first, *others = expected[0]
        rows = load(path, text_key=first, label_key=None, keep_columns=others)
        assert rows.rename_column("sentence", first).to_list() == expected, path.name
    assert len(paths) == 9
