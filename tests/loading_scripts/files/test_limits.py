"""Input past a limit is refused before it fills memory."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import padloom
from padloom.fetch.tables import tables_of
from tests.helpers import jsonl, refusal, sentences, write

CAPPED = """
import json, re, resource, sys
import padloom
from loading_scripts import hbert, sentence, vectors

used = int(re.search(r"VmData:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (used + (3 << 29),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for name, files in json.loads(sys.argv[1]):
    try:
        padloom.load_dataset(name, data_files=files)
    except padloom.FormatError as error:
        print(error)
"""


def bomb(name, head, unit=b"a"):
    """A small file that holds 4 GB."""
    return write(name, gzip.compress(head) + gzip.compress(unit * ((16 << 20) // len(unit))) * 256)


@pytest.mark.slow
def test_huge_records_under_a_cap_on_memory_and_time():
    pq.write_table(pa.table({"sentence": ["a" * (65 << 20)], "label": [0]}), "alone.parquet")
    pq.write_table(pa.table({"sentence": ["a", "b" * (65 << 20), "c"], "label": [0] * 3}), "among.parquet")
    cases = [
        ("sentence", bomb("a.csv.gz", b"sentence,label\r\nx,1\r\n"), "a.csv.gz:3: the line"),
        ("sentence", bomb("b.csv.gz", b'sentence,label\n"', b"a" * 999 + b"\n"), "b.csv.gz:2: a cell"),
        ("sentence", bomb("a.jsonl.gz", b'\n{"sentence": "'), "a.jsonl.gz:2: the line"),
        ("sentence", bomb("a.json.gz", b'[\n{"sentence": "'), "a.json.gz:2: the record"),
        ("sentence", "alone.parquet", "alone.parquet, row 1: the record"),
        ("sentence", "among.parquet", "among.parquet, row 2: the record"),
        ("hbert", "a.jsonl.gz", "a.jsonl.gz:2: the line"),
        ("vectors", [bomb("in.csv.gz", b"[[", b"1,"), write("out.csv", "[[1]]")], "in.csv.gz:1: the line"),
    ]
    output = subprocess.check_output([sys.executable, "-c", CAPPED, json.dumps([c[:2] for c in cases])], text=True)
    refused = [line.partition(" is larger than the limit of 64 MiB")[0] for line in output.splitlines()]
    assert refused == [case[2] for case in cases]


def test_a_json_array_may_be_one_line_of_any_length():
    record = json.dumps({"sentence": "a", "label": 0, "unused": "x" * (1 << 20)})
    assert len(sentences("a.json", "[" + ",".join([record] * 70) + "]")) == 70


def nested(depth):
    return {"sentence": "a", "label": 0, "tree": json.loads("[" * depth + "]" * depth)}


@pytest.mark.parametrize(("name", "writer"), [("a.jsonl", jsonl), ("a.json", json.dumps)])
def test_nesting(name, writer):
    assert len(sentences(name, writer([nested(199)]))) == 1
    assert f"{name}:1: the JSON is nested too deeply; the limit is 200" in refusal(
        sentences, name, writer([nested(200)])
    )
    assert sentences(name, writer([nested(32)]), keep_columns="tree")[0] == nested(32)
    assert "the limit of 32 levels" in refusal(sentences, name, writer([nested(33)]), keep_columns="tree")


@pytest.mark.slow
def test_classes():
    words = "sentence,label\n" + "".join(f"a,c{number}\n" for number in range(100_001))
    assert refusal(sentences, "a.csv", words).startswith("a.csv:100002: there are more than 100,000 distinct labels")
    assert sentences("a.csv", "sentence,label\na,99999\n")[0]["label"] == 99_999
    assert "past the largest class id, 99,999" in refusal(sentences, "a.csv", "sentence,label\na,100000\n")
    with pytest.raises(ValueError, match="num_classes must be at most 2,147,483,648"):
        padloom.load_dataset("vectors", data_dir=".", mode="classification", num_classes=2**40)


def test_a_header_has_a_limit():
    wide = "sentence,label" + ",a" * (1 << 19) + "\n"
    assert refusal(sentences, "a.csv", wide).startswith("a.csv:1: the header would be longer than the limit of 1 MiB")


def test_blocks_follow_bytes_and_not_rows():
    text = "word " * 40_000
    pq.write_table(pa.table({"sentence": [text] * 300, "label": [0, 1] * 150}), "a.parquet")
    assert Path("a.parquet").stat().st_size < 100_000
    rows = padloom.load_dataset("sentence", data_files="a.parquet", split="train")
    assert max(chunk.nbytes for chunk in rows.data["sentence"].chunks) < 20 << 20
    stream = padloom.load_dataset("sentence", data_files="a.parquet", split="train", streaming=True)
    for tables in map(list, (tables_of(rows), tables_of(stream))):
        assert sum(map(len, tables)) == 300
        assert max(table.nbytes for table in tables) <= 8 << 20
