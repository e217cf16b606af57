import functools
import importlib
import os
import shutil
import sys
from pathlib import Path

import pytest
from fsspec.implementations.local import LocalFileSystem

import padloom
from loading_scripts.pipeline.cache_key import cache_key
from loading_scripts.sentence import Sentence
from padloom.demo import SAMPLES
from tests.helpers import refusal, sentences, write


def load(path="a.csv", **options):
    return padloom.load_dataset("sentence", data_files=path, split="train", **options)


def build_of(dataset):
    """Tells one written cache file from any other."""
    path = dataset.cache_files[0]["filename"]
    return path, os.stat(path).st_mtime_ns


def shout(row):
    return {"sentence": row["sentence"].upper()}


def edit_unseen(path, old, new):
    """Change a file and keep its size, inode and mtime."""
    before = os.stat(path)
    write(path, Path(path).read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.stat(path).st_size == before.st_size


@pytest.fixture(autouse=True)
def file(own_cache):
    write("a.csv", "sentence,label\nlamp,1\ntent,0\n")


def test_an_edit_rebuilds_and_no_map_is_stale():
    for old, new in (("lamp", "lamp"), ("lamp", "love"), ("love", "week"), ("week", "lamp")):
        edit_unseen("a.csv", old, new)
        assert load().map(shout)[0]["sentence"] == new.upper()


def test_each_option_has_its_own_cache_and_fingerprint(tiny, bert):
    variants = [
        {},
        {"tokenizer": tiny},
        {"tokenizer": bert},
        {"tokenizer": tiny, "max_length": 3},
        {"label_names": [1, 0]},
        {"label_names": [0, 1]},
        {"label_key": None},
    ]
    loads = [load(**options) for options in variants]
    assert len({build_of(rows) for rows in loads}) == len({rows._fingerprint for rows in loads}) == len(variants)


def test_an_edited_tokenizer_folder_rebuilds():
    shutil.copytree(SAMPLES / "tokenizer", "words")
    before = load(tokenizer="words").map(shout)["input_ids"]
    edit_unseen("words/vocab.txt", "lamp\n", "lump\n")
    after = load(tokenizer="words").map(shout)["input_ids"]
    assert after[0] == padloom.load_tokenizer("words")("lamp")["input_ids"] != before[0]


def test_nothing_else_rebuilds(tiny):
    first = load(tokenizer=tiny)
    built, mapped = build_of(first), build_of(first.map(shout))
    os.utime("a.csv", (0, 0))
    tiny(["a"], truncation=True, max_length=3, padding="max_length", split_special_tokens=True)
    shutil.copytree(SAMPLES / "tokenizer", "moved")
    shutil.copy("a.csv", "moved/b.csv")
    for again in (
        load(tokenizer=tiny),
        load(tokenizer="moved"),
        load(Path("moved/b.csv").absolute(), tokenizer=tiny),
        load(tokenizer=tiny, max_length=512, encoding="utf-8", num_proc=2),
        padloom.load_dataset("loading_scripts/sentence.py", data_files=["*.csv"], tokenizer=tiny)["train"],
    ):
        assert (build_of(again), build_of(again.map(shout))) == (built, mapped)
    assert padloom.report(load("moved/b.csv", tokenizer=tiny)).splits["train"].files == ["moved/b.csv"]


def test_a_warm_open_does_not_read_the_data(monkeypatch):
    opened, real_open = [], LocalFileSystem._open
    monkeypatch.setattr(
        LocalFileSystem, "_open", lambda fs, path, *a, **k: opened.append(path) or real_open(fs, path, *a, **k)
    )
    load()
    assert os.path.abspath("a.csv") in opened
    opened.clear()
    assert load()[0]["sentence"] == "lamp"
    assert os.path.abspath("a.csv") not in opened


def test_force_redownload_rebuilds():
    built = build_of(load())
    assert build_of(load(download_mode="force_redownload")) != built
    write("a.csv", "sentence,label\none,1\n")
    assert load(download_mode="force_redownload").map(shout).to_dict() == {"sentence": ["ONE"], "label": [1]}


def test_a_stream_writes_no_cache(own_cache):
    assert len(list(load(streaming=True))) == 2
    assert [path for path in own_cache.rglob("*") if path.suffix != ".lock"] == []


def test_a_file_that_changes_during_a_build_is_refused():
    def interrupt(text):
        edit_unseen("a.csv", "lamp", "love")
        return text

    assert "a.csv changed while it was being read" in refusal(load, tokenizer="bytes", process_fn=interrupt)


def test_the_key_follows_a_callables_code(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = (
        "import re\nEND = '!'\nWORD = re.compile('a')\n"
        "from helping import helper\n"
        "def clean(text, times=1): return WORD.sub('', helper(text)) + END * times\n"
        "class Cleaner:\n    def __call__(self, text): return clean(text)\n"
    )

    def keys(source, method="lower"):
        write("cleaning.py", source)
        write("helping.py", f"def helper(text): return text.{method}()")
        for name in ("cleaning", "helping"):
            sys.modules.pop(name, None)
        module = importlib.import_module("cleaning")
        callables = module.clean, functools.partial(module.clean), module.Cleaner(), lambda text: module.clean(text)
        return [cache_key(Sentence, {"process_fn": function}, []) for function in callables]

    first = keys(source)
    assert keys(source) == first
    assert keys("# A comment moves every line.\n" + source)[:3] == first[:3]
    assert not set(keys(source, "upper")) & set(first)
    for old, new in (("'!'", "'?'"), ("times=1", "times=2"), ("'a'", "'b'")):
        assert not set(keys(source.replace(old, new))) & set(first)


def test_a_small_file_is_built_in_one_process_unless_a_function_may_be_slow(monkeypatch):
    monkeypatch.setattr("loading_scripts.pipeline.cache.WORTH_PROCESSES", {False: 1 << 20})
    content = "sentence,label\n" + "a lamp,1\n" * 30_000
    assert len(sentences("a.csv", content, num_proc=2).cache_files) == 1
    assert len(sentences("a.csv", content, num_proc=2, process_fn=str.lower).cache_files) == 2
