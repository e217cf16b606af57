"""Files as people keep them. Each gives the rows of the plain file, or an error that says what it is."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import pickle
import re
import tarfile

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import padloom
from tests.helpers import (
    FORMATS,
    config_class,
    delimited,
    feather,
    jsonl,
    refusal,
    sentences,
    three_ways,
    workbook,
    write,
    zipped,
)

RECORDS = [{"sentence": f'"é" {n},\nNA', "label": n % 3} for n in range(5000)]
CSV = delimited(RECORDS).encode()
COMPRESSED = {
    "gz": gzip.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda data: zipped({"README.txt": "x", "__MACOSX/._a.csv": "x", "data/a.csv": data}),
}
FRAME = pd.DataFrame(RECORDS)
TABLES = {f"a.csv.{suffix}": (compress(CSV), {}) for suffix, compress in COMPRESSED.items()} | {
    "a.xlsx": (
        workbook(empty=[], one=[["Title"], [], ["label", "text"], *([r["label"], r["sentence"]] for r in RECORDS)]),
        {},
    ),
    "a.feather": (feather(RECORDS), {}),
    "field.json": (json.dumps({"version": 1, "data": RECORDS, "other": [{}]}, indent=1), {"field": "data"}),
    "arrays.json": (json.dumps({"data": FRAME.values.tolist()}), {"field": "data", "column_names": ["text", "label"]}),
    "columns.json": (FRAME.to_json(), {}),
    "split.json": (FRAME.to_json(orient="split"), {"field": "data"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
def test_the_rows_of_the_plain_file(name):
    content, options = TABLES[name]
    write(f"data/{name}", content)
    assert three_ways("sentence", data_dir="data", **options) == {"train": RECORDS}


def test_an_arrow_file_of_datasets_keeps_its_classes():
    rows = datasets.Dataset.from_dict({"text": ["a", "b"], "label": [1, 0], "tags": [[0], [0, 1]]})
    names = datasets.ClassLabel(names=["z", "y"])
    rows.cast_column("label", names).cast_column("tags", datasets.Sequence(names)).save_to_disk("saved")
    loaded = padloom.load_dataset("sentence", data_files="saved/*.arrow", keep_columns="tags")["train"]
    assert (loaded.features["label"].names, loaded[0]) == (["z", "y"], {"sentence": "a", "label": 1, "tags": [0]})
    loaded = padloom.load_dataset("sentence", data_files="saved/*.arrow", label_key="tags")["train"]
    assert (padloom.report(loaded).label_names, loaded[0]["label"]) == (["z", "y"], [1, 0])


@pytest.mark.parametrize("suffix", COMPRESSED)
def test_a_cut_file_and_a_line_past_the_limit(suffix, monkeypatch):
    data = COMPRESSED[suffix](CSV)
    assert "is truncated or damaged" in refusal(sentences, f"a.csv.{suffix}", data[: len(data) * 2 // 3])
    monkeypatch.setattr("loading_scripts.files.data_files.LARGEST_RECORD", 1000)
    assert "larger than the limit" in refusal(sentences, f"b.csv.{suffix}", COMPRESSED[suffix](CSV + b"x" * 10**6))


def tar():
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", gzip.compress(CSV, mtime=0), "this is gzip data, not text. Give its name the extension .gz."),
        ("a.csv", TABLES["a.xlsx"][0], "a zip archive or an office file"),
        ("a.tar.gz", tar(), "a tar archive"),
        ("a.pkl", pickle.dumps(RECORDS), "a Python pickle"),
        ("a.json", b"%PDF-1.7\n", "a PDF document"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + bytes(600), "an old or encrypted Excel"),
        ("a.xlsx", TABLES["a.xlsx"][0][:5000], "workbook is truncated"),
        ("a.feather", TABLES["a.feather"][0][:5000], "the Arrow data is truncated"),
        ("a.zip", zipped({"train.csv": CSV, "test.csv": CSV}), "holds 'train.csv', 'test.csv', not one data file"),
        ("a.xlsx", workbook(one=[["text"]], two=[["text"]]), "the sheets are 'one', 'two'. Choose one with sheet=."),
        ("a.xlsx", workbook(one=[["text", "label"], ["a", 1], [], ["b"]]), "a.xlsx, row 4: this record of the train"),
        (
            "a.json",
            json.dumps({"v": 1, "rows": RECORDS}),
            "with the keys 'v', 'rows'. Name the one that holds the records, as in field='rows'",
        ),
        ("a.json", "[[1, 2]]", "record 1: the record is an array of 2 values. Name each with column_names=."),
        ("a.txt", "1 good\n0 bad\n", 'pass delim=" ", column_names=["label", "sentence"]'),
    ],
    ids=range(14),
)
def test_the_error_says_what_it_is_and_what_to_do(name, content, words):
    message = refusal(sentences, name, content)
    assert words in message and "encoding" not in message


def test_cells_are_what_a_csv_file_would_hold():
    cells = [7, 2.5, "007", True, datetime.date(2031, 4, 5), datetime.datetime(2031, 4, 5, 6, 7), 12345678901234]
    content = workbook(notes=[["x"]], data=[["text", "label"], *([cell, 0] for cell in cells)])
    texts = ["7", "2.5", "007", "True", "2031-04-05", "2031-04-05 06:07:00", "12345678901234"]
    assert list(sentences("a.xlsx", content, sheet="data")["sentence"]) == texts


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_read():
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "text", "x"
    book.save("a.xlsx")
    assert "larger than the limit" in refusal(padloom.load_dataset, "sentence", data_files="a.xlsx")


def test_copies_beside_the_data_are_left_out():
    for name in ("a.csv.zip", "a.csv.xz", "a.xlsx"):
        write(f"data/{name}", TABLES[name][0])
    write("data/a.csv", CSV)
    for options in ({"data_dir": "data"}, {"data_files": "data"}):
        report = padloom.report(padloom.load_dataset("sentence", **options))
        assert (report.splits["train"].files, len(report.left_out_files)) == (["data/a.csv"], 3)


def test_sentence_comes_before_text():
    assert sentences("a.jsonl", jsonl([{"text": "no", "sentence": "yes", "label": 0}]))[0]["sentence"] == "yes"
    assert "no column 'sentence'" in refusal(sentences, "a.csv", "text,label\na,0\n", text_key="sentence")


def test_texts_and_labels_in_two_files():
    write("d/train_text.txt", 'a\n\n"c\n\n')
    write("d/train_labels.txt", "0\n1\n0")
    rows = [{"sentence": text, "label": label} for text, label in (("a", 0), ("", 1), ('"c', 0))]
    assert three_ways("sentence", data_dir="d") == {"train": rows}
    write("d/train_labels.txt", "0\n1\n")
    assert refusal(padloom.load_dataset, "sentence", data_dir="d").startswith(
        "d/train_text.txt:3: d/train_labels.txt has only 2 lines"
    )


def test_a_folder_for_each_class():
    for name in ("train/pos/2", "train/pos/test-drive", "train/neg/10", "test/neg/1", "train/urls", "about"):
        write(f"d/{name}.txt", f"{name}\r\nmore\n")
    found = three_ways("sentence", data_dir="d", label_from="folder")
    assert [(row["sentence"], row["label"]) for row in found["train"]] == [
        ("train/neg/10\nmore", 0),
        ("train/pos/2\nmore", 1),
        ("train/pos/test-drive\nmore", 1),
    ]
    assert len(found["test"]) == 1
    assert 'label_from="folder"' in refusal(padloom.load_dataset, "sentence", data_dir="d")
    write("e/neg/1.txt", "a"), write("e/pos/1.txt", "b")
    with pytest.raises(FileNotFoundError, match='label_from="folder"'):
        padloom.load_dataset("sentence", data_dir="e")


def test_a_renamed_class_folder_rebuilds(tmp_path):
    def names():
        return padloom.load_dataset("sentence", data_dir="d", label_from="folder")["train"].features["label"].names

    write("d/a/1.txt", "x"), write("d/b/1.txt", "y")
    assert names() == ["a", "b"]
    (tmp_path / "d/b").rename("d/c")
    assert names() == ["a", "c"]


def test_a_near_name_is_suggested_only_if_it_is_near():
    for option, hint in (("label_colour", False), ("max_lenght", True), ("fields", True), ("xyz", False)):
        with pytest.raises(ValueError, match="has no option") as caught:
            padloom.load_dataset("sentence", data_files="a.csv", **{option + "_" * 9 * (not hint): 1})
        assert ("Did you mean" in str(caught.value)) is hint


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_an_error_offers_only_options_of_its_format(name):
    contents = {"a.csv": "a,b\n1,2,3\n", "b.csv": 'html,text\n"a"b,\n', "a.json": '{"data": [{}]}', "a.txt": b"\xe9\n"}
    contents |= {"a.jsonl": '{"a": 1}\n', "a.xlsx": workbook(one=[["a"]], two=[["b"]]), "c.csv": "html\n1,2\n"}
    known = {*config_class(name).option_names(), "data_files", "data_dir", "topic", "label"}
    options = {"tokenizer": padloom.demo.SAMPLES / "tokenizer"} if "tokenizer" in known else {}
    for file, content in contents.items():
        with pytest.raises((ValueError, FileNotFoundError)) as caught:
            files = [write(file, content)] * (1 + (name == "vectors"))
            padloom.load_dataset(name, "html" if name == "hbert" else None, data_files=files, **options)
            raise ValueError("It loaded.")
        assert set(re.findall(r"(\w+)=", str(caught.value))) <= known, str(caught.value)


def lines(path):
    return path.read_text().removesuffix("\n").split("\n")


def test_real_files_of_a_label_and_a_text(real):
    path = real / "stsa/stsa.binary.dev"
    rows = three_ways("sentence", data_files=path, delim=" ", column_names=["label", "text"])["train"]
    assert [f"{row['label']} {row['sentence']}" for row in rows] == lines(path)
    rows = three_ways("sentence", data_dir=real / "tweeteval")["validation"]
    assert [row["sentence"] for row in rows] == lines(real / "tweeteval/val_text.txt")
    assert [str(row["label"]) for row in rows] == lines(real / "tweeteval/val_labels.txt")


def test_real_files_of_several_labels(real):
    def load(**options):
        names = padloom.report(padloom.load_dataset("sentence", **options)).label_names
        rows = three_ways("sentence", **options)["train"]
        return [(row["sentence"], {name for name, one in zip(names, row["label"], strict=True) if one}) for row in rows]

    words = [line.split(" ") for line in lines(real / "fasttext_cooking/cooking.valid")]
    assert load(data_files=real / "fasttext_cooking/cooking.valid") == [
        (" ".join(w for w in line if "__label__" not in w), {w[9:] for w in line if "__label__" in w}) for line in words
    ]
    names, cells = (
        lines(real / "goemotions/labels.txt"),
        [line.split("\t") for line in lines(real / "goemotions/dev.tsv")],
    )
    options = {"column_names": ["text", "label", "id"], "label_separator": ",", "label_names": names}
    expected = [
        (next(csv.reader([text], delimiter="\t"))[0], {names[int(n)] for n in ids.split(",")}) for text, ids, _ in cells
    ]
    assert load(data_files=real / "goemotions/dev.tsv", **options) == expected
    with (real / "semeval/train.csv").open(newline="") as file:
        records = list(csv.DictReader(file))
    names = list(records[0])[3:]
    expected = [(record["Tweet"], {name for name in names if record[name] == "1"}) for record in records]
    assert load(data_dir=real / "semeval", text_key="Tweet", label_key=names) == expected


def test_small_row_groups_with_dictionaries_of_their_own():
    records = [{"sentence": f"text {n}", "label": f"c{n // 10}", "tags": [f"t{n // 7}"]} for n in range(100)]
    coded = pa.dictionary(pa.int32(), pa.string())
    schema = pa.schema({"sentence": pa.string(), "label": coded, "tags": pa.list_(coded)})
    with pq.ParquetWriter("a.parquet", schema) as writer:
        for start in range(0, 100, 10):
            writer.write_table(pa.Table.from_pylist(records[start : start + 10], schema))
    for key, expected in (("label", [f"c{n}" for n in range(10)]), ("tags", sorted(f"t{n}" for n in range(15)))):
        rows = padloom.load_dataset("sentence", data_files="a.parquet", label_key=key, split="train")
        assert list(rows["sentence"]) == [record["sentence"] for record in records]
        assert (padloom.report(rows).label_names or rows.features["label"].names) == expected
