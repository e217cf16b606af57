import getpass
import os
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import datasets
import fsspec
import pytest
import yaml
from huggingface_hub import DatasetCard
from markdown_it import MarkdownIt
from transformers import AutoTokenizer

import padloom
from loading_scripts.core.seals import sealed, unsealed
from padloom.demo import SAMPLES
from padloom.fetch.dataset import FastDataset
from padloom.sharing import files
from tests.helpers import FORMATS, ROOT, jsonl, rows_of, sample, sentences, write
from tests.plain_datasets import as_published, load_without_padloom


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def texts(folder):
    return list(datasets.load_dataset(folder, split="train")["sentence"])


def words(*names):
    return sentences("in.csv", "sentence,label\n" + "".join(f"{name},0\n" for name in names))


@pytest.mark.slow
@pytest.mark.parametrize("release", ["current", "3.6"])
def test_plain_datasets_loads_the_same_rows_and_features(release, request):
    python = sys.executable if release == "current" else request.getfixturevalue("python3")
    built = {name: sample(name) for name in FORMATS}
    for name, splits in built.items():
        padloom.export(splits, f"out/{name}")
    loaded = load_without_padloom(python, [f"out/{name}" for name in built], os.environ)
    assert loaded == list(map(as_published, built.values()))


@pytest.mark.parametrize("name", FORMATS)
def test_padloom_gets_all_of_it_back_and_the_cards_lines_run(name, tmp_path):
    built = sample(name)
    padloom.export(built, "path/to/this/folder", license="cc0-1.0")
    for options in ({"streaming": True}, {}):
        loaded = padloom.load_dataset("path/to/this/folder", **options)
        assert rows_of(loaded) == rows_of(built)
        assert [split.features for split in loaded.values()] == [split.features for split in built.values()]
        assert padloom.report(loaded).splits["train"].counts == padloom.report(built).splits["train"].counts
    assert type(loaded["train"]) is FastDataset
    if name != "vectors":
        assert padloom.tokenizer_of(loaded).get_vocab() == padloom.tokenizer_of(built).get_vocab()

    card = DatasetCard.load("path/to/this/folder/README.md")
    assert card.data.license == "cc0-1.0" and f"`{name}` rows" in card.text and "format version 2" in card.text
    assert f"| `train` | {len(built['train'])} |" in card.text
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1], namespace)
    assert {len(value) for value in namespace["batch"].values()} == {2 if name == "preference" else 1}


def test_streams_packed_rows_shards_and_urls(monkeypatch, tmp_path):
    monkeypatch.setattr(files, "SHARD_BYTES", 1)
    big = words(*range(9000))
    padloom.export(big.shuffle(seed=0), "big")
    assert len(list(Path("big").rglob("*.parquet"))) == 3
    assert texts("big") == list(big.shuffle(seed=0)["sentence"])
    padloom.export(sample("sentence", streaming=True), "streamed")
    assert rows_of(padloom.load_dataset("streamed")) == rows_of(sample("sentence"))
    padloom.export(padloom.pack(sample("articles"), 512), f"memory://{tmp_path.name}")
    assert b"packed=True" in fsspec.filesystem("memory").cat(f"{tmp_path.name}/README.md")


def test_no_path_user_name_or_token_goes_along(tmp_path):
    home = Path(shutil.copytree(SAMPLES, tmp_path / "home-of-someone"))
    write(home / "hbert/bad.html", b"\xff" * 9)
    write(home / "hbert/notes.txt", "")
    tokenizer = AutoTokenizer.from_pretrained(home / "tokenizer", token="hf_secret", cache_dir=home)
    loads = [
        padloom.load_dataset("sentence", data_dir=home / "sentence", tokenizer=tokenizer, token="hf_secret"),
        padloom.load_dataset("hbert", "html", data_dir=home / "hbert", tokenizer=home / "tokenizer", bad_pages="skip"),
        sample("sentiment", tokenizer=home / "a.model", vocab_size=70),
    ]
    for splits in loads:
        padloom.export(splits, "out", replace=True)
        everything = b"".join(contents("out").values()).decode("latin-1")
        for secret in ("someone", "hf_secret", str(tmp_path), str(SAMPLES), f"/{getpass.getuser()}"):
            assert secret not in everything
        assert padloom.tokenizer_of(padloom.load_dataset("out"))("a") == padloom.tokenizer_of(splits)("a")


