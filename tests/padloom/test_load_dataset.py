import dataclasses
import json
from pathlib import Path

import datasets
import pytest

import padloom
from loading_scripts.sentence import Sentence
from padloom.demo import SAMPLES
from tests.helpers import ROOT, jsonl, write

FOLDER = SAMPLES / "sentence"


def test_it_returns_the_stock_types():
    def load(**options):
        return padloom.load_dataset("sentence", data_dir=FOLDER, **options)

    assert isinstance(load(), datasets.DatasetDict)
    assert isinstance(load(streaming=True), datasets.IterableDatasetDict)
    assert isinstance(load(split="test", streaming=True), datasets.IterableDataset)
    assert (
        load(split="train[:10%]+validation[:2]").to_list()
        == load()["train"].to_list()[:16] + load()["validation"].to_list()[:2]
    )
    assert [len(split) for split in load(split=["test", "validation"])] == [8, 40]
    assert load(split="train", keep_in_memory=True).cache_files == []


def test_builders_are_generator_based_and_give_their_rows_one_by_one(tiny):
    builder = Sentence(data_files=FOLDER / "dev.csv", tokenizer=tiny)
    assert isinstance(builder, datasets.GeneratorBasedBuilder)
    (split,) = builder._split_generators(datasets.DownloadManager())
    keys, rows = zip(*builder._generate_examples(**split.gen_kwargs), strict=True)
    cached = padloom.load_dataset("sentence", data_files=FOLDER / "dev.csv", tokenizer=tiny, split="train")
    assert (list(rows), len(set(keys))) == (cached.to_list(), 40)
    assert cached.features["input_ids"].feature.dtype == "int32"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_lenght": 5}, "no option 'max_lenght'. Did you mean 'max_length'?"),
        ({"data_file": "a"}, "Did you mean 'data_files'?"),
        ({"max_length": "5"}, "max_length must be a whole number"),
        ({"unlabelled": "skip"}, "unlabelled must be one of 'error', 'drop', 'keep'"),
        ({"keep_columns": ["label"]}, "keep_columns cannot hold 'label'"),
        ({"encoding": "utf9"}, "encoding must be a name"),
        ({"name": "big"}, "has no config 'big'"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ValueError) as caught:
        padloom.load_dataset("sentence", data_dir=FOLDER, **options)
    assert message in str(caught.value)


def test_any_other_path_goes_to_datasets():
    rows = padloom.load_dataset("json", data_files=Path(write("a.jsonl", jsonl([{"x": [1]}]))), split="train")
    assert rows.__getitems__([0]).unread_columns.ragged("x").values.tolist() == [1]
    with pytest.raises(ValueError, match="has no report"):
        padloom.report(rows)


def test_a_script_that_is_not_local_never_runs():
    with pytest.raises(FileNotFoundError, match="Only local scripts are run"):
        padloom.load_dataset("http://127.0.0.1:9/script.py", trust_remote_code=True)


def test_an_edited_copy_of_our_script_is_the_one_that_runs():
    source = (ROOT / "loading_scripts/sentence.py").read_text()
    write(
        "loading_scripts/sentence.py",
        source.replace('None,\n        "The column of the text', "'review', \"The column of the text"),
    )
    rows = padloom.load_dataset("loading_scripts/sentence.py", data_files=write("a.csv", "review,label\nfine,1\n"))
    assert rows["train"].to_list() == [{"sentence": "fine", "label": 1}]


def test_the_report_follows_derived_datasets_and_stays_out_of_saved_ones(tiny, tmp_path):
    splits = padloom.load_dataset("sentence", data_dir=FOLDER, tokenizer=tiny, max_length=99)
    report = padloom.report(splits["validation"].map(lambda row: row, num_proc=2).filter(bool).train_test_split(2))
    assert report == padloom.report(splits)
    assert json.loads(json.dumps(dataclasses.asdict(report)))["options"]["max_length"] == 99
    assert f"validation: 40 read, 40 rows, 0 truncated, from {FOLDER}/dev.csv" in str(report)
    splits.save_to_disk("saved")
    assert datasets.load_from_disk("saved")["test"].to_list() == splits["test"].to_list()
    assert str(FOLDER) not in (tmp_path / "saved/train/dataset_info.json").read_text()


def test_a_build_shows_progress(capfd):
    padloom.load_dataset("sentence", data_dir=FOLDER)
    assert "Generating train split" in capfd.readouterr().err
