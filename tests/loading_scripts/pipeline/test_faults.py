"""Builds that are killed, starved or raced, and caches that are damaged afterwards."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import fsspec
import pytest

import padloom
from padloom.demo import SAMPLES
from tests.helpers import refusal, write

pytestmark = pytest.mark.slow

TEXTS = [f"text {number} " + "lamp " * 20 for number in range(30_000)]
FAULTY = """
import os, resource, signal, sys, time
import padloom

def process(text):
    if text.startswith("text 29999 ") and os.environ.get("FAULT"):
        os.kill(os.getpgrp(), getattr(signal, os.environ["FAULT"]))
        time.sleep(1)
    return text

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
if size := os.environ.get("DISK"):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size), int(size)))
rows = padloom.load_dataset("sentiment", data_files="a.csv", process_fn=process, split="train", **eval(sys.argv[1]))
print(len(rows), rows[-1]["sentence"].split()[1], padloom.tokenizer_of(rows).decode(rows[-1]["input_ids"]).split()[1])
"""
WHOLE = "30000 29999 29999\n"
PIECES = {"tokenizer": "model/pieces.model", "vocab_size": 30, "model_type": "char"}


@pytest.fixture
def start():
    """Starts a load in a process group of its own, and ends what is left of that afterwards."""
    write("a.csv", "sentence,label\n" + "".join(f"{text},1\n" for text in TEXTS))
    write("load.py", FAULTY)
    started = []

    def start(options, **environment):
        log = open(f"log{len(started)}", "w+")  # noqa: SIM115 - A pipe would stay open in orphaned workers.
        command = [sys.executable, "-B", "load.py", repr(options)]
        environment = os.environ | environment | {"HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}
        started.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True))
        started[-1].log = log
        return started[-1]

    yield start
    for process in started:
        process.log.close()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def outcome(process):
    process.wait(timeout=120)
    return Path(process.log.name).read_text()


@pytest.mark.parametrize(
    ("fault", "options", "sign"),
    [
        ({"FAULT": "SIGKILL"}, {"num_proc": 2}, None),
        ({"FAULT": "SIGINT"}, {}, "KeyboardInterrupt"),
        ({"DISK": "1000000"}, {}, f"OSError: [Errno {errno.EFBIG}]"),
        ({"FAULT": "SIGKILL"}, PIECES, None),
        ({"DISK": "100000"}, PIECES, f"OSError: [Errno {errno.EFBIG}]"),
    ],
    ids=["killed", "interrupted", "disk full", "killed in training", "disk full in training"],
)
def test_the_next_load_after_a_fault_just_works(start, fault, options, sign, own_cache):
    failed = start(options, **fault)
    output = outcome(failed)
    if sign:
        assert failed.returncode and f"\n{sign}" in output.rpartition("Traceback")[2]
    else:  # It was killed in the middle of its work, and had no chance to clear up.
        assert failed.returncode == -signal.SIGKILL and WHOLE not in output
        assert list(own_cache.rglob("sentencepiece-*.lock" if "vocab_size" in options else "*.incomplete/*.arrow"))
    assert not list(own_cache.rglob("dataset_info.json")) and not list(Path().glob("model/*"))
    assert outcome(start(options | {"num_proc": 1})).endswith(WHOLE)
    assert len(list(own_cache.rglob("*.arrow"))) == 1


def test_four_processes_load_at_once(start, own_cache):
    assert [outcome(process)[-len(WHOLE) :] for process in [start(PIECES) for _ in range(4)]] == [WHOLE] * 4
    assert len(list(own_cache.rglob("*.arrow"))) == 1
    assert os.listdir("model") == ["pieces.model"]


@pytest.mark.parametrize("pattern", ["*.arrow", "dataset_info.json", "padloom.json", "tokenizer.json", "*digests/*"])
@pytest.mark.parametrize("kept", [0, 0.9, None])
def test_a_cut_or_deleted_cache_file_is_rebuilt(pattern, kept, own_cache):
    def load():
        rows = padloom.load_dataset("sentence", data_dir=SAMPLES / "sentence", tokenizer=SAMPLES / "tokenizer")
        return {name: split.to_list() for name, split in rows.items()}, padloom.tokenizer_of(rows).get_vocab()

    before = load()
    file = next(own_cache.rglob(pattern))
    file.unlink() if kept is None else os.truncate(file, int(kept * file.stat().st_size))
    assert load() == before


def test_a_remote_file_without_a_version_is_refused_if_it_changes_during_the_build(tmp_path):
    url, memory = f"memory://{tmp_path.name}/a.csv", fsspec.filesystem("memory")
    memory.pipe(url, b"sentence,label\nold,1\n")

    def change(text):
        fsspec.filesystem("memory").pipe(url, b"sentence,label\nnew,1\n")
        return text

    assert "changed while" in refusal(padloom.load_dataset, "sentiment", data_files=url, process_fn=change)


@pytest.mark.parametrize("name", ["hbert", "sentence", "sentiment", "vectors", "articles"])
def test_nothing_is_written_beside_the_data(name, tmp_path):
    data = Path(shutil.copytree(SAMPLES, tmp_path / "data"))
    paths = [data, *data.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    # The mode does not stop root, but a folder's mtime shows any file that came or went.
    before = [path.stat().st_mtime_ns for path in paths]
    options = {} if name == "vectors" else {"tokenizer": data / "tokenizer"}
    config = "html" if name == "hbert" else None
    for way in ({}, {"streaming": True}):
        assert list(padloom.load_dataset(name, config, data_dir=data / name, split="train", **options, **way))
    assert [path.stat().st_mtime_ns for path in paths] == before
