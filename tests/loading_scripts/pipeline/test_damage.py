"""Stored data that has changed gives an error or a rebuild, and never other rows."""

import io
import os
import pickle
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from torchdata.stateful_dataloader import StatefulDataLoader

import padloom
from loading_scripts.pipeline import cache_folder
from padloom.demo import SAMPLES
from tests.helpers import ROOT, refusal, rows_of, sample, sentences, write


def flipped(data, rng, start=0, end=None):
    changed = bytearray(data)
    changed[rng.randrange(start, end or len(data))] ^= 1 << rng.randrange(8)
    return bytes(changed)


@pytest.mark.slow
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("pattern", ["train*.parquet", "record.json", "tokenizer.json"])
def test_a_flipped_bit_in_an_export_is_an_error(pattern, streaming):
    padloom.export(sample("sentence"), "out")
    path, rng = next(Path("out").rglob(pattern)), random.Random(0)
    whole = path.read_bytes()
    for trial in range(20):
        path.write_bytes(flipped(whole, rng))
        message = refusal(
            lambda at: rows_of(padloom.load_dataset("out", streaming=streaming, cache_dir=at)), f"c{trial}"
        )
        assert message.startswith(f"{path} is not what was exported")
    assert "is not what was exported" in refusal(padloom.publish, "out", "me/never-reached")
    padloom.export(sample("sentence"), "out")
    assert rows_of(padloom.load_dataset("out", streaming=streaming)) == rows_of(sample("sentence"))


@pytest.mark.parametrize("options", [{}, {"columns": ["sentence"]}])
def test_page_checksums_guard_format_version_1_and_stock_options(options):
    path = next(Path(shutil.copytree(ROOT / "tests/exports/version-1", "old")).rglob("train*"))
    path.write_bytes(path.read_bytes().replace(b"lamp", b"lamb"))
    with pytest.raises(Exception, match=r"not what was exported|CRC checksum"):
        list(padloom.load_dataset("old", split="train", streaming=True, **options))


def test_a_flipped_bit_in_checksummed_parquet_never_gives_other_rows():
    rng, file = random.Random(0), io.BytesIO()
    texts = [rng.randbytes(20).hex() for _ in range(500)]
    pq.write_table(pa.table({"sentence": texts}), file, write_page_checksum=True, compression="none")
    for _ in range(20):
        damaged = flipped(file.getvalue(), rng, 200, 20_000)
        assert "truncated or damaged" in refusal(sentences, "a.parquet", damaged, label_key=None)


@pytest.mark.parametrize(
    ("pattern", "old", "new"),
    [
        ("*train.arrow", b"lamp", b"lamb"),
        ("dataset_info.json", b"negative", b"positive"),
        ("padloom.json", b"160", b"161"),
    ],
)
def test_a_cache_file_that_was_written_to_is_rebuilt(pattern, old, new, own_cache):
    def load():
        splits = sample("sentence")
        return rows_of(splits), splits["train"].features, padloom.report(splits)

    before, path = load(), next(own_cache.rglob(pattern))
    stat, content = path.stat(), path.read_bytes()
    assert old in content
    with path.open("r+b") as file:
        file.write(content.replace(old, new))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert load() == before


def test_a_warm_open_reads_no_cache_file_and_a_copied_cache_is_kept(own_cache, monkeypatch):
    sample("sentence")
    shutil.copytree(own_cache, "copy")
    inode = next(Path("copy").rglob("*train.arrow")).stat().st_ino
    monkeypatch.setattr("loading_scripts.pipeline.steps.Pipeline.tables", None)
    assert os.stat(sample("sentence", cache_dir="copy")["train"].cache_files[0]["filename"]).st_ino == inode
    monkeypatch.setattr(cache_folder, "digest_of", None)
    assert len(sample("sentence", cache_dir="copy")["train"]) == len(sample("sentence")["train"]) == 160


def test_a_deleted_cache(own_cache):
    rows = sample("sentence")["train"].map(lambda row: row, keep_in_memory=True)
    elsewhere = pickle.loads(pickle.dumps(rows))
    shutil.rmtree(own_cache)
    assert padloom.tokenizer_of(rows).tokenize("lamp") == ["lamp"]
    with pytest.raises(FileNotFoundError, match="has been deleted"):
        padloom.tokenizer_of(elsewhere)
    with pytest.raises(FileNotFoundError, match="There is no tokenizer at"):
        padloom.load_tokenizer(SAMPLES / "gone")


