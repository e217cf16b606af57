import functools
import os
import signal
from pathlib import Path

import datasets
import fsspec
import pytest
from distributed import Client
from typer.testing import CliRunner

import padloom
from padloom import cluster as padloom_cluster
from padloom.cli import app
from padloom.demo import SAMPLES
from tests.cluster import running_cluster
from tests.helpers import FORMATS, jsonl, refusal, rows_of, sample, write
from tests.plain_hbert import random_row

pytestmark = pytest.mark.slow

TINY = SAMPLES / "tokenizer"
LINES = "sentence,label\n" + "".join(f"text {number},{'abc'[number // 400]}\n" for number in range(1000))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        with Client(running.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield running


def build(cluster, name, **options):
    return padloom_cluster.build(name, **{"output": "out", "scheduler": cluster.address, "shard_bytes": 1000} | options)


def shards():
    return {path: path.stat().st_mtime_ns for path in Path("out").glob("__data__/*/*.parquet")}


def assert_same_load(built, output="out"):
    loaded = padloom.load_dataset(output)
    assert rows_of(loaded) == rows_of(built)
    assert [split.features for split in loaded.values()] == [split.features for split in built.values()]
    reports = padloom.report(loaded), padloom.report(built)
    assert [split.counts for split in reports[0].splits.values()] == [
        split.counts for split in reports[1].splits.values()
    ]


@pytest.mark.parametrize("name", FORMATS)
def test_the_command_gives_the_rows_of_a_local_build(cluster, name):
    flags = {"hbert": ["--max-seq-len", "32"], "sentiment": ["--split-ratios", "0.8"]}.get(name, [])
    flags += ["--chat-template", str(SAMPLES / "template.jinja")] if name in ("chat", "preference") else []
    flags += [] if name in ("sentiment", "vectors") else ["--tokenizer", str(TINY)]
    flags += ["--output", "out", "--scheduler", cluster.address, "--shard-megabytes", "0.001"]
    result = CliRunner().invoke(app, ["build", name, "--data-dir", str(SAMPLES / name), *flags], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert_same_load(built := sample(name))
    assert len(shards()) > len(built) or name == "qa"  # Its samples are single JSON objects.
    if name != "vectors":
        assert padloom.tokenizer_of(padloom.load_dataset("out")).get_vocab() == padloom.tokenizer_of(built).get_vocab()


def test_rows_of_hbert_and_shards_without_rows(cluster):
    write("rows", jsonl([random_row(0)]) + "\n" * 3000 + jsonl([random_row(1)]))
    build(cluster, "hbert", data_files="rows")
    assert_same_load(padloom.load_dataset("hbert", data_files="rows"))


def test_a_bad_line_reaches_the_client(cluster):
    write("a.jsonl", jsonl({"sentence": None if number == 700 else "a", "label": 0} for number in range(1000)))
    assert refusal(build, cluster, "sentence", data_files="a.jsonl").startswith("a.jsonl:701: 'sentence' is null")
    assert not Path("out/README.md").exists()


def fault(flag, action, text):
    """A `process_fn` that strikes at one text while the file `flag` exists."""
    if text == "text 900" and os.path.exists(flag):
        if action == "kill":
            os.remove(flag)
            os.kill(os.getpid(), signal.SIGKILL)
        raise OSError("The disk is gone.")
    return text


def test_an_unfinished_build_does_not_load_and_a_rerun_skips_what_is_done(cluster):
    options = {"data_files": write("a.csv", LINES), "process_fn": functools.partial(fault, os.path.abspath("flag"), "")}
    write("flag", "")
    with pytest.raises(OSError, match="The disk is gone"):
        build(cluster, "sentiment", **options)
    with pytest.raises(FileNotFoundError):
        datasets.load_dataset("out")
    done = shards()
    os.remove("flag")
    build(cluster, "sentiment", **options)
    assert done and done.items() < shards().items()
    assert_same_load(padloom.load_dataset("sentiment", **options))

    write("a.csv", LINES.replace("text", "next"))
    build(cluster, "sentiment", **options)
    assert not done.keys() & shards().keys()
    assert_same_load(padloom.load_dataset("sentiment", **options))


def test_an_output_that_each_machine_has_for_itself_is_refused(cluster, tmp_path):
    with pytest.raises(OSError, match="an output that all machines share"):
        build(cluster, "sentence", data_files=write("a.csv", LINES), output=f"memory://{tmp_path.name}")


def test_from_s3_to_s3(cluster, monkeypatch):
    for name, value in cluster.s3_settings.items():
        monkeypatch.setenv(name, value)
    s3 = fsspec.filesystem("s3")
    s3.mkdir("bucket")
    s3.pipe("bucket/raw/train.csv", LINES.encode())
    build(cluster, "sentence", data_dir="s3://bucket/raw", tokenizer=TINY, output="s3://bucket/out", shard_bytes=4000)
    built = padloom.load_dataset("sentence", data_files=write("train.csv", LINES), tokenizer=TINY)
    assert_same_load(built, "s3://bucket/out")
    assert rows_of(padloom.load_dataset("s3://bucket/out", streaming=True)) == rows_of(built)


def test_a_killed_worker_loses_and_repeats_nothing(cluster):
    process_fn = functools.partial(fault, os.path.abspath(write("flag", "")), "kill")
    options = {"data_files": write("a.csv", LINES), "process_fn": process_fn}
    build(cluster, "sentiment", **options)
    assert [worker.poll() for worker in cluster.workers].count(-signal.SIGKILL) == 1
    cluster.add_worker()
    assert_same_load(padloom.load_dataset("sentiment", **options))
    assert [path.name for path in Path("out").rglob(".*")] == [".padloom.lock"]
