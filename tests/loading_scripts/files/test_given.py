"""`records=`: the same records give the same rows, from a file and from memory."""

import json
import os
import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import padloom
from loading_scripts.files import given
from loading_scripts.pipeline import cache
from padloom.demo import SAMPLES
from tests.helpers import FORMATS, ROOT, jsonl, parquet, refusal, rows_of, three_ways, write
from tests.hub import stand_in_hub
from tests.plain_hbert import random_row

TINY = {"tokenizer": SAMPLES / "tokenizer", "max_unknown_share": 1}
WORDS = ["lamp", "tent", "radio", "kettle", "good", "bad", "love"]


def text(n):
    return " ".join(WORDS[(n // 7**place) % 7] for place in range(2 + n % 3))


def talk(n):
    return [{"role": "user", "content": text(n)}, {"role": "assistant", "content": text(n + 1)}]


CASES = {
    "sentence": (lambda n: {"text": text(n), "label": WORDS[n % 3]}, TINY),
    "sentiment": (lambda n: {"sentence": text(n), "label": n / 4}, {}),
    "corpus": (lambda n: {"text": text(n) * 9, "id": n}, TINY | {"max_length": 12}),
    "chat": (lambda n: {"messages": talk(n)}, TINY | {"chat_template": SAMPLES / "template.jinja"}),
    "tags": (lambda n: {"tokens": text(n).split(), "tags": ["B-X", "O", "O", "B-Y"][: 2 + n % 3], "id": n}, TINY),
    "spans": (lambda n: {"text": text(n), "id": n, "spans": [{"start": 0, "end": 3, "label": "X"}][: n % 2]}, TINY),
    "qa": (lambda n: {"context": f"{text(n)} noisy", "question": text(n + 1), "id": n, "answer": "noisy"}, TINY),
    "preference": (lambda n: {"prompt": text(n), "chosen": " it", "rejected": f" {text(n + 1)}"}, TINY),
    "seq2seq": (lambda n: {"text": text(n), "target": text(n + 5)}, TINY),
    "hbert": (random_row, {}),
    "hbert html": (lambda n: {"html": f"<p>{text(n)}</p><p>good</p>", "id": f"p{n}"}, TINY | {"name": "html"}),
    "vectors": (lambda n: {"input": [[n, 0.5]] * (1 + n % 3), "output": [[n / 8]]}, {}),
    "vectors classes": (
        lambda n: {"input": [[n, 0.5]], "output": [[0.25], [n / 8]], "classes": [n % 3, 0]},
        {"mode": "classification", "num_classes": 3},
    ),
    "articles": (lambda n: {"topic": "home" if n < 25 else "shop", "paragraph": [text(n), text(n + 1)]}, TINY),
}


def files_for(name, records):
    if name == "vectors":
        outputs = [(r["output"], r["classes"]) if "classes" in r else r["output"] for r in records]
        sides = {"in.csv": [r["input"] for r in records], "out.csv": outputs}
        return [write(file, "".join(f"{line}\n" for line in lines)) for file, lines in sides.items()]
    if name == "articles":
        own = {
            topic: [{"paragraph": r["paragraph"]} for r in records if r["topic"] == topic] for topic in ("home", "shop")
        }
        return [write(f"topic={topic}/label=train/a.parquet", parquet(rows)) for topic, rows in own.items()]
    return write("a.jsonl", jsonl(records))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(given, "ROWS_PER_BLOCK", 16)
    monkeypatch.setattr(cache, "SMALLEST_SHARD", 1)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_file_a_frame_and_a_dataset_give_equal_rows_in_three_ways(case, small_blocks):
    assert {case.split()[0] for case in CASES} == set(FORMATS)
    (make, options), name = CASES[case], case.split()[0]
    records, options = list(map(make, range(40))), options | {"split_ratios": "3/1"}
    expected = three_ways(name, data_files=files_for(name, records), **options)
    assert len(expected["train"]) > len(expected["validation"]) > 3
    for source in (pd.DataFrame(records), datasets.Dataset.from_list(records)):
        assert three_ways(name, records=source, **options) == expected


RECORDS = [{"text": text(n), "label": WORDS[n % 3], "n": n} for n in range(50)]
TABLE = pa.Table.from_pylist(RECORDS)
KINDS = {
    "list": lambda: RECORDS,
    "NumPy values": lambda: [r | {"n": np.int64(r["n"]), "text": np.str_(r["text"])} for r in RECORDS],
    "table": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "categories and an index": lambda: pd.DataFrame(RECORDS).astype({"label": "category"}).set_index("n"),
    "objects": lambda: pd.DataFrame(RECORDS).assign(other=[{"a": 1}, "b"] * 25),
    "reordered": lambda: datasets.Dataset.from_list(RECORDS[::-1]).sort("n").with_format("torch"),
    "transformed": lambda: datasets.Dataset.from_dict({"n": range(50)}).with_transform(
        lambda rows: TABLE.take(rows["n"]).to_pydict()
    ),
    "stream": lambda: datasets.Dataset.from_list(RECORDS).to_iterable_dataset(3),
    "stream without features": lambda: datasets.Dataset.from_list(RECORDS).to_iterable_dataset().map(dict),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_records(kind, small_blocks):
    expected = [{"sentence": r["text"], "label": sorted(WORDS[:3]).index(r["label"]), "n": r["n"]} for r in RECORDS]
    splits = three_ways("sentence", records={"train": KINDS[kind](), "dev": RECORDS[:2]}, keep_columns="n")
    assert splits == {"train": expected, "validation": expected[:2]}


def test_two_processes_share_the_records(small_blocks):
    for records in (RECORDS, TABLE):
        assert len(padloom.load_dataset("sentence", records=records, num_proc=2)["train"].cache_files) == 2


@pytest.mark.parametrize("column", [["a", "b"], [["a"], ["b"]]])
def test_the_cache_goes_by_the_content(column):
    def load(records):
        rows = padloom.load_dataset("sentence", records=records, keep_columns="more", split="train")
        return list(rows["sentence"]), os.stat(rows.cache_files[0]["filename"]).st_mtime_ns

    frame = pd.DataFrame({"text": ["lamp", "tent"], "label": [0, 1], "more": column})
    first = load(frame)
    assert load(frame.copy()) == first
    frame.loc[1, "text"] = "test"
    assert load(frame)[0] == ["lamp", "test"]


def test_class_names_of_a_dataset_and_a_saved_folder():
    rows = datasets.Dataset.from_dict({"text": ["a", "b"], "label": [1, 0]})
    for names in (["z", "y"], ["y", "z"]):
        named = rows.cast_column("label", datasets.ClassLabel(names=names))
        datasets.DatasetDict(train=named, test=named.select([1])).save_to_disk(folder := "".join(names))
        for source in ({"records": named}, {"data_dir": folder}, {"data_dir": f"{folder}/train"}):
            loaded = padloom.load_dataset("sentence", **source)["train"]
            assert (loaded.features["label"].names, list(loaded["label"])) == (names, [1, 0])
    assert padloom.load_dataset("sentence", data_dir=folder).num_rows == {"train": 2, "test": 1}


def test_lists_as_pandas_reads_them_from_parquet():
    records = list(map(CASES["chat"][0], range(5)))
    frame, options = pd.read_parquet(write("a.parquet", parquet(records))), CASES["chat"][1]
    assert isinstance(frame.messages[0], np.ndarray)
    assert rows_of(padloom.load_dataset("chat", records=frame, **options)) == three_ways(
        "chat", records=records, **options
    )


@pytest.mark.parametrize("kind", [list, pd.DataFrame, datasets.Dataset.from_list])
@pytest.mark.parametrize("num_proc", [1, 2])
def test_an_error_names_the_row(kind, num_proc, small_blocks):
    records = kind([*RECORDS[:37], {"text": None, "label": "lamp", "n": 0}, *RECORDS[37:]])
    message = refusal(padloom.load_dataset, "sentence", records={"test": records}, num_proc=num_proc)
    assert message.startswith("records[test], row 38 (index 37): 'text' is null or missing")


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (["sentence"], {"data_files": pd.DataFrame(RECORDS)}),
        (["sentence"], {"data_files": RECORDS}),
        (["sentence"], {"data_files": {"train": datasets.Dataset(TABLE)}}),
        (["sentence"], {"data_dir": TABLE}),
        (["sentence", pd.DataFrame(RECORDS)], {}),
        ([pd.DataFrame(RECORDS)], {}),
        (["sentence"], {"records": ["a text"]}),
        (["sentence"], {"records": {"text": ["a"], "label": [0]}}),
        (["sentence"], {"records": iter(RECORDS)}),
        (["sentence"], {"records": "reviews.csv"}),
        (["sentence"], {"records": RECORDS, "data_dir": "."}),
        (["json"], {"records": RECORDS}),
    ],
)
def test_input_of_the_wrong_type(arguments, options):
    with pytest.raises((TypeError, ValueError), match="records="):
        padloom.load_dataset(*arguments, **options)


def test_no_records():
    assert "There are no rows in 'records'" in refusal(padloom.load_dataset, "sentence", records=[])
    assert "There are no rows" in refusal(padloom.load_dataset, "sentence", records=pd.DataFrame({"text": []}))


FROM_THE_HUB = """
import json, sys, datasets, padloom
from padloom.cli import app
datasets.config.USE_PARQUET_EXPORT = False
rows = datasets.Dataset.from_list(json.loads(sys.argv[1]))
datasets.DatasetDict(train=rows, test=rows.select([3])).push_to_hub("team/reviews")
for way in ({}, {"streaming": True}):
    splits = padloom.load_dataset("sentence", records="team/reviews", **way)
    print(json.dumps({name: list(split) for name, split in splits.items()}))
app(["build", "sentence", "--records", "team/reviews", "--output", "out"], standalone_mode=False)
"""


@pytest.mark.slow
def test_a_hub_id(tmp_path):
    with stand_in_hub(tmp_path) as hub:
        command = [sys.executable, "-c", FROM_THE_HUB, json.dumps(RECORDS)]
        lines = subprocess.check_output(command, env=hub.environment | {"PYTHONPATH": str(ROOT)}).splitlines()
    expected = rows_of(padloom.load_dataset("sentence", records={"train": RECORDS, "test": RECORDS[3:4]}))
    assert [*map(json.loads, lines[:2]), rows_of(padloom.load_dataset("out"))] == [expected] * 3
