"""Other people's loading scripts, through `padloom.load_dataset`."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import datasets
import pytest
from typer.testing import CliRunner

from padloom import load_dataset
from padloom.cli import app
from tests.helpers import ROOT, write
from tests.web import serving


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


def command(*arguments):
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_build_converts_all_configs_or_the_one_named():
    write("days/days.csv", "20,sun\n5,rain\n")
    assert "kelvin: 2 rows of train" in command("build", "scripts/weather.py", "--data-dir", "days", "--output", "out")
    for load in (datasets.load_dataset, load_dataset):
        assert [load("out", name, split="train")[0]["degrees"] for name in (None, "kelvin")] == [20, 293]
    flags = ["--data-dir", "days", "--name", "kelvin", "--option", "offset=100"]
    for folder in ("out", "one"):
        command("build", "scripts/weather.py", *flags, "--output", folder)
    assert [load_dataset("out", name, split="train")[0]["degrees"] for name in (None, "kelvin")] == [20, 120]
    assert len(list(Path("out/__data__").iterdir())) == 2
    assert datasets.load_dataset("one")["train"].features["sky"].names == ["sun", "rain"]
    with pytest.raises(ValueError, match="Name one of the configs"):
        load_dataset("one", "celsius")
    assert json.loads(command("inspect", "scripts/weather.py", *flags, "--json"))["splits"]["train"]["rows"] == 2


OLD = """
import json
import datasets

class Old(datasets.GeneratorBasedBuilder):
    def _info(self):
        spans = datasets.Sequence({"start": datasets.Value("int32")})
        features = datasets.Features(text=datasets.Value("string"), spans=spans, parts=[{"spans": spans}])
        return datasets.DatasetInfo(features=features, description="```\\n<b>Old</b>", citation="@misc{old}")

    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("test.full", gen_kwargs={"paths": [dl_manager.download(URL)] * 2})]

    def _generate_examples(self, paths):
        for path in paths:
            with open(path, encoding="utf-8") as file:
                spans = [{"start": 1}, {"start": 4}]
                yield id(file), {"text": file.readline(), "spans": spans, "parts": [{"spans": spans}, {"spans": []}]}
"""


@pytest.mark.slow
@pytest.mark.parametrize("way", [{}, {"streaming": True}, {"num_proc": 2}])
def test_lists_of_dicts_and_urls_as_text_behave_as_on_2_21(way):
    write("a.txt", "Grüße\r\n")
    with serving("ranges") as url:
        rows = list(load_dataset(write("old.py", f"URL = '{url}/a.txt'{OLD}"), **way)["test.full"])
    spans = {"start": [1, 4]}
    assert rows == [{"text": "Grüße\n", "spans": spans, "parts": [{"spans": spans}, {"spans": {"start": []}}]}] * 2


def test_a_converted_script_keeps_its_description_as_text():
    write("a.txt", "x")
    command("build", write("old.py", f"URL = 'a.txt'{OLD}"), "--output", "out")
    card = Path("out/README.md").read_text()
    assert "@misc{old}" in card and "Old</b>" in card and card.count("```") % 2 == 0
    assert list(datasets.load_dataset("out")) == ["test.full"]


@pytest.mark.parametrize("line", ["from ..tools import A", "from . import A", "from project.tools import A"])
def test_a_script_that_imports_its_package_is_told_what_to_do(line):
    for name in ("__init__", "tools", "data/__init__"):
        write(f"project/{name}.py", "A = 1\n")
    with pytest.raises(ImportError, match=r"old.py imports the package that it lies in.*pip install -e"):
        load_dataset(write("project/data/old.py", f"{line}\n{OLD}"))
