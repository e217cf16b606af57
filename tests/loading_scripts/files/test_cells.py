"""Cells that a plain parse would cut, merge or change."""

import datetime
import io
import random
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import padloom
from loading_scripts.pipeline import cache
from tests.helpers import delimited, refusal, sentences


def texts(name, content, **options):
    return [row["sentence"] for row in sentences(name, content, **options)]


@pytest.mark.parametrize("spare", [",,", ",Unnamed: 2,Unnamed: 3"])
def test_text_that_runs_into_unnamed_columns(spare):
    content = f"label,sentence{spare}\nspam,win,,\nham,see you at six, bring tea,\nham,a,,b\n"
    message = refusal(sentences, "a.csv", content)
    assert message.startswith("a.csv:3: ' bring tea' is in a column that has no name")
    assert 'extra_cells="join"' in message and 'extra_cells="ignore"' in message
    assert texts("a.csv", content, extra_cells="join") == ["win", "see you at six, bring tea", "a,,b"]
    assert texts("a.csv", content, extra_cells="ignore") == ["win", "see you at six", "a"]


def test_extra_cells_in_other_shapes():
    rows = sentences("a.csv", "sentence,label\nyes, please,1\nno,0\n", extra_cells="join")
    assert rows.to_list() == [{"sentence": "yes, please", "label": 1}, {"sentence": "no", "label": 0}]
    assert texts("a.csv", ",sentence,label,,\n7,a,1,,\n8,b,0, ,\n") == ["a", "b"]
    assert list(sentences("a.csv", "sentence,label,Unnamed: 2\na,1,x\n", keep_columns="Unnamed: 2")["Unnamed: 2"]) == [
        "x"
    ]


@pytest.mark.parametrize("options", [{}, {"streaming": True, "label_names": ["neg", "pos"]}])
@pytest.mark.parametrize(
    "content",
    [
        'sentence,label\nfine,pos\n"stray quote,neg\nplain row,pos\nsix feet",neg\nbad,neg\n',
        'label,sentence\npos,fine\nneg,"stray quote\npos,plain row\nneg,six feet"\nneg,bad\n',
    ],
)
def test_a_quote_that_swallows_rows(content, options):
    message = refusal(texts, "a.csv", content, **options)
    assert message.startswith("a.csv:3: a quote opens here and swallows 3 lines")
    assert texts("a.csv", content, quoting="none", **options) == [
        "fine",
        '"stray quote',
        "plain row",
        'six feet"',
        "bad",
    ]
    assert len(texts("a.csv", content, quoting="csv", **options)) == 3


def test_real_line_breaks_stay_in_their_texts():
    written = ["one\ntwo", "well, yes\nand, no", "costs 1,000\nor so", "rank, 1\nlast", "a,1\n\nb\nc"]
    assert texts("a.csv", delimited([{"sentence": text, "label": n % 2} for n, text in enumerate(written)])) == written


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.tsv"])
@pytest.mark.parametrize(
    "lines",
    [
        ['"Go home"', "plain"],
        ["yes, please", '"Go home", he said', "a\tb", '"open', " spaces ", ",,,"],
        ['"Go home"', "plain", '"Well, no"'],
    ],
)
def test_one_text_a_line(name, lines, monkeypatch):
    content = "\r\n".join([*lines, "", "last"])
    given = {"column_names": ["sentence"], "label_key": None}
    assert texts(name, content, **given) == texts(name, "sentence\n" + content, label_key=None) == [*lines, "last"]
    monkeypatch.setattr(cache, "SMALLEST_SHARD", 1)
    assert name != "a.txt" or texts(name, "Sentence\n" + content, num_proc=2, **given) == [*lines, "last"]


@pytest.mark.parametrize("written", [["a, b", "plain", "two\nlines", ""], ['say "no"', "plain"]])
def test_one_column_from_a_csv_writer_keeps_its_quoting(written):
    assert texts("a.csv", delimited([{"sentence": text} for text in written]), label_key=None) == written
    assert texts("a.csv", '"sentence"\n"a"\n"b"\n', label_key=None) == ["a", "b"]


@pytest.mark.parametrize(("name", "delim"), [("a.csv", ","), ("a.tsv", "\t")])
def test_sparks_backslashes(name, delim):
    cells = [r'"she said \"no\""', r"C:\new", r'"ends in \\"', '"two\n\\"lines\\", a\\\\b"', '""']
    content = f"sentence{delim}label\n" + "".join(f"{cell}{delim}1\n" for cell in cells)
    message = refusal(sentences, name, content)
    assert message.startswith(f"{name}:2:") and 'quoting="backslash"' in message
    expected = ['she said "no"', r"C:\new", "ends in \\", 'two\n"lines", a\\b', ""]
    assert texts(name, content, quoting="backslash") == expected


def test_any_text_survives_backslash_quoting():
    rng = random.Random(0)
    written = ["x" + "".join(rng.choices('a\\",\n ', k=rng.randint(0, 6))) for _ in range(500)]
    quoted = ['"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' for text in written]
    cells = [cell if set(text) & set('",\n') else text for text, cell in zip(written, quoted, strict=True)]
    assert texts("a.csv", "sentence,label\n" + "".join(f"{cell},0\n" for cell in cells), quoting="backslash") == written


@pytest.mark.parametrize("streaming", [False, True])
def test_kept_parquet_columns_are_as_stored(streaming):
    ids = [uuid.UUID(int=7), None]
    stored = {
        "when": pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns", "UTC")),
        "small": pa.array([1, 2], pa.int8()),
        "day": pa.array([datetime.date(2020, 1, 2), None]),
        "inner": pa.array([{"at": [1]}, None], pa.struct({"at": pa.list_(pa.timestamp("ns"))})),
    }
    others = {
        "id": pa.array([ids[0].bytes, None], pa.uuid()),
        "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int64())),
        "kind": pa.array(["x", "y"]).dictionary_encode(),
    }
    file = io.BytesIO()
    pq.write_table(pa.table({"sentence": ["a", "b"]} | stored | others), file)
    rows = sentences("a.parquet", file.getvalue(), label_key=None, keep_columns=[*stored, *others], streaming=streaming)
    table = next(rows.with_format("arrow").iter(2))
    assert table.select(list(stored)).equals(pa.table(stored))
    assert table.select(list(others)).to_pydict() == {
        "id": [str(ids[0]), None],
        "map": [[{"key": "k", "value": 1}], None],
        "kind": ["x", "y"],
    }
    padloom.export(rows, "out")
    assert padloom.load_dataset("out", split="train").data["when"].to_pylist() == stored["when"].to_pylist()
