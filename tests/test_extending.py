"""The format of docs/extending.md, installed as a package of its own."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from transformers import Trainer, TrainingArguments
from typer.testing import CliRunner

import padloom
from padloom.cli import app
from padloom.demo import SAMPLES
from padloom.formats import registry
from tests.cluster import running_cluster
from tests.helpers import ROOT, delimited, rows_of, write

PAGE = (ROOT / "docs/extending.md").read_text()
MODULE, PROJECT = (re.search(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("py", "toml"))
RECORDS = [{"chosen": f"Good lamp {n} " * (1 + n % 5), "rejected": f"bad tent {n}"} for n in range(3000)]
TINY = str(SAMPLES / "tokenizer")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    write(source / "preferences.py", MODULE)
    write(source / "pyproject.toml", PROJECT)
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target, source], check=True)
    return target


@pytest.fixture(autouse=True)
def installed(site, monkeypatch, own_cache):
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setattr(registry, "_formats", dict(registry._formats))
    write("pairs.csv", delimited(RECORDS))


def load(**options):
    return padloom.load_dataset("preferences", data_files="pairs.csv", tokenizer=TINY, max_unknown_share=1, **options)


def test_the_example_is_short():
    assert len(MODULE.splitlines()) <= 65


def test_cached_streamed_and_in_two_processes(tiny):
    expected = [
        r | {"input_ids": tiny.encode(r["chosen"]), "rejected_input_ids": tiny.encode(r["rejected"])} for r in RECORDS
    ]
    assert list(load(num_proc=2)["train"]) == list(load(streaming=True)["train"]) == expected
    assert load()["train"].cache_files == load()["train"].cache_files != load(lowercase=True)["train"].cache_files
    assert sum(load(split_ratios="9/1").num_rows.values()) == len(RECORDS)


def test_loaders_use_its_collator_and_the_fast_fetch():
    rows = load()
    loader = padloom.make_loaders(rows, 4, shuffle=False, group_by_length=False)["train"]
    assert next(iter(loader))["rejected_input_ids"].tolist() == rows["train"][:4]["rejected_input_ids"]
    batch = rows["train"].__getitems__([0, 1])
    loader.collate_fn(batch)
    assert batch.unread_columns is not None


def test_check():
    class Reward(torch.nn.Embedding):
        def forward(self, input_ids, attention_mask, rejected_input_ids, rejected_attention_mask):
            return {"loss": (self.weight[rejected_input_ids].mean() - self.weight[input_ids].mean()).sigmoid()}

    class Partial(Reward):
        def forward(self, input_ids, attention_mask): ...

    rows = load()
    collator = padloom.make_loaders(rows, 4)["train"].collate_fn
    trainers = (Trainer(kind(200, 1), TrainingArguments("out"), collator, rows["train"]) for kind in (Reward, Partial))
    assert [[problem.kind for problem in padloom.check(trainer)] for trainer in trainers] == [[], ["dropped column"]]


def test_the_command_line_inspects_and_exports():
    def run(command, *flags):
        files = ["--data-files", "pairs.csv", "--tokenizer", TINY, "--max-unknown-share", "1"]
        return CliRunner().invoke(app, [command, "preferences", *files, *flags], catch_exceptions=False).stdout

    found = json.loads(run("inspect", "--json", "--max-length", "5"))
    assert (found["format"], found["batch_shapes"]["rejected_input_ids"]) == ("preferences", [8, 5])
    assert found["splits"]["train"]["cut_or_left_out"]["texts truncated"] > 2000
    for flag, value in (("--lowercase", True), ("--no-lowercase", False)):
        run("build", "--output", "out", flag)
        assert padloom.report(padloom.load_dataset("out")).options["lowercase"] is value
    assert rows_of(padloom.load_dataset("out")) == rows_of(load())
    assert "from preferences import PreferenceCollator" in Path("out/README.md").read_text()


def test_a_cluster_build(tmp_path):
    from padloom import cluster

    with running_cluster(tmp_path, s3=False) as running:
        options = {"data_files": "pairs.csv", "tokenizer": TINY, "max_unknown_share": 1, "shard_bytes": 50_000}
        cluster.build("preferences", output="out", scheduler=running.address, **options)
    assert rows_of(padloom.load_dataset("out")) == rows_of(load())


def test_registering_by_hand():
    import preferences

    padloom.register_format(replace(preferences.FORMAT, name="duels"))
    assert padloom.report(padloom.load_dataset("duels", data_files="pairs.csv", tokenizer="bytes")).format == "duels"
    with pytest.raises(ValueError, match="has a format 'sentence' itself"):
        padloom.register_format(replace(preferences.FORMAT, name="sentence"))


def test_a_script_without_a_format_gets_no_collator_of_ours():
    rows = padloom.load_dataset(write("mine.py", MODULE), data_files="pairs.csv", tokenizer="bytes")
    with pytest.raises(ValueError, match="No collator is known for mine"):
        padloom.make_loaders(rows, 4)
    assert padloom.inspect(rows).splits["train"].rows == len(RECORDS)