def test_users_text_stays_text_in_the_card():
    names = [
        "<img src=x>",
        "a\n---\nlicense: mit",
        "```\n# b",
        "[c](http://x)",
        "yes",
        "d\x85e\x1b[2J",
        "{{ f }}",
        "한",
    ]
    content = jsonl({"```\n<b>": "x", "label": name} for name in names)
    rows = sentences("a.jsonl", content, text_key="```\n<b>")
    for _ in range(2):
        padloom.export(rows, "out")
    card = DatasetCard.load("out/README.md")
    assert card.data.license is None and "\x1b" not in card.content
    assert datasets.load_dataset("out")["train"].features["label"].names == sorted(names)
    page = MarkdownIt().render(card.text)
    assert not re.search("<(img|a|b|h1)[ >]", page) and "&lt;img src=x&gt;" in page and "한" in page


def test_a_new_export_replaces_only_padlooms_own_files_and_text():
    write("out/README.md", "---\nlanguage: [en]\nlicense: mit\n---\n# Mine\n")
    write("out/train.csv", "mine")
    padloom.export(words("old"), "out")
    assert texts("out") == ["old"]
    (old,) = Path("out/__data__").iterdir()
    write(old / "notes.txt", "mine")
    write("out/README.md", Path("out/README.md").read_text() + "\nMore of mine.\n")

    padloom.export(words("new"), "out")
    assert texts("out") == ["new"]
    assert contents(old) == {"notes.txt": b"mine"} and Path("out/train.csv").read_text() == "mine"
    card = DatasetCard.load("out/README.md")
    assert (card.data.language, card.data.license) == (["en"], "mit")
    assert card.text.startswith("# Mine") and card.text.endswith("More of mine.\n") and card.text.count("### Use") == 1


def test_another_datasets_card_is_refused():
    write(
        "out/README.md", "---\n" + yaml.dump({"configs": [{"config_name": "default", "data_files": "a.csv"}]}) + "---\n"
    )
    before = contents("out")
    with pytest.raises(ValueError, match="data that padloom did not write"):
        padloom.export(words("a"), "out")
    assert contents("out") == before


def test_a_failed_export_leaves_the_version_before():
    padloom.export(words("old"), "out")
    before = contents("out")
    content = "sentence,label\n" + f"{'x' * 100},0\n" * 30_000 + "cut\n"
    with pytest.raises(padloom.FormatError):
        padloom.export(sentences("a.csv", content, streaming=True, label_names=[0]), "out")
    assert contents("out") == before


def test_files_without_their_card_do_not_load():
    padloom.export(words("a"), "out")
    os.remove("out/README.md")
    with pytest.raises(FileNotFoundError):
        datasets.load_dataset("out")


def test_a_record_cannot_have_other_files_deleted():
    padloom.export(words("a"), "out")
    (path,) = Path("out").rglob("record.json")
    path.write_bytes(sealed(unsealed(path.read_bytes()) | {"files": ["../../../in.csv"]}))
    with pytest.raises(ValueError, match="outside its export"):
        padloom.export(words("b"), "out")
    assert Path("in.csv").exists()


def test_other_splits_are_not_lost():
    splits = sample("sentence")
    padloom.export(splits["train"], "out")
    before = contents("out")
    with pytest.raises(ValueError, match=r"holds 'train', which a version with only 'test' would delete.*replace=True"):
        padloom.export(splits["test"], "out")
    assert contents("out") == before
    padloom.export(splits, "out")
    padloom.export(splits["test"], "out", replace=True)
    assert list(padloom.load_dataset("out")) == ["test"]


