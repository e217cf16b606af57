import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from padloom.cli import app
from padloom.demo import SAMPLES
from tests.helpers import jsonl, losses, write
from tests.plain_hbert import random_row

TINY = str(SAMPLES / "tokenizer")


def demo(*arguments):
    return CliRunner().invoke(app, ["demo", *arguments])


def test_a_users_sentences_with_options():
    write("mine.tsv", "review\tstars\n" + "a lovely lamp\t4.5\nan awful tent\t1\n" * 8)
    options = ["--option", "text_key=review", "--option", "label_key=stars", "--option", "max_length=4"]
    result = demo("--format", "sentence", "--data", "mine.tsv", "--tokenizer", TINY, *options)
    assert re.search(r"input_ids +│ \(8, 4\)", result.stdout) and re.search(r"labels.*float32", result.stdout)
    ((before, after),) = losses(result.stdout)
    assert after < before


@pytest.mark.slow
def test_a_users_pages():
    write("mine", jsonl(random_row(seed, seq_len=16, layers=1 + seed % 4) for seed in range(8)))
    bert = "google-bert/bert-base-uncased"
    result = demo("--format", "hbert", "--data", "mine", "--tokenizer", bert, "--option", "max_seq_len=16")
    ((before, after),) = losses(result.stdout)
    assert after < before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--format", "sentence", "--data", "a.csv", "--tokenizer", TINY], "Error: a.csv:1: there is no column"),
        (["--format", "sentence", "--data", "b.csv", "--tokenizer", TINY], "Error: No data file matches b.csv"),
        (["--format", "hbert", "--data", "a.csv"], "Name it with --tokenizer"),
        (["--data", "a.csv"], "--data and --option need it"),
    ],
)
def test_a_mistake_gives_one_message(arguments, message):
    write("a.csv", "body,label\na,1\n")
    result = demo(*arguments)
    assert result.exit_code and isinstance(result.exception, SystemExit)
    assert message in result.stderr


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "padloom", "--help"], capture_output=True, text=True
    )
    assert "demo" in run.stdout
    assert not re.search(r"\| +(torch|datasets|transformers)$", run.stderr, re.MULTILINE)
