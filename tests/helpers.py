import csv
import io
import json
import os
import re
import sys
import traceback
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import torch

import padloom
from padloom.demo import SAMPLES
from padloom.formats.entries import OWN
from padloom.formats.registry import format_named

ROOT = Path(__file__).parents[1]
FORMATS = [entry.name for entry in OWN]


def config_class(name):
    return format_named(name).part("builder").BUILDER_CONFIG_CLASS


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def sentences(name, content, **options):
    """The train split of one file."""
    return padloom.load_dataset("sentence", data_files=write(name, content), split="train", **options)


def refusal(function, *args, **kwargs):
    """The message of the FormatError that a call raises."""
    with pytest.raises(padloom.FormatError) as caught:
        function(*args, **kwargs)
    return str(caught.value)


def assert_same_batch(actual, expected):
    assert set(actual) == set(expected)
    for key, value in expected.items():
        if isinstance(value, torch.Tensor):
            torch.testing.assert_close(actual[key], value, rtol=0, atol=0, equal_nan=True, msg=key)
        else:
            assert actual[key] == value, key


def in_batches(rows, size):
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def losses(demo_output):
    """The loss before and after training, for each format that the demo ran."""
    return [tuple(map(float, pair)) for pair in re.findall(r"([\d.]+) before, ([\d.]+) after", demo_output)]


def python_examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def delimited(records, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([records[0].keys(), *(record.values() for record in records)])
    return out.getvalue()


def parquet(records):
    out = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), out)
    return out.getvalue()


def feather(records):
    out = io.BytesIO()
    pyarrow.feather.write_feather(pa.Table.from_pylist(records), out)
    return out.getvalue()


def workbook(**sheets):
    """Each sheet is a list of rows, and each row a list of cells."""
    book, out = openpyxl.Workbook(write_only=False), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def three_ways(name, /, **options):
    """The rows of each split, which must be the same cached, streamed and from two processes."""
    ways = [{}, {"streaming": True}, {"num_proc": 2, "download_mode": "force_redownload"}]
    first, *others = (rows_of(padloom.load_dataset(name, **options | way)) for way in ways)
    assert others == [first, first]
    return first


def sample(name, **options):
    """A format's sample, with an unlabelled split and fixed-width lists among them."""
    own = {
        "hbert": {"name": "html", "max_seq_len": 32},
        "sentiment": {"split_ratios": "0.8"},
        **{name: {"chat_template": SAMPLES / "template.jinja"} for name in ("chat", "preference")},
    }.get(name, {})
    tokenizer = {} if name in ("sentiment", "vectors") else {"tokenizer": SAMPLES / "tokenizer"}
    return padloom.load_dataset(name, data_dir=SAMPLES / name, **own | tokenizer | options)


def rows_of(splits):
    return {name: list(split) for name, split in splits.items()}


def run_rank(main):
    """Run one process of a torchrun job. With gloo, a normal exit now and then aborts."""
    try:
        main()
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)
    os._exit(0)
