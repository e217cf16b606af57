"""Columns, cells, streams and folders that could go missing without a word."""

import bz2
import io
import json
import lzma

import datasets
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from openpyxl.styles import PatternFill

import padloom
from loading_scripts.files.compression import zstd
from tests.helpers import delimited, jsonl, parquet, refusal, sentences, three_ways, workbook, write

RECORDS = [{"Text": f"lamp {n}", "label": n % 2, "id": n, "note": "x"} for n in range(60)]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", delimited(RECORDS)),
        ("a.jsonl", jsonl(RECORDS)),
        (
            "a.jsonl",
            jsonl({k: v for k, v in record.items() if k != "note" or record["id"] == 30} for record in RECORDS),
        ),
        ("a.json", json.dumps(RECORDS)),
        ("a.parquet", parquet(RECORDS)),
        ("a.xlsx", workbook(one=[list(RECORDS[0]), *(list(record.values()) for record in RECORDS)])),
    ],
    ids=range(6),
)
def test_the_report_lists_the_columns_that_were_not_used(name, content, streaming):
    report = padloom.report(sentences(name, content, streaming=streaming))
    assert report.unused_columns == ["id", "note"] and "Columns not used: 'id', 'note'." in str(report)
    assert padloom.report(sentences(name, content, keep_columns=["id", "note"])).unused_columns == []


def test_unused_columns_that_are_nested_or_have_no_name(tmp_path):
    rows = sentences("a.jsonl", jsonl([{"text": "a", "votes": {"mean": 0.5, "secret": 3}}]), label_key="votes.mean")
    assert padloom.report(rows).unused_columns == ["votes.secret"]
    assert padloom.report(sentences("a.csv", ",text,label,,\n0,a,1,,\n")).unused_columns == ["column 1"]
    padloom.export(rows, "export")
    assert not any(b"secret" in path.read_bytes() for path in (tmp_path / "export").rglob("*") if path.is_file())


def test_a_kept_column_may_be_called_part():
    assert sentences("a.csv", "text,label,part\na,0,b\n", keep_columns=["part"])[0]["part"] == "b"


def test_a_text_in_arrows_json_type():
    features = datasets.Features(text=datasets.Json(), label=datasets.Json())
    records = [{"text": 'a "lamp"', "label": "yes"}, {"text": "b", "label": "no"}]
    datasets.Dataset.from_list(records, features=features).to_parquet("a.parquet")
    rows = three_ways("sentence", data_files="a.parquet")["train"]
    assert rows == [{"sentence": 'a "lamp"', "label": 1}, {"sentence": "b", "label": 0}]


def test_a_null_for_one_text_of_a_pair_is_an_empty_cell():
    frame = pd.DataFrame({"text": ["a", None, "c"], "more": [None, "b", "d"], "label": [0, 1, 0]})
    frame.to_parquet("a.parquet"), frame.to_excel("a.xlsx", index=False)
    assert three_ways("sentence", data_files="a.parquet", text_pair_key="more") == three_ways(
        "sentence", data_files="a.xlsx", text_pair_key="more"
    )
    frame.assign(more=None).to_parquet("a.parquet")
    assert "row 2: 'text' is null" in refusal(
        padloom.load_dataset, "sentence", data_files="a.parquet", text_pair_key="more"
    )


def classes(**options):
    splits = padloom.load_dataset("sentence", label_from="folder", **options)
    return {row["sentence"]: rows.features["label"].names[row["label"]] for rows in splits.values() for row in rows}


@pytest.mark.parametrize(
    ("start", "options"),
    [
        ("d", {"data_dir": "d"}),
        ("d/train", {"data_dir": "d"}),
        ("d/train", {"data_files": "d/train"}),
        ("d/train", {"data_files": {"train": "d/**/*.txt"}}),
        ("d", {"data_files": ["d/neg", "d/pos"]}),
        ("d", {"data_files": ["d/neg/1.txt", "d/pos/2.txt", "d/pos/a/3.txt"]}),
    ],
)
def test_the_class_is_the_first_folder_under_the_split(start, options):
    for path in ("neg/1", "pos/2", "pos/a/3"):
        write(f"{start}/{path}.txt", path[-1])
    assert classes(**options) == {"1": "neg", "2": "pos", "3": "pos"}


