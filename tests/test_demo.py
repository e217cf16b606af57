import re
import subprocess
import sys

import pytest
import torch
from typer.testing import CliRunner

import padloom
from collators import HBertCollator
from padloom.cli import app
from padloom.demo import SAMPLES
from padloom.demo.layered_model import LayeredModel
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


def test_the_layered_model_reads_the_tree(bert):
    """With only the root's tag as a target, the loss depends on the order and the parents of all below it."""
    rows = [random_row(seed, seq_len=8, labelled=False) for seed in range(20)]
    row = next(row for row in rows if row["node_num"][1] > 1 and row["text_num"][2] > 2)
    row["node_labels"][1] = 150
    dataset = padloom.load_dataset("hbert", data_files=write("a", jsonl([row, *rows])), max_seq_len=8, split="train")
    collator = HBertCollator(bert, max_length=8, mlm=False)
    torch.manual_seed(0)
    model = LayeredModel(len(bert), width=16).double()
    torch.nn.init.normal_(model.head.weight)

    def loss(*features):
        return model(**collator(features))["loss"].item()

    page = dataset[0]
    others = [other for other in dataset if other != page][:3]
    assert loss(*others[:2], page, others[2]) == pytest.approx(loss(page), abs=1e-9)
    reordered = page | {
        "position": [layer[::-1] if depth == 2 else layer for depth, layer in enumerate(page["position"])]
    }
    assert loss(reordered) != pytest.approx(loss(page), abs=1e-6)
    slots = [page["waiting_mask"][0], *([0, 0, *mask[:1:-1]] for mask in page["waiting_mask"][1:])]
    assert loss(page | {"waiting_mask": slots}) != pytest.approx(loss(page), abs=1e-6)
