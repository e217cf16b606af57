"""Each file once, in one split, and none missing."""

import os

import pytest
from typer.testing import CliRunner

import padloom
from padloom.cli import app
from tests.helpers import parquet, refusal, write


def files(*names):
    for name in names:
        write(name, f"sentence,label\n{name},0\n")


def load(**arguments):
    return {name: list(split["sentence"]) for name, split in padloom.load_dataset("sentence", **arguments).items()}


def test_a_file_that_is_reached_twice_is_read_once():
    files("d/train/v2/a.csv", "d/train/v2/b.csv", "d/test/c.csv")
    os.symlink("v2", "d/train/latest")
    os.symlink(".", "d/train/here")
    expected = ["d/train/v2/a.csv", "d/train/v2/b.csv"]
    assert load(data_dir="d") == {"train": expected, "test": ["d/test/c.csv"]}
    assert load(data_files=["d/train/v2/*.csv", "d/train/*/a*", "d/train/v2/b.csv"]) == {"train": expected}


@pytest.mark.parametrize("arguments", [{"data_dir": "d"}, {"data_files": {"train": "d/train"}}])
def test_a_link_to_a_folder_above_is_refused(arguments):
    files("d/train/a.csv", "d/test/b.csv")
    os.symlink("..", "d/train/up")
    assert refusal(load, **arguments).startswith("d/train/up is a link to a folder above it")


def test_one_file_in_two_splits_is_refused():
    files("d/train/a.csv", "d/test/b.csv")
    message = refusal(load, data_files={"train": "d/*/*.csv", "test": "d/test/b.csv"})
    assert message.startswith("d/test/b.csv is in train and also in test")
    os.symlink("../train/a.csv", "d/test/c.csv")
    assert "d/train/a.csv is in train and also (as d/test/c.csv) in test" in refusal(load, data_dir="d")
    write("n/topic=a/label=train/0.parquet", parquet([{"paragraph": "a"}]))
    os.symlink("label=train", "n/topic=a/label=test")
    assert "and also" in refusal(padloom.load_dataset, "articles", data_dir="n")


def test_one_file_may_be_both_sides_of_a_pair():
    path = write("x.csv", "[[1.0]]\n")
    assert len(padloom.load_dataset("vectors", data_files={"train": [path, path]})["train"]) == 1
    assert "and also" in refusal(
        padloom.load_dataset, "vectors", data_files=dict.fromkeys(["train", "test"], (path, path))
    )


@pytest.mark.parametrize("pattern", ["d/en/*.csv", "d/**/*.csv", "d", "e/*/a.csv"])
def test_a_glob_does_not_sweep_test_files_into_train(pattern):
    files("d/en/train.csv", "d/en/test.csv", "e/train/a.csv", "e/test/a.csv")
    assert "look like different splits" in refusal(load, data_files=pattern)
    assert len(load(data_files={"train": pattern})["train"]) == 2


def test_nor_does_the_shells():
    files("train.csv", "test.csv")
    result = CliRunner().invoke(app, ["inspect", "sentence", "--data-files", "test.csv", "train.csv"])
    assert result.exit_code == 2 and "different splits" in result.output


@pytest.mark.parametrize("link", ["d/train/b.csv", "d/train/more"])
def test_a_dangling_link_is_refused(link):
    files("d/train/a.csv")
    os.symlink("gone.png", "d/train/logo.png")
    assert load(data_dir="d") == {"train": ["d/train/a.csv"]}
    os.symlink("/no/such/place", link)
    for arguments in ({"data_dir": "d"}, {"data_files": "d/train/*"}, {"data_files": link}):
        assert refusal(load, **arguments).startswith(f"{link} is a link to /no/such/place, which does not exist")


@pytest.mark.parametrize(("numbers", "missing"), [([0, 2], 1), ([0, 1], 2), ([1, 3], 2)])
def test_a_gap_in_numbered_shards_is_refused(numbers, missing):
    names = [f"d/train-{number:05}-of-00003.csv" for number in numbers]
    files(*names)
    for arguments in ({"data_dir": "d"}, {"data_files": "d/*.csv"}):
        assert f"one of 3 shards, but its folder has only 2; it lacks number {missing}." in refusal(load, **arguments)
    assert load(data_files=names) == {"train": names}


def test_shards_that_are_all_there():
    files("d/train/p-0-of-3.csv", "d/train/p-1-of-3.csv", "d/test/p-2-of-3.csv", "d/train/best-2-of-5.csv")
    assert len(load(data_dir="d")["train"]) == 3
    files("e/p-01-of-02.csv", "e/p-02-of-02.csv")
    assert load(data_files="e/p-01*") == {"train": ["e/p-01-of-02.csv"]}
