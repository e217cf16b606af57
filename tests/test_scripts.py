"""Other people's loading scripts, through `padloom.load_dataset`."""

import os
import shutil
import zipfile
from pathlib import Path

import datasets
import pytest

from padloom import load_dataset
from tests.helpers import ROOT, write


@pytest.fixture(autouse=True)
def scripts(own_cache):
    shutil.copytree(ROOT / "tests/scripts", "scripts", ignore=shutil.ignore_patterns("__pycache__"))


@pytest.mark.parametrize("streaming", [False, True])
def test_several_configs(streaming):
    write("days/days.csv", "20,sun\n5,rain\n")

    def load(name=None, **options):
        return list(
            load_dataset("scripts/weather.py", name, data_dir="days", split="train", streaming=streaming, **options)
        )

    assert load() == [{"degrees": 20, "sky": 0}, {"degrees": 5, "sky": 1}]
    assert load("kelvin")[0]["degrees"] == 293
    assert load("kelvin", offset=100)[0]["degrees"] == 120
    write("days/days.csv", "21,sun\n")
    assert load() == [{"degrees": 21, "sky": 0}]
    assert not hasattr(datasets, "tasks")


def test_helpers_beside_the_script():
    files = {"train": [write("a.txt", "Blue moon\n"), Path(write("b.txt", "Red sky\n"))]}

    def load(**options):
        return load_dataset("scripts/poems/poems.py", data_files=files, split="train", **options)

    before = sorted(Path("scripts").rglob("*"))
    assert list(load(num_proc=2)["words"]) == [
        {"word": ["blue", "moon"], "beats": [2, 2]},
        {"word": ["red", "sky"], "beats": [1, 0]},
    ]
    assert sorted(Path("scripts").rglob("*")) == before
    write("scripts/poems/verses.py", "def words_of(line):\n    return line.upper().split()\n")
    assert load()[0]["words"] == {"word": ["BLUE", "MOON"], "beats": [0, 0]}


def zip_letters(train):
    os.makedirs("scripts/data", exist_ok=True)
    with zipfile.ZipFile("scripts/data/letters.zip", "w") as archive:
        archive.writestr("train.txt", train)
        archive.writestr("test.txt", "Farewell\n")


@pytest.mark.parametrize("streaming", [False, True])
def test_a_local_archive(streaming):
    zip_letters("Dear all\n")
    splits = load_dataset("scripts/letters.py", streaming=streaming)
    assert {name: list(rows) for name, rows in splits.items()} == {
        "train": [{"text": "Dear all"}],
        "test": [{"text": "Farewell"}],
    }


def test_the_cache_is_reused_until_the_archive_changes():
    def load():
        return load_dataset("scripts/letters.py", split="train").map(lambda row: {"text": row["text"].upper()})

    zip_letters("Dear all\n")
    written = os.stat(load().cache_files[0]["filename"]).st_mtime_ns
    assert os.stat(load().cache_files[0]["filename"]).st_mtime_ns == written
    zip_letters("Hello\nagain\n")
    assert list(load()["text"]) == ["HELLO", "AGAIN"]


def test_a_file_without_a_builder_is_refused():
    with pytest.raises(ValueError, match="defines no complete builder"):
        load_dataset("scripts/poems/verses.py")
