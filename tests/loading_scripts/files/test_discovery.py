import functools
import http.server
import os
import threading
from pathlib import Path

import fsspec
import pytest

import padloom
from tests.helpers import refusal, write


def make(*names):
    """Files whose one sentence is their name."""
    for name in names:
        write(name, f'{{"sentence": "{name}", "label": 0}}' if ".json" in name else f"sentence,label\n{name},0\n")


def found(**arguments):
    splits = padloom.load_dataset("sentence", **arguments)
    return {split: [row["sentence"] for row in rows] for split, rows in splits.items()}


@pytest.mark.parametrize(
    ("data_files", "names"),
    [
        ("d/b.csv", ["d/b.csv"]),
        (Path("d/a[1].csv"), ["d/a[1].csv"]),
        ("d/p*.csv", ["d/p2.csv", "d/p10.csv"]),
        (["d/p10.csv", Path("d/b.csv")], ["d/p10.csv", "d/b.csv"]),
        ("d", ["d/a[1].csv", "d/b.csv", "d/p2.csv", "d/p10.csv", "d/한 글/c.csv"]),
        ("d/**/c.csv", ["d/한 글/c.csv"]),
        ("~/b.csv", ["d/b.csv"]),
    ],
)
def test_data_files(data_files, names, monkeypatch):
    make("d/a[1].csv", "d/b.csv", "d/p2.csv", "d/p10.csv", "d/한 글/c.csv")
    make("d/._b.csv", "d/.DS_Store", "d/.ipynb_checkpoints/c.csv", "d/README.txt", "d/~$b.csv", "d/photo.png")
    monkeypatch.setenv("HOME", os.path.abspath("d"))
    assert found(data_files=data_files) == {"train": names}


def test_a_dict_names_the_splits_and_is_relative_to_data_dir():
    make("d/a.csv", "d/b.csv")
    write("d/empty.csv", "sentence,label\n")
    for streaming in (False, True):
        files = {"train": "a.csv", "dev": ["b.csv"], "test": "empty.csv"}
        assert found(data_dir="d", data_files=files, streaming=streaming) == {
            "train": ["d/a.csv"],
            "validation": ["d/b.csv"],
        }


@pytest.mark.parametrize(
    ("expected", "left_out"),
    [
        ({"train": ["in_domain_train.csv"], "validation": ["VAL.CSV"]}, ["latest.csv", "restrained.csv"]),
        ({"train": ["train_few.json"], "test": ["test.json"]}, ["test_public.json"]),
        ({"train": ["train-2.csv", "train-10.csv"], "validation": ["valid.csv"]}, ["old/train.csv"]),
        ({"train": ["train/a.csv", "train/b.csv"], "test": ["test/a.csv"]}, []),
        ({"train": ["training.csv"], "test": ["testing.csv"]}, []),
        ({"train": ["reviews.csv"]}, []),
    ],
)
def test_names_give_the_splits_of_a_folder(expected, left_out):
    make(*left_out, *(name for names in expected.values() for name in names))
    assert found(data_dir=".") == expected
    assert padloom.report(padloom.load_dataset("sentence", data_dir=".")).left_out_files == left_out


@pytest.mark.parametrize(
    "names",
    [("train_a.csv", "train_b.csv"), ("dev.csv", "val.csv"), ("train.csv", "train.json"), ("train_dev.csv",)],
)
def test_a_tie_lists_the_files(names):
    make(*names)
    message = refusal(found, data_dir=".")
    assert all(name in message for name in names) and "data_files=" in message


def test_a_folder_of_several_splits_does_not_slip_into_train():
    make("d/train.csv", "d/test.csv")
    assert "data_dir=" in refusal(found, data_files="d")
    assert found(data_files={"train": "d"}) == {"train": ["d/test.csv", "d/train.csv"]}


def test_a_file_left_out_is_announced_on_a_warm_load_too(caplog):
    make("train.csv")
    found(data_dir=".")
    make("train_more.csv")
    found(data_dir=".")
    assert "Files left out: train_more.csv" in caplog.text


@pytest.mark.parametrize(
    "arguments",
    [{"data_files": "*.tsv"}, {"data_files": ["a.csv", "b.csv"]}, {"data_files": []}, {"data_dir": "a.csv"}],
)
def test_no_matching_file_is_an_error(arguments):
    make("a.csv")
    with pytest.raises(FileNotFoundError):
        found(**arguments)


def test_fsspec_urls(tmp_path):
    folder = f"memory://{tmp_path.name}"
    for text in ("old", "new"):
        with fsspec.open(f"{folder}/train.csv", "w") as file:
            file.write(f"sentence,label\n{text},0\n")
        assert found(data_dir=folder) == found(data_files=f"{folder}/*.csv", streaming=True) == {"train": [text]}


def test_http_urls_and_their_secrets(tmp_path):
    make("a.csv")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://user:secret@127.0.0.1:{server.server_port}/a.csv?key=secret"
            rows = padloom.load_dataset("sentence", data_files=url, split="train", token="for the Hub alone")
        finally:
            server.shutdown()
    assert rows[0]["sentence"] == "a.csv"
    assert padloom.report(rows).splits["train"].files == [f"http://127.0.0.1:{server.server_port}/a.csv"]
