import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

import padloom
from padloom.cli import app
from padloom.demo import SAMPLES
from tests.helpers import FORMATS, config_class, jsonl, rows_of, sample, write
from tests.plain_hbert import random_row

TINY = SAMPLES / "tokenizer"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_every_option_is_a_flag_with_its_help(name):
    text = run("build", name, "--help").stdout
    for option in set(config_class(name).option_names()) - {"record_fn"}:
        assert re.search(rf"│ --{option.replace('_', '-')} +(--no-\S+ +)?\S+ +[\w\"]", text), option


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("hbert", ["--tokenizer", TINY, "--max-seq-len", 32]),
        ("sentence", ["--tokenizer", TINY, "--num-proc", 2]),
        ("sentiment", ["--split-ratios", 0.8]),
        ("vectors", []),
        ("articles", ["--tokenizer", TINY, "--topics", "home", "--topics", "shop"]),
    ],
)
def test_build_and_inspect(name, flags):
    assert run("build", name, "--data-dir", SAMPLES / name, "--output", "out", *flags).exit_code == 0
    assert rows_of(padloom.load_dataset("out")) == rows_of(built := sample(name))
    found = json.loads(run("inspect", name, "--data-dir", SAMPLES / name, "--json", "--html", "a.html", *flags).stdout)
    assert {split: figures["rows"] for split, figures in found["splits"].items()} == built.num_rows
    assert Path("a.html").read_text().startswith("<!DOCTYPE html>")


def test_files_by_split_lists_and_none():
    write("a.txt", "x\t007\n")
    write("b=1.txt", "x\t008\n")
    flags = [
        "--column-names",
        "sentence",
        "--column-names",
        "id",
        "--delim",
        "\\t",
        "--no-label-key",
        "--keep-columns",
        "id",
    ]
    run("build", "sentence", "--data-files", "train=a.txt", "dev=b=1.txt", "--output", "out", *flags)
    first, second = {"sentence": "x", "id": "007"}, {"sentence": "x", "id": "008"}
    assert rows_of(padloom.load_dataset("out")) == {"train": [first], "validation": [second]}
    run("build", "sentence", "--data-files", "a.txt", "b=1.txt", "--output", "out", "--replace", *flags)
    assert rows_of(padloom.load_dataset("out")) == {"train": [first, second]}


@pytest.mark.slow
def test_rows_are_decoded_with_a_tokenizer_that_the_load_does_not_need():
    write("rows", jsonl([random_row(0)]))
    assert "Give a tokenizer" in run("inspect", "hbert", "--data-files", "rows").stdout
    assert (
        "[CLS]"
        in run("inspect", "hbert", "--data-files", "rows", "--tokenizer", "google-bert/bert-base-uncased").stdout
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect sentence --data-files a.csv", "Error: a.csv:1: there is no column 'sentence'"),
        ("inspect sentence --data-files none.csv", "Error: No data file matches none.csv"),
        ("inspect sentence", "--data-files, --data-dir or --records"),
        ("inspect sentence a.csv", "needs a flag before it"),
        ("inspect sentense --data-files a.csv", "No such command"),
        ("inspect sentence --data-files a.csv test=a.csv", "the split of every file"),
        ("inspect sentence --data-files a.csv --max-length many", "--max-length"),
        ("inspect sentence --data-files a.csv --unlabelled skip", "unlabelled must be one of"),
        ("inspect sentence --data-files a.csv --text-key body --tokenizer ./none/here/", "Error: "),
        ("inspect sentence --data-files a.csv --text-key body --html none/a.html", "Error: [Errno 2]"),
        ("build sentence --data-files a.csv --text-key body --output a.csv", "Error: "),
        ("build sentence --data-files a.csv --text-key body --output what://x", "Error: Protocol not known"),
        ("publish . me/a", "is not a local export"),
    ],
)
def test_a_mistake_gives_one_message(arguments, message):
    write("a.csv", "body,label\na,1\n")
    result = run(*arguments.split())
    assert result.exit_code and isinstance(result.exception, SystemExit)
    assert message in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        ["--encoding", "a", "--encoding", "b"],
        ["--max-length", "5", "--no-max-length"],
        ["--label-key", "a", "--no-label-key"],
        ["--data-dir", "b"],
    ],
)
def test_a_flag_that_is_given_twice(flags):
    result = CliRunner().invoke(app, ["inspect", "sentence", "--data-dir", "a", *flags])
    assert result.exit_code == 2 and f"{flags[0]} is given more than once" in result.output
