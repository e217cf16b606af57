import gc
import os
import pickle
import subprocess
import sys
import time

import datasets
import pytest
from datasets.arrow_reader import ArrowReader
from filelock import FileLock
from typer.testing import CliRunner

from loading_scripts.pipeline import cache_folder
from padloom.cli import app
from tests.helpers import sentences, write


def run(*arguments, answer=None):
    gc.collect()
    return CliRunner().invoke(app, ["cache", *arguments], input=answer).stdout


def build(name, days_ago=0):
    rows = sentences(name, f"text,label\n{name},0\n")
    rows.map(lambda row: {"x": 1})
    folder = os.path.dirname(rows.cache_files[0]["filename"])
    for marker in ("padloom.json", "padloom-last-use"):
        os.utime(f"{folder}/{marker}", (time.time() - days_ago * 86_400,) * 2)
    return folder


@pytest.mark.slow
def test_the_list_and_a_prune_that_asks_first(own_cache):
    old, _ = build("old.csv", 40), build("new.csv")
    datasets.load_dataset("csv", data_files="old.csv")
    write(f"{old}/notes.txt", "mine")
    others = {path for path in own_cache.rglob("*") if path.is_file() and old not in str(path)}
    first, second, total = run().splitlines()
    assert first.split()[-2:] == ["sentence", "new.csv"] and "old.csv" in second and total.startswith("2 builds")

    shown = run("prune", answer="n\n")
    assert "old.csv" in shown and "new.csv" not in shown and "old.csv" in run()
    assert "Removed 1 builds" in run("prune", answer="y\n")
    assert os.listdir(old) == ["notes.txt"] and all(path.exists() for path in others)
    assert "nothing to remove" in run("prune")
    assert sentences("old.csv", "text,label\nold.csv,0\n")[0]["sentence"] == "old.csv"


@pytest.mark.slow
def test_a_build_in_use_stays():
    build("a.csv")
    program = "import padloom; rows = padloom.load_dataset('sentence', data_files='a.csv')['train'].shuffle()"
    program += "; print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        user.stdout.readline()
        assert "nothing to remove" in run("prune", "--days", "0", "--yes")
        user.communicate(b"\n")
    assert "Removed 1 builds" in run("prune", "--days", "0", "--yes")


def test_what_a_killed_build_left_goes_unless_it_is_running(own_cache):
    folder = own_cache / f"sentence/default-{'a' * 32}"
    write(folder / "0.0.0.incomplete/rows.arrow", "x")
    with FileLock(folder / "0.0.0_builder.lock"):
        assert "nothing to remove" in run("prune")
    assert "0.0.0.incomplete" in run("prune", "--yes")
    assert not folder.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "step", [lambda rows: rows.map(dict, num_proc=2), lambda rows: pickle.loads(pickle.dumps(rows))]
)
def test_a_build_stays_while_rows_that_came_from_another_process_hold_it(step):
    rows = step(sentences("a.csv", "text,label\na,0\nb,1\n"))
    assert "nothing to remove" in run("prune", "--days", "0", "--yes")
    del rows
    assert "Removed 1 builds" in run("prune", "--days", "0", "--yes")


@pytest.mark.slow
@pytest.mark.parametrize(("owner", "moment"), [(cache_folder, "FileLock"), (ArrowReader, "read")])
def test_a_build_is_safe_before_it_is_locked_and_before_it_is_opened(owner, moment, monkeypatch):
    build("a.csv")
    stock, said = getattr(owner, moment), []

    def after_a_prune(*args, **kwargs):
        monkeypatch.setattr(owner, moment, stock)
        said.append(run("prune", "--days", "0", "--yes"))
        return stock(*args, **kwargs)

    monkeypatch.setattr(owner, moment, after_a_prune)
    assert len(sentences("a.csv", "text,label\na.csv,0\n")) == 1 and "nothing to remove" in said[0]
