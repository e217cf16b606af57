"""Fuzzes padloom's own parsers: `python -m tests.fuzz PARSER [libFuzzer's flags]`.

Any bytes must give rows that fit the features, or a `FormatError`. The first byte picks the options.
"""

import functools
import json
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from unittest.mock import patch

with __import__("atheris").instrument_imports(["loading_scripts"]) if __name__ == "__main__" else nullcontext():
    from loading_scripts.files.data_files import DataFile
    from loading_scripts.files.errors import FormatError
    from loading_scripts.hbert import HBert
    from loading_scripts.sentiment import Sentiment
    from loading_scripts.vectors import Vectors

from datasets.table import table_cast
from fsspec.implementations.memory import MemoryFileSystem

from loading_scripts.core.counts import Counts
from padloom.demo import SAMPLES
from padloom.sharing.webformer import flat_row

CACHE = tempfile.TemporaryDirectory()
FAST_PATHS = [
    *(f"files.readers.{module}.marks_of" for module in ("regular_csv", "sniffing", "delimited")),
    "files.readers.regular_json._lines_of_objects",
    "fields.labels.lists.LabelLists._regular_lists",
]
"""Without them, a file must give the same rows."""


@functools.cache
def first_builder(kind, **options):
    return kind(cache_dir=CACHE.name, **options)


def pipeline(kind, name, data, partner=None, encoding=None, **options):
    """A new one for one file in memory. Only its builder and its tokenizer are used again."""
    builder, fs = first_builder(kind, **options), MemoryFileSystem()
    fs.pipe({"/fuzz/data": data, "/fuzz/partner": partner or b""})
    second = None if partner is None else DataFile(fs, "/fuzz/partner", "partner.txt")
    builder.source = kind.SOURCE(builder.config)
    builder.source.find = lambda: {"train": [DataFile(fs, "/fuzz/data", name, encoding, second)]}
    return builder.make_pipeline()


def rows_of(made):
    """The rows of a file, which must be the same when it is divided among processes."""

    def read(shards):
        tables = (table for _, table in made.tables(shards, defaultdict(Counts)))
        return [row for table in tables for row in table_cast(table, made.features.arrow_schema).to_pylist()]

    with suppress(FormatError):
        made.survey()
        rows, parts = read(made.splits["train"]), made.divided(made.splits["train"], 16)
        try:
            again = read(parts)
        except FormatError as error:
            raise AssertionError("Only the divided file is refused.") from error
        assert repr(again) == repr(rows)
        return rows
    return []


def records(names, choice, data):
    options = [
        {},
        {"keep_columns": ("id",), "unlabelled": "keep"},
        {"column_names": ("sentence", "label"), "label_type": "float", "unlabelled": "drop"},
        {"text_key": "a.b", "text_pair_key": "sentence", "label_key": None},
    ][choice % 4]
    more = [{}, {"field": "data"}, {"delim": " "}, {"label_separator": ","}][choice >> 3 & 3]
    name, (texts, bar, labels) = names[choice >> 2 & 1], data.partition(b"|")
    files = (texts, labels) if bar and name == "a_text.txt" else (data, None, "utf-16" if choice >> 5 == 7 else None)
    with patch("loading_scripts.files.readers.regular_json.FEWEST_LINES", 1):
        found = rows_of(pipeline(Sentiment, name, *files, tokenizer=None, **options | more))
    with ExitStack() as patches:
        for fast_path in FAST_PATHS:
            patches.enter_context(patch(f"loading_scripts.{fast_path}", lambda *_: None))
        assert repr(found) == repr(rows_of(pipeline(Sentiment, name, *files, tokenizer=None, **options | more)))
    return found


def vectors(choice, data):
    options = {"mode": "classification", "num_classes": 3} if choice % 2 else {}
    return rows_of(pipeline(Vectors, "in.csv", *data.partition(b"|")[::2], **options))


def rows(choice, data):
    return rows_of(pipeline(HBert, "rows", data, max_seq_len=2, max_node_len=3))