def test_a_class_that_is_named_like_a_split():
    write("d/train/valid/1.txt", "1"), write("d/train/invalid/2.txt", "2")
    expected = {"1": "valid", "2": "invalid"}
    assert classes(data_dir="d") == classes(data_files={"train": "d/train"}) == expected
    assert 'data_files={"train": folder}' in refusal(classes, data_dir="d/train")


def saved(book):
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_a_text_that_pandas_wrote_as_a_formula(engine):
    frame = pd.DataFrame({"text": ["a", "=) nice"], "label": [0, 1], "sum": ["=1+1", "=2+2"]})
    frame.to_excel("a.xlsx", engine=engine, startrow=2, startcol=1, index=False)
    assert list(padloom.load_dataset("sentence", data_files="a.xlsx")["train"]["sentence"]) == ["a", "=) nice"]
    message = refusal(padloom.load_dataset, "sentence", data_files="a.xlsx", text_key="sum")
    assert message.startswith("a.xlsx, row 4: the cell D4 holds the formula '=1+1', but not its value")


def test_formulas_with_their_values_and_errors():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["text", "label", "other"])
        for row, (text, label) in enumerate([("ab", 1), ("cd", "#N/A")], 1):
            sheet.write_formula(row, 0, '="a"&"b"', value=text), sheet.write_formula(row, 1, "=X1", value=label)
            sheet.write_formula(row, 2, "=-great lamp", value="#NAME?")
    rows = padloom.load_dataset("sentence", data_files="a.xlsx", unlabelled="keep")["train"]
    assert rows.to_list() == [{"sentence": "ab", "label": 1}, {"sentence": "cd", "label": None}]
    message = refusal(padloom.load_dataset, "sentence", data_files="a.xlsx", text_key="other")
    assert "row 2: the cell C2 shows the error '#NAME?', from the formula '=-great lamp'" in message


def test_text_past_the_last_header_is_as_in_a_csv_file():
    content = workbook(one=[["label", "text"], [0, "a"], [1, "good", " but", " dim"]])
    assert "row 3: ' but' is in a column that has no name" in refusal(sentences, "a.xlsx", content)
    assert sentences("a.xlsx", content, extra_cells="join")[1] == {"sentence": "good, but, dim", "label": 1}
    assert sentences("a.xlsx", content, extra_cells="ignore")[1]["sentence"] == "good"


def test_a_merged_cell_is_in_each_of_its_rows_and_a_format_takes_no_room():
    book = openpyxl.Workbook()
    for row in (["text", "answer"], ["a", "yes"], ["b"], ["c", "no"], ["d"]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.active["XFD1048576"].fill = PatternFill("solid", "FF0000")
    rows = sentences("a.xlsx", saved(book), text_pair_key="answer", label_key=None)
    assert list(rows["sentence_pair"]) == ["yes", "yes", "no", ""]


CODECS = {"bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


@pytest.mark.parametrize("codec", CODECS)
def test_each_stream_of_a_compressed_file_counts(codec):
    first, second = (CODECS[codec](jsonl(part).encode()) for part in (RECORDS[:20], RECORDS[20:]))
    assert len(sentences(f"a.jsonl.{codec}", first + bytes(8) + second + bytes(4))) == 60
    for at in (0, 3, 9):
        damaged = second[:at] + bytes([second[at] ^ 0x55]) + second[at + 1 :]
        assert "truncated or damaged" in refusal(sentences, f"a.jsonl.{codec}", first + damaged)


def test_zstd_with_a_long_window():
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    assert len(sentences("a.jsonl.zst", packer.compress(jsonl(RECORDS).encode()) + packer.flush())) == 60