@pytest.mark.parametrize("changed", ["a.csv", "b.csv"])
def test_a_file_that_changes_during_a_streams_pass(changed):
    content = "sentence,label\n" + f"{'x' * 1000},0\n" * 2500
    rows = iter(
        padloom.load_dataset("sentence", data_files=[write(n, content) for n in ("a.csv", "b.csv")], streaming=True)[
            "train"
        ]
    )
    next(rows)
    os.chmod("a.csv", 0o600)
    seen = {next(rows)["sentence"][0] for _ in range(1200)}
    write(changed, content.replace("x", "y"))
    assert refusal(lambda: seen.update(row["sentence"][0] for row in rows)).startswith(f"{changed} changed while")
    assert seen == {"x"}


def shuffled(seed=0):
    names = [write(f"{n}.csv", "sentence,label\n" + "".join(f"{n}{i},0\n" for i in range(10))) for n in "ab"]
    return (
        padloom.load_dataset("sentence", data_files=names, streaming=True)["train"]
        .shuffle(seed, buffer_size=4)
        .map(dict)
    )


def test_a_shuffled_stream_resumes_with_every_row():
    stream, again, other = (first := shuffled()), pickle.loads(pickle.dumps(first)), first.shuffle(1)
    stream.set_epoch(3)
    rows = iter(stream)
    done = [next(rows) for _ in range(7)]
    state, rest = stream.state_dict(), list(rows)
    again.load_state_dict(state)
    assert list(again) == rest and len(rest) == 13
    assert list(again) == done + rest
    other.load_state_dict(state)
    with pytest.raises(ValueError, match="same seed as before"):
        list(other)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_loader_resumes_a_shuffled_stream(workers):
    stream = shuffled()
    loader, again = (StatefulDataLoader(pickle.loads(pickle.dumps(stream)), 3, num_workers=workers) for _ in "ab")
    batches = iter(loader)
    next(batches), next(batches), next(batches)
    again.load_state_dict(loader.state_dict())
    assert [batch["sentence"] for batch in again] == [batch["sentence"] for batch in batches] != []


class Cleaner:
    _suffix = "!"

    def __init__(self):
        self._prefix = "<"

    @property
    def _both(self):
        return self._prefix, self._suffix

    def __call__(self, text):
        return text.join(self._both)


def test_a_callables_private_attributes_are_in_the_cache_key(monkeypatch):
    def result(function):
        rows = padloom.load_dataset(
            "sentiment", data_files=write("a.csv", "sentence,label\na,0\n"), process_fn=function
        )
        return padloom.tokenizer_of(rows).decode(rows["train"][0]["input_ids"])

    def marked(text):
        return text + marked._mark

    cleaner = Cleaner()
    assert result(cleaner) == "<a!"
    cleaner._prefix = ">"
    assert result(cleaner) == ">a!"
    monkeypatch.setattr(Cleaner, "_suffix", "?")
    assert result(cleaner) == ">a?"
    monkeypatch.setattr(Cleaner, "_both", property(lambda _: "()"))
    assert result(cleaner) == "(a)"
    for marked._mark in "12":
        assert result(marked) == f"a{marked._mark}"


SCRIPT = """
import glob, pathlib
import datasets
import pyarrow.csv

PREFIX = open("on" + "-import.txt").read()

class Own(datasets.GeneratorBasedBuilder):
    def _info(self):
        label = datasets.ClassLabel(names=pathlib.Path("in" + "-info.txt").read_text().split())
        return datasets.DatasetInfo(features=datasets.Features(text=datasets.Value("string"), label=label))

    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train", gen_kwargs={"paths": sorted(glob.glob("parts/*"))})]

    def _generate_examples(self, paths):
        suffix = pyarrow.csv.read_csv("native.csv").column_names[0]
        for path in paths:
            with open(path) as file:
                yield path, {"text": PREFIX + file.read() + suffix, "label": 0}
"""


@pytest.mark.slow
@pytest.mark.parametrize("num_proc", [None, 2])
def test_files_that_a_script_opens_by_itself(num_proc):
    def load():
        rows = padloom.load_dataset("own.py", split="train", num_proc=num_proc)
        return " ".join([*rows["text"], *rows.features["label"].names]), os.stat(
            rows.cache_files[0]["filename"]
        ).st_mtime_ns

    files = {
        "on-import.txt": "<",
        "in-info.txt": "x",
        "parts/1": "a",
        "parts/2": "b",
        "native.csv": ">\n",
        "own.py": SCRIPT,
    }
    for name, content in files.items():
        write(name, content)
    assert load() == load() and load()[0] == "<a> <b> x"
    for name, content, expected in [
        ("parts/2", "B", "<a> <B> x"),
        ("parts/3", "c", "<a> <B> <c> x"),
        ("on-import.txt", "(", "(a> (B> (c> x"),
        ("native.csv", ")\n", "(a) (B) (c) x"),
        ("in-info.txt", "y", "(a) (B) (c) y"),
    ]:
        write(name, content)
        assert load()[0] == expected
