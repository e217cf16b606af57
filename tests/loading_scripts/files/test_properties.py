"""Random data, with fixed seeds."""

import bz2
import gzip
import html
import json
import lzma
import shutil

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import padloom
from collators import ArticleCollator, HBertCollator, SentenceCollator, SentimentCollator, VectorCollator
from loading_scripts.pipeline import cache
from padloom.demo import SAMPLES
from tests.helpers import assert_same_batch, delimited, feather, jsonl, parquet, sentences, workbook, write, zipped
from tests.plain_hbert import expected_batch, random_row
from tests.plain_pages import all_text_ids

quick = settings(
    derandomize=True, database=None, deadline=None, max_examples=20, suppress_health_check=list(HealthCheck)
)
TINY = padloom.add_html_tags(padloom.load_tokenizer(SAMPLES / "tokenizer"))

texts = st.text(st.sampled_from('ab ,;\t"\n\r\\\u2028\x85é\ufeff') | st.characters(codec="utf-8"), max_size=12)
record = st.fixed_dictionaries({"id": texts, "sentence": texts, "label": st.integers(0, 3)})
records = st.lists(record.map(lambda row: dict(sorted(row.items()))), min_size=1, max_size=25)
WRITERS = {
    "a.csv": delimited,
    "b.csv": lambda rows: "\ufeff" + delimited(rows, ";"),
    "a.tsv": lambda rows: delimited(rows, "\t"),
    "a.jsonl": jsonl,
    "a.json": lambda rows: json.dumps(rows, indent=1),
    "a.jsonl.gz": lambda rows: gzip.compress(jsonl(rows).encode()),
    "a.parquet": parquet,
    "a.feather": feather,
    "a.csv.zst": lambda rows: pa.compress(delimited(rows).encode(), "zstd", asbytes=True),
    "a.csv.bz2": lambda rows: bz2.compress(delimited(rows).encode()),
    "a.jsonl.xz": lambda rows: lzma.compress(jsonl(rows).encode()),
    "a.zip": lambda rows: zipped({"README.md": "", "a.parquet": parquet(rows)}),
    "pandas.json": lambda rows: json.dumps({key: {n: row[key] for n, row in enumerate(rows)} for key in rows[0]}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
@quick
@given(rows=records)
def test_records_load_back_equal_cached_and_streamed(name, rows):
    for streaming in (False, True):
        assert list(sentences(name, WRITERS[name](rows), keep_columns="id", streaming=streaming)) == rows


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl"])
@settings(quick, max_examples=4)
@given(rows=records)
def test_processes_agree(name, rows, monkeypatch):
    monkeypatch.setattr(cache, "SMALLEST_SHARD", 1)
    loaded = sentences(name, WRITERS[name](rows * 3), keep_columns="id", num_proc=2, download_mode="force_redownload")
    assert loaded.to_list() == rows * 3


plain = st.text(st.sampled_from("ab ,;\"'\\é한"), max_size=12).map(lambda text: f"x{text}")
plain_records = st.lists(
    st.builds(lambda text, label: {"sentence": text, "label": label}, plain, st.integers(0, 3)), min_size=1, max_size=20
)
LAYOUTS = {
    "a.xlsx": (lambda rows: workbook(one=[list(rows[0]), *(list(row.values()) for row in rows)]), {}),
    "a.json": (lambda rows: json.dumps({"v": [1], "data": rows, "more": {}}), {"field": "data"}),
    "b.json": (lambda rows: json.dumps([list(row.values()) for row in rows]), {"column_names": ["text", "label"]}),
    "a.train": (lambda rows: "".join("__label__{label} {sentence}\n".format(**row) for row in rows), {}),
    "a.txt": (
        lambda rows: "".join("{label} {sentence}\n".format(**row) for row in rows),
        {"delim": " ", "column_names": ["label", "text"]},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYOUTS)
@settings(quick, max_examples=10)
@given(rows=plain_records)
def test_other_layouts_load_back_equal(name, rows):
    writer, options = LAYOUTS[name]
    assert list(sentences(name, writer(rows), **options)) == rows


@settings(quick, max_examples=10)
@given(rows=plain_records)
def test_two_files_and_folders_load_back_equal(rows):
    for folder in ("two", "classes"):
        shutil.rmtree(folder, ignore_errors=True)
    for key, name in (("sentence", "text"), ("label", "labels")):
        write(f"two/train_{name}.txt", "".join(f"{row[key]}\n" for row in rows))
    for number, row in enumerate(rows):
        write(f"classes/{row['label']}/{number}.txt", row["sentence"])
    assert list(padloom.load_dataset("sentence", data_dir="two")["train"]) == rows
    by_class = sorted(rows, key=lambda row: row["label"])
    assert list(padloom.load_dataset("sentence", data_dir="classes", label_from="folder")["train"]) == by_class


def assert_paths_agree(dataset, collator, data):
    keys = data.draw(st.lists(st.integers(0, len(dataset) - 1), min_size=1, max_size=6))
    assert_same_batch(collator(dataset.__getitems__(keys)), collator([dataset[key] for key in keys]))


@quick
@given(rows=records, side=st.sampled_from(["left", "right"]), multiple=st.sampled_from([None, 8]), data=st.data())
def test_fast_and_plain_text_batches_agree(rows, side, multiple, data):
    dataset = sentences("a.jsonl", jsonl(rows), tokenizer=TINY, max_unknown_share=1)
    tokenizer = padloom.tokenizer_of(dataset)
    tokenizer.padding_side = side
    for kind in (SentenceCollator, SentimentCollator, ArticleCollator):
        assert_paths_agree(dataset, kind(tokenizer, pad_to_multiple_of=multiple), data)


steps = st.lists(
    st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=2, max_size=2), min_size=1
)


@quick
@given(pairs=st.lists(st.tuples(steps, steps), min_size=1, max_size=6), data=st.data())
def test_vectors_load_back_equal_and_both_paths_agree(pairs, data):
    files = [write(f"{side}.csv", "\n".join(repr(pair[side]) for pair in pairs)) for side in (0, 1)]
    dataset = padloom.load_dataset("vectors", data_files=files, split="train")
    assert [tuple(row.values()) for row in dataset] == pairs
    assert_paths_agree(dataset, VectorCollator(), data)


@quick
@given(shapes=st.lists(st.tuples(st.integers(0, 10**6), st.integers(1, 5)), min_size=1, max_size=5), data=st.data())
def test_random_hbert_rows_survive_the_round_trip(shapes, data, bert):
    rows = [random_row(seed, layers=layers, seq_len=8) for seed, layers in shapes]
    dataset = padloom.load_dataset("hbert", data_files=write("a", jsonl(rows)), max_seq_len=8, split="train")
    padloom.write_hbert_jsonl(dataset, "b")
    with open("b") as file:
        assert list(map(json.loads, file)) == rows
    collator = HBertCollator(bert, max_length=8)
    assert_same_batch(collator(dataset.to_list()), expected_batch(rows, seq_len=8))
    assert_paths_agree(dataset, collator, data)


words = st.lists(st.sampled_from(["lamp", "tent", "xyz", "<div>", "[MASK]", "7"]), max_size=12).map(" ".join)
tags = st.sampled_from(["div", "section", "ul", "span", "b", "x-y"])
trees = st.recursive(words, lambda inner: st.tuples(tags, st.lists(inner, max_size=12)), max_leaves=60)


def markup(tree):
    if isinstance(tree, str):
        return f" {html.escape(tree)} "
    return f"<{tree[0]}>{''.join(map(markup, tree[1]))}</{tree[0]}>"


def text_of(tree):
    return tree if isinstance(tree, str) else " ".join(map(text_of, tree[1]))


@pytest.mark.slow
@settings(quick, max_examples=40)
@given(st.lists(trees), st.integers(1, 5), st.integers(1, 20), st.integers(2, 16), st.integers(3, 6))
def test_random_pages_keep_their_text_and_the_limits(children, layers, leaves, seq_len, node_len):
    tree = "div", children
    assume(text_of(tree).strip())
    sizes = {"max_seq_len": seq_len, "max_node_len": node_len, "split": "train"}
    options = {"tokenizer": TINY, "max_layers": layers, "max_leaves": leaves, **sizes}
    rows = padloom.load_dataset("hbert", "html", data_files=write("a.html", markup(tree)), **options)
    assert all_text_ids(rows) == TINY.encode(text_of(tree), add_special_tokens=False, split_special_tokens=True)
    assert all(len(counts) == layers and sum(counts) <= leaves for counts in rows["seq_num"])
    padloom.write_hbert_jsonl(rows, "rows")
    again = padloom.load_dataset("hbert", data_files="rows", **sizes)
    assert again.to_list() == rows.remove_columns(["source", "part"]).to_list()
