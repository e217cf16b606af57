"""The format of docs/extending.md, installed as a package of its own."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
import torch
from transformers import Trainer, TrainingArguments
from typer.testing import CliRunner

import padloom
from collators import SentenceCollator
from loading_scripts.core.builder import FileBuilder
from padloom.cli import app
from padloom.demo import SAMPLES
from padloom.formats import registry
from tests.cluster import running_cluster
from tests.families import tiny_model
from tests.helpers import ROOT, delimited, refusal, rows_of, three_ways, write
from tests.scripts import own_field

PAGE = (ROOT / "docs/extending.md").read_text()
MODULE, PROJECT = (re.search(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("py", "toml"))
RECORDS = [{"query": f"Good lamp {n} " * (1 + n % 5), "passage": f"bad tent {n}"} for n in range(3000)]
TINY = str(SAMPLES / "tokenizer")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    write(source / "searches.py", MODULE)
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
    return padloom.load_dataset("searches", data_files="pairs.csv", tokenizer=TINY, max_unknown_share=1, **options)


@pytest.mark.slow
def test_the_example_is_short():
    assert len(MODULE.splitlines()) <= 45


@pytest.mark.slow
def test_cached_streamed_and_in_two_processes(tiny):
    expected = [{"input_ids": tiny.encode(r["query"]), "passage_input_ids": tiny.encode(r["passage"])} for r in RECORDS]
    assert list(load(num_proc=2)["train"]) == list(load(streaming=True)["train"]) == expected
    assert load()["train"].cache_files == load()["train"].cache_files != load(lowercase=True)["train"].cache_files
    assert sum(load(split_ratios="9/1").num_rows.values()) == len(RECORDS)


def test_loaders_use_its_collator_and_the_fast_fetch():
    rows = load()
    loader = padloom.make_loaders(rows, 4, shuffle=False, group_by_length=False)["train"]
    assert next(iter(loader))["passage_input_ids"].tolist() == rows["train"][:4]["passage_input_ids"]
    batch = rows["train"].__getitems__([0, 1])
    loader.collate_fn(batch)
    assert batch.unread_columns is not None


def test_check():
    class Reward(torch.nn.Embedding):
        def forward(self, input_ids, attention_mask, passage_input_ids, passage_attention_mask):
            return {"loss": (self.weight[passage_input_ids].mean() - self.weight[input_ids].mean()).sigmoid()}

    class Partial(Reward):
        def forward(self, input_ids, attention_mask): ...

    rows = load()
    collator = padloom.make_loaders(rows, 4)["train"].collate_fn
    trainers = (Trainer(kind(200, 1), TrainingArguments("out"), collator, rows["train"]) for kind in (Reward, Partial))
    assert [[problem.kind for problem in padloom.check(trainer)] for trainer in trainers] == [[], ["dropped column"]]


def test_the_command_line_inspects_and_exports():
    def run(command, *flags):
        files = ["--data-files", "pairs.csv", "--tokenizer", TINY, "--max-unknown-share", "1"]
        return CliRunner().invoke(app, [command, "searches", *files, *flags], catch_exceptions=False).stdout

    found = json.loads(run("inspect", "--json", "--max-length", "5"))
    assert (found["format"], found["batch_shapes"]["passage_input_ids"]) == ("searches", [8, 5])
    assert found["splits"]["train"]["cut_or_left_out"]["query texts truncated"] > 2000
    for flag, value in (("--lowercase", True), ("--no-lowercase", False)):
        run("build", "--output", "out", flag)
        assert padloom.report(padloom.load_dataset("out")).options["lowercase"] is value
    assert rows_of(padloom.load_dataset("out")) == rows_of(load())
    assert "from searches import SearchCollator" in Path("out/README.md").read_text()


@pytest.mark.slow
def test_a_cluster_build(tmp_path):
    from padloom import cluster

    with running_cluster(tmp_path, s3=False) as running:
        options = {"data_files": "pairs.csv", "tokenizer": TINY, "max_unknown_share": 1, "shard_bytes": 50_000}
        cluster.build("searches", output="out", scheduler=running.address, **options)
    assert rows_of(padloom.load_dataset("out")) == rows_of(load())


def test_registering_by_hand():
    import searches

    padloom.register_format(replace(searches.FORMAT, name="duels"))
    assert padloom.report(padloom.load_dataset("duels", data_files="pairs.csv", tokenizer="bytes")).format == "duels"
    with pytest.raises(ValueError, match="has a format 'sentence' itself"):
        padloom.register_format(replace(searches.FORMAT, name="sentence"))


def test_a_script_without_a_format_gets_no_collator_of_ours():
    rows = padloom.load_dataset(write("mine.py", MODULE), data_files="pairs.csv", tokenizer="bytes")
    with pytest.raises(ValueError, match="No collator is known for mine"):
        padloom.make_loaders(rows, 4)
    assert padloom.inspect(rows).splits["train"].rows == len(RECORDS)


def test_the_second_side_has_the_guard_and_is_padded_on_the_left(tiny):
    write("odd.csv", delimited([{"query": "good lamp " * 50, "passage": "한 국 어 말 글 뜻"}]))
    message = refusal(padloom.load_dataset, "searches", data_files="odd.csv", tokenizer=TINY)
    assert "of the tokens of the passage texts in 'odd.csv' are the unknown token" in message
    tiny.padding_side = "left"
    rows = [{"input_ids": [5], "passage_input_ids": [6]}, {"input_ids": [5], "passage_input_ids": [7, 8]}]
    batch = registry.format_named("searches").collator(tiny)(rows)
    assert batch["passage_input_ids"].tolist() == [[0, 6], [7, 8]]
    assert batch["passage_attention_mask"].tolist() == [[0, 1], [1, 1]]


def test_the_tools_see_both_sides():
    sizes = [(n * 7) % 40 + 1 for n in range(40)]
    write("pairs.csv", delimited([{"query": "lamp", "passage": "tent " * size} for size in sizes]))
    rows = load()
    found = padloom.inspect(rows, batch_size=40)
    train, real = found.splits["train"], 3 * 40 + sum(sizes) + 2 * 40
    assert (train.median_length, found.duplicates["train"].count) == (22.5, 0)
    assert train.padding_share == pytest.approx(1 - real / (40 * (3 + 42))) and "tent" in str(found)
    loader = padloom.make_loaders(rows, 4, group_by_length=True)["train"]
    assert sorted(batch["passage_input_ids"].shape[1] for batch in loader) == list(range(6, 43, 4))
    model = tiny_model("bert", "SequenceClassification")
    model.config.max_position_embeddings = 41
    trainer = Trainer(model, TrainingArguments("out", remove_unused_columns=False), loader.collate_fn, rows["train"])
    assert "has a row of 42 tokens" in str(padloom.check(trainer))


def test_several_columns_of_labels():
    import searches

    padloom.register_format(replace(searches.FORMAT, name="judged", labels=["first", "second"]))
    write("a.csv", "query,passage,first,second\na,b,x,y\nc,d,x,z\n")
    rows = padloom.load_dataset("judged", data_files="a.csv", tokenizer="bytes", keep_columns=["first", "second"])
    assert padloom.inspect(rows).splits["train"].labels == {"first: x": 2, "second: y": 1, "second: z": 1}


@pytest.mark.slow
def test_a_format_with_a_field_of_its_own(tiny):
    padloom.register_format(own_field.FORMAT)
    (rows,) = three_ways("own_field", data_files="pairs.csv", tokenizer=TINY).values()
    assert rows == [r | {ids: tiny.encode(r[side]) for side, ids in own_field.SIDES.items()} for r in RECORDS]
    assert own_field.SearchCollator(tiny)(rows[:2])["passage_attention_mask"].all()


class Lengths(FileBuilder):
    def _info(self):
        return datasets.DatasetInfo(features=datasets.Features(length=datasets.Value("int32")))

    def tables(self, shard, counts):
        for _, lines in shard.lines():
            counts.losses["left out as short"] += sum(len(line) < 20 for line in lines)
            yield pa.table({"length": [len(line) for line in lines if len(line) >= 20]})


def test_a_format_whose_files_are_not_records():
    padloom.register_format(padloom.Format("lengths", Lengths, SentenceCollator, ids=None))
    lengths = [len(line) for line in Path("pairs.csv").read_text().splitlines(keepends=True)]
    assert three_ways("lengths", data_files="pairs.csv") == {"train": [{"length": n} for n in lengths[1:]]}
    report = padloom.report(padloom.load_dataset("lengths", data_files="pairs.csv"))
    assert report.splits["train"].losses == {"left out as short": 1}