EXPORTER = """
import os, signal, sys, padloom
from padloom.sharing import files

if sys.argv[1] == "killed":
    files.digests_of = lambda path: os.kill(os.getpid(), signal.SIGKILL)
versions = [padloom.load_dataset("sentence", data_files=f"{name}.csv") for name in "ab"]
print(flush=True), sys.stdin.read()
for turn in range(int(sys.argv[2]), 30):
    padloom.export(versions[turn % 2], "out")
"""


@pytest.mark.slow
def test_exports_at_once_take_turns_and_a_killed_ones_draft_is_cleared():
    def run(*jobs):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started = [subprocess.Popen([sys.executable, "-c", EXPORTER, *job], **pipes) for job in jobs]
        for process in started:
            process.stdout.readline()
        for process in started:
            process.stdin.close()
        return [process.wait() for process in started]

    for name in "ab":
        write(f"{name}.csv", f"sentence,label\n{name},0\n")
    assert run(["killed", "0"]) == [-9] and list(Path("out").glob(".padloom-*/*.parquet"))
    assert run(["whole", "0"], ["whole", "1"]) == [0, 0]
    assert texts("out") == ["b"] and len(list(Path("out").rglob("*.parquet"))) == 1
    assert not list(Path("out").glob(".padloom-*"))


@pytest.mark.slow
def test_a_remote_lock_is_waited_for_unless_it_is_abandoned(tmp_path):
    memory, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.pipe(f"{url}/.padloom.lock", str(time.time()).encode())
    with ThreadPoolExecutor(1) as thread:
        export = thread.submit(padloom.export, words("a"), url)
        assert not wait([export], timeout=1).done and not memory.exists(f"{url}/README.md")
        memory.pipe(f"{url}/.padloom.lock", str(time.time() - 1000).encode())
    assert list(padloom.load_dataset(url)["train"]["sentence"]) == ["a"] and not memory.exists(f"{url}/.padloom.lock")


@pytest.mark.slow
@pytest.mark.parametrize("release", ["current", "3.6"])
def test_many_shards_and_many_classes_load_with_plain_datasets(release, request, monkeypatch):
    python = sys.executable if release == "current" else request.getfixturevalue("python3")
    monkeypatch.setattr(files, "SHARD_BYTES", 1)
    monkeypatch.setattr(files, "SHARDS_PER_FOLDER", 2)
    monkeypatch.setattr("padloom.fetch.tables.MOST_ROWS", 1)
    content = "sentence,label\n" + "".join(f"a,class {n}\n" for n in range(7))
    names = [f"class {n}" for n in range(100_000)]
    built = {"train": sentences("a.csv", content, label_names=names, tokenizer="bytes")}
    padloom.export(built, "out")
    assert max(Counter(path.parent for path in Path("out").rglob("*.parquet")).values()) == 2
    assert Path("out/README.md").stat().st_size < 20_000
    assert load_without_padloom(python, ["out"], os.environ) == [as_published(built)]
    assert padloom.load_dataset("out")["train"].features == built["train"].features


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_version_opens_whole(version):
    """Never write these fixtures again: they stand for what users have stored."""
    loaded = padloom.load_dataset(shutil.copytree(ROOT / f"tests/exports/version-{version}", "old"))
    assert rows_of(loaded) == {
        "train": [
            {"sentence": "lamp", "input_ids": [2, 149, 3], "token_type_ids": [0, 0, 0], "label": 1},
            {"sentence": "a tent", "input_ids": [2, 59, 3], "token_type_ids": [0, 0, 0], "label": 0},
        ],
        "test": [{"sentence": "a", "input_ids": [2, 59, 3], "token_type_ids": [0, 0, 0]}],
    }
    assert loaded["train"].features["label"].names == ["bad", "good"]
    assert padloom.tokenizer_of(loaded).decode([2, 149, 3]) == "[CLS] lamp [SEP]"
    report = padloom.report(loaded)
    assert (report.format, report.options["max_length"], report.splits["train"].losses) == (
        "sentence",
        3,
        {"truncated": 1},
    )

    write(
        "old/README.md",
        Path("old/README.md").read_text().replace(f"format version {version}, in", "format version 9, in"),
    )
    with pytest.raises(ValueError, match="needs a newer padloom"):
        padloom.load_dataset("old", cache_dir="elsewhere")