def pages(choice, data):
    """Rows made from a page must also pass the checks of rows that are read from a file."""
    limits = {"max_seq_len": (2, 9)[choice & 1], "max_node_len": (3, 5)[choice >> 1 & 1]}
    shape = {"max_layers": (1, 2, 3, 5)[choice >> 2 & 3], "max_leaves": (1, 6)[choice >> 4 & 1]}
    options = {"config_name": "html", "tokenizer": SAMPLES / "tokenizer", **limits, **shape}
    options |= {"layout": True, "keep_text": True, "split_inline": bool(choice >> 6 & 1)} if choice >> 5 & 1 else {}
    found = rows_of(pipeline(HBert, "a.html", data, **options))
    lines = "\n".join(json.dumps(flat_row(row, limits["max_seq_len"], 0)) for row in found)
    assert len(rows_of(pipeline(HBert, "rows", lines.encode(), **limits))) == len(found)
    assert all(sum(row["seq_num"]) <= shape["max_leaves"] for row in found)
    return found


ROW = (
    b'{"text_tokens_idx":[2,7],"inputs_type_idx":[0,0],"text_labels":[-100,7],"node_tokens_idx":[2,5,0],'
    b'"node_labels":[-100,-100,-100],"waiting_mask":[0,0,1],"text_layer_index":[2],"node_layer_index":[1],'
    b'"text_num":[0,1],"node_num":[1,0],"position":[0,0]}\n'
)
RECORD = b'{"sentence": "a\\u00e9", "label": 1.5, "id": [{"x": null}, {"x": 2}], "a": {"b": "c"}}'
PARSERS = {
    "delimited": (
        functools.partial(records, ("a.csv", "a.tsv")),
        [
            b'\0sentence,label\n"a,""b""\nc",1\r\nd,0\n',
            b'\5Title\nid\tsentence\tlabel\n1\t"a\tx\n',
            b"\2sep=;\na;0,5\n",
            b'\x1ctext\tlabel\r\r\n5" a\tx, y\r\r\n\t\n"b\nc"\ty\n',
            b"\x1ctext\tlabel\na\t['x', 'y z']\nb\t[]\n",
        ],
    ),
    "json": (
        functools.partial(records, ("a.json", "a")),
        [
            b"\1" + RECORD + b"\n" + RECORD,
            b"\7[" + RECORD + b",\n" + RECORD + b"]",
            b'\0{"sentence": "", "label": "x"}',
            b'\0{"sentence": {"0": "a"}, "label": {"0": ["x", "y"]}}',
            b'\x08{"columns": ["text", "label"], "data": [["a", 1]]}',
        ],
    ),
    "lines": (
        functools.partial(records, ("a.train", "a_text.txt")),
        [b"\0__label__a __label__b c\n__label__a d\n", b"\x12ab 1\n", b"\4a\nb|0\n1\n"],
    ),
    "vectors": (
        vectors,
        [b"\0[[1, 2.], (.5, -3e2)]\n[[1, 2]]|[[+1,]]\n[[0]]", b'\1"[[1]]"\n|([[1.5], [2]], [0, 2])\n'],
    ),
    "rows": (rows, [b"\0" + ROW, b"\0" + ROW * 2]),
    "pages": (
        pages,
        [b"\x1f" + (SAMPLES / "hbert/lamp.html").read_bytes(), b"\x1b<meta charset=gbk><p>a<b>\xb0\xa1<li>c"],
    ),
}
"""For each parser, how to run it, and inputs that give rows, to start from."""


def run(parser, data):
    return PARSERS[parser][0](data[0], data[1:]) if data else []


if __name__ == "__main__":
    import atheris

    parser, *flags = sys.argv[1:]
    corpus = Path("build/fuzz", parser)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(PARSERS[parser][1]):
        (corpus / f"seed-{number}").write_bytes(seed)
    arguments = [sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", "-max_len=1024", "-timeout=20", *flags]
    atheris.Setup([*arguments, "-rss_limit_mb=4096"], functools.partial(run, parser))
    atheris.Fuzz()
