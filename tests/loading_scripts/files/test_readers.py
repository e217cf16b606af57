import csv
import gzip
import io
import json
import random

import pytest

import padloom
from loading_scripts.files.readers.csv_marks import marks_of
from loading_scripts.files.readers.dialect import Dialect
from loading_scripts.files.readers.regular_csv import regular_block
from tests.helpers import delimited, jsonl, parquet, refusal, sentences, write

TEXTS = ["null", "NA", "007", "2031-04-05", "# hi", "", ' "so", he said\t ', "two\nlines\r\nor three", "é\u2028\x85中"]
RECORDS = [{"sentence": text, "label": number % 2} for number, text in enumerate(TEXTS)]


FILES = {
    "a.csv": delimited(RECORDS),
    "semicolons.CSV": delimited(RECORDS, ";"),
    "a.tsv": delimited(RECORDS, "\t"),
    "a.txt": delimited(RECORDS, "\t"),
    "a.jsonl": jsonl(RECORDS),
    "lines.json": "\ufeff" + jsonl(RECORDS).replace("}\n", "}\r\n\r\n").rstrip(),
    "array.json": json.dumps(RECORDS, indent=2),
    "no_suffix": json.dumps(RECORDS),
    "a.parquet": parquet(RECORDS),
    "a.csv.gz": gzip.compress(delimited(RECORDS).encode(), mtime=0),
    "a.json.gz": gzip.compress(json.dumps(RECORDS).encode(), mtime=0),
}


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_every_file_type_gives_the_texts_as_written(name, streaming):
    assert list(sentences(name, FILES[name], streaming=streaming)) == RECORDS


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json"])
def test_kept_columns_stay_as_written(name):
    rows = [record | {"copy": record["sentence"], "code": "007"} for record in RECORDS]
    writer = {"a.csv": delimited, "a.jsonl": jsonl, "a.json": json.dumps}[name]
    assert list(sentences(name, writer(rows), keep_columns=["copy", "code"])) == rows


def test_unicode_line_breaks_do_not_divide_a_file():
    rows = [{"sentence": f"{number}\u2028a\x85b", "label": 0} for number in range(5000)]
    loaded = sentences("a.jsonl", jsonl(rows), num_proc=2)
    assert (loaded.to_list(), len(loaded.cache_files)) == (rows, 2)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffsentence,label\r\na,0.5\r\nb,2",
        "sentence,label\ra,0.5\rb,2\r",
        "\n\nsentence,label\n\na,0.5\n,\n , ,,\nb,2\n\n",
        "Reviews of March\n\nsentence,label\na,0.5\nb,2\n",
        "Exported by,Shop\nsentence,label\na,0.5\nb,2\n",
        " Label ,SENTENCE,,\n0.5,a,,\n2,b,,\n",
        "sentence;label\na;0,5\nb;2\n",
        'sep=;\n"sentence";"label"\n"a";"0,5"\n"b";"2"\n',
        "sentence\tlabel\na\t0.5\nb\t2\n",
    ],
)
def test_a_csv_file_as_people_save_it(content):
    assert sentences("a.csv", content).to_dict() == {"sentence": ["a", "b"], "label": [0.5, 2]}


@pytest.mark.parametrize(
    ("body", "options", "texts"),
    [
        ('"so it began\t1\nfine\t0\nthe end"\t1', {}, ['"so it began', "fine", 'the end"']),
        ('"so it began\t1\nfine\t0\nthe end"\t1', {"quoting": "csv"}, ["so it began\t1\nfine\t0\nthe end"]),
        ('"a ""b"""\t1\n"c\nd"\t0', {}, ['a "b"', "c\nd"]),
        ('"a"\t1\n"b" and c\t0', {}, ['"a"', '"b" and c']),
        ('"a"\t1', {"quoting": csv.QUOTE_NONE}, ['"a"']),
    ],
)
def test_a_tsv_file_has_one_quoting_rule(body, options, texts):
    assert list(sentences("a.tsv", "sentence\tlabel\n" + body, **options)["sentence"]) == texts


def test_files_without_a_header():
    assert "column_names=" in refusal(sentences, "a.tsv", "1\tgood\n0\tsentence\n")
    for header in ("", "label\tsentence\n"):
        rows = sentences("a.tsv", header + "1\tgood\n0\tbad\n", column_names=["label", "sentence"])
        assert rows.to_dict() == {"sentence": ["good", "bad"], "label": [1, 0]}


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 3), ("utf-16", 1)])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "sentence,label\ntea,0\ncafé,1\n"),
        ("a.jsonl", '{"sentence": "tea", "label": 0}\n\n{"sentence": "café", "label": 1}\n'),
    ],
)
def test_other_encodings_need_the_option(name, text, encoding, line):
    message = refusal(sentences, name, text.encode(encoding))
    assert message.startswith(f"{name}:{line}: byte 0x") and "encoding=" in message
    assert list(sentences(name, text.encode(encoding), encoding=encoding)["sentence"]) == ["tea", "café"]


ONE = '{"sentence": "a", "label": 0}'


@pytest.mark.parametrize(
    ("name", "content", "start"),
    [
        ("a.csv", 'sentence,label\n"a\nb",1\nc\n', "a.csv:4: the row has 1 cells, but there are 2 columns"),
        ("a.csv", "sentence,label\na, b,1\n", "a.csv:2: the row has 3 cells"),
        ("a.csv", 'sentence,label\na,1\n"b,0\nc,1\n', "a.csv:3: a quote opens in this row and never closes"),
        ("a.csv", "label,sentence,label\n1,a,0\n", "a.csv:1: the column 'label' is named twice"),
        ("a.csv", "sentence,label\na,x\nsentence,label\nb,y\n", "a.csv:3: the header appears again"),
        ("a.csv", "sentence,label\n", "There are no rows in 'a.csv'"),
        ("a.csv", "", "There are no rows in 'a.csv'"),
        ("a.csv", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "a.csv:1: this is a Git LFS pointer"),
        ("a.csv.gz", FILES["a.csv.gz"][:-20], "a.csv.gz: the gzip data is truncated"),
        ("a.parquet", FILES["a.parquet"][:-20], "a.parquet: the Parquet data is truncated"),
        ("a.jsonl", f"{ONE}\n{ONE[:16]}", "a.jsonl:2: the JSON ends too early"),
        ("a.jsonl", f'{ONE}\n{{"sentence": null, "label": 0}}', "a.jsonl:2: 'sentence' is null or missing"),
        ("a.jsonl", '{"sentence": 7, "label": 0}', "a.jsonl:1: 'sentence' is 7, not text"),
        ("a.jsonl", '{"body": "a", "label": 0}', "a.jsonl:1: there is no column 'sentence'; the columns are 'body'"),
        ("a.jsonl", '{"text": null, "label": 0}', "a.jsonl:1: 'text' is null or missing"),
        ("a.jsonl", '{"sentence": "\\ud83d", "label": 0}', "a.jsonl:1: 'sentence' is '\\ud83d', which holds half"),
        ("a.jsonl", ONE[:-1] + ', "label": 1}', "a.jsonl:1: the column 'label' is named twice"),
        ("a.jsonl", '{"a": ' + "[" * 100_000, "a.jsonl:1: the JSON is nested too deeply"),
        ("a.json", f"[\n{ONE},\n{ONE}\n", "a.json:4: the JSON ends too early"),
        ("a.json", f"[\n{ONE}\n{ONE}]", "a.json:3: the JSON is not valid at"),
        ("a.json", f"[{ONE}]\n[{ONE}]", "a.json:2: the JSON is not valid at"),
        ("a.json", f"[{ONE}, 5]", "a.json, record 2: found 5"),
        ("a.json", '{\n"data": []}', "a.json:1: the JSON object is spread over several lines"),
        ("a.json", "[]", "There are no rows"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_damaged_file_names_the_place_and_the_cause(name, content, start):
    assert refusal(sentences, name, content).startswith(start)


def test_messages_escape_what_a_terminal_would_act_on():
    assert "\x1b" not in refusal(sentences, "a\x1b[31m.csv", "\x1b[2Jtext,label\na,1\n")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "writer"), [("a.csv", delimited), ("a.jsonl", jsonl), ("a.json", json.dumps)])
def test_big_files_give_the_same_rows_in_every_way(name, writer):
    records = [{"sentence": f'{n} é "line"\nbreak, ' * (1 + n % 5), "label": n % 3} for n in range(50_000)]
    records[777]["sentence"] = "long " * 600_000
    for options in ({}, {"streaming": True}, {"num_proc": 3, "download_mode": "force_redownload"}):
        rows = sentences(name, writer(records), **options)
        assert list(rows) == records
    assert (len(rows.cache_files) > 1) == (name != "a.json")
    assert padloom.report(rows).splits["train"].counts == {"read": 50_000, "rows": 50_000}


def test_an_error_in_a_later_shard_has_the_files_line_number():
    content = "sentence,label\n" + '"a\nb",x\n' * 30_000 + "c,y\n"
    assert refusal(sentences, "a.csv", content, label_names=["x"], num_proc=2).startswith("a.csv:60002: ")


@pytest.mark.parametrize(("name", "writer"), [("a.jsonl", jsonl), ("a.parquet", parquet)])
def test_dotted_keys_and_kept_columns(name, writer):
    records = [
        {"in": {"text": "a"}, "a.b": 1, "id": 7, "tags": [], "score": None},
        {"in": {"text": "b"}, "a.b": 0, "id": 8, "tags": ["x"], "score": 0.5},
    ]
    rows = sentences(name, writer(records), text_key="in.text", label_key="a.b", keep_columns=["id", "tags", "score"])
    assert rows.to_list() == [
        {"sentence": "a", "label": 1, "id": 7, "tags": [], "score": None},
        {"sentence": "b", "label": 0, "id": 8, "tags": ["x"], "score": 0.5},
    ]


def test_a_kept_column_of_mixed_types_becomes_text_and_an_unknown_one_is_refused():
    content = jsonl({"sentence": "a", "label": 0, "id": value} for value in (7, "007", True, None))
    rows = sentences("a.jsonl", content, keep_columns="id")
    assert list(rows["id"]) == ["7", "007", "true", None]
    assert "mixes types" in padloom.report(rows).notes[0]
    assert "there is no column 'uid'" in refusal(sentences, "a.jsonl", content, keep_columns=["uid"])


@pytest.mark.slow
@pytest.mark.parametrize("quoted", [True, False])
def test_arrow_takes_a_block_only_if_csv_would_read_it_the_same(quoted):
    rng, dialect, taken = random.Random(0), Dialect(",", ["sentence", "label"], 1, "csv" if quoted else "none"), 0
    parts = ["a", "é", "a", '"', '""', '"a"', '"a,b"', '"a""b"', " ", ",", "\n", "\r\n", "\r", "\x00", "\ufeff", "NA"]
    parts += ['"a\nb"', '"\r\n"', '"\n\n,"']
    for _ in range(4000):
        cells = ["".join(rng.choices(parts, k=rng.choice([0, 1, 1, 1, 1, 2, 3]))) for _ in range(4)]
        text = rng.choice(["{},{}\n{},{}", "{},{}\r\r\n{},{}\r", "{},{}\n,\n{},{}\r\n"]).format(*cells)
        lines = io.StringIO(text, newline="").readlines()
        try:
            sizes = {len(row) for row in dialect.reader(lines) if row}
        except csv.Error:
            sizes = None
        marks = marks_of(text.encode(), dialect)
        assert (marks is None) == (sizes is None), repr(text)
        if marks and marks.has_whole_rows():
            assert sizes == {2}, repr(text)
        if block := regular_block(text.encode(), dialect, [0, 1], []):
            taken, reader = taken + 1, dialect.reader(lines)
            rows, last_lines = zip(*((row, reader.line_num - 1) for row in reader if any(row)), strict=True)
            assert [list(row.values()) for row in block.table.to_pylist()] == list(rows), repr(text)
            assert list(block.marks.rows()[1] if block.marks else range(len(lines))) == list(last_lines), repr(text)
    assert taken > 500


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("delim", [",", "\t"])
def test_cells_with_line_breaks_are_read_as_by_csv_and_errors_name_their_lines(delim, seed, monkeypatch):
    rng, file, lines = random.Random(seed), io.StringIO(newline=""), []
    monkeypatch.setattr("loading_scripts.files.line_blocks.BLOCK_SIZE", rng.choice([40, 300, 1 << 20]))
    parts = ["lamp", "é", " ", ", but", "\n", "\r\n", "\n\n", '"', *["\r"] * (seed % 4 == 0)]
    rows = [[rng.choice(["", "", "x"]), "a" + "".join(rng.choices(parts, k=rng.randrange(4))), "1"] for _ in range(150)]
    ending, quoting = rng.choice(["\n", "\r\n", "\r\r\n"]), csv.QUOTE_ALL if seed % 2 == 0 else csv.QUOTE_MINIMAL
    rows[bad := rng.randrange(len(rows))][2] = "2"
    for row in [["note", "sentence", "label"], *rows]:
        lines.append(1 + len(io.StringIO(file.getvalue(), newline="").readlines()))
        csv.writer(file, delimiter=delim, lineterminator=ending, quoting=quoting).writerow(row)
        file.write(rng.choices(["", ending, delim * 2 + ending, f'x{delim}5" nail{delim}1{ending}'], [30, 1, 1, 1])[0])
    found = sentences("a.csv", file.getvalue().encode(), keep_columns="note")
    assert [[row["note"], row["sentence"], str(row["label"])] for row in found if "nail" not in row["sentence"]] == rows
    assert list(found["sentence"]).count('5" nail') == file.getvalue().count("nail")
    message = refusal(sentences, "a.csv", file.getvalue().encode(), label_names=["1"])
    assert message.startswith(f"a.csv:{lines[bad + 1]}: ")


def test_among_many_texts_with_line_breaks_one_may_look_like_two_rows():
    content = 'sentence,label\n"floors 0,1\nand up",0\n' + '"a\nb",1\n' * 2
    assert len(sentences("a.csv", content)) == 3
    assert "swallows 2 lines" in refusal(sentences, "a.csv", content.replace("a\nb", "a"))


def test_a_text_that_looks_like_two_rows_is_judged_by_the_whole_file():
    far_apart = "sentence,label\n" + '"a\nb",1\n' * 2 + ("c" * 999 + ",1\n") * 5000 + '"floors 0,1\nand up",0\n'
    assert sentences("a.csv", far_apart)[-1]["sentence"] == "floors 0,1\nand up"


def test_a_quoted_cr_lf_survives_wherever_it_lies():
    text = "\r\n" * 200_000 + "a"
    for start in ("a", "ab"):
        assert sentences("a.csv", f'sentence,label\n"{start}{text}",1\n'.encode())[0]["sentence"] == start + text


@pytest.mark.parametrize("count", [1024, 1025, 2500])
def test_a_long_json_array_keeps_its_order_and_its_record_numbers(count):
    records = [{"sentence": f"text {number}", "label": 1} for number in range(count)]
    assert sentences("a.json", json.dumps(records)).to_list() == records
    assert f"record {count + 1}" in refusal(sentences, "b.json", json.dumps([*records, 7])).replace(",", "")


@pytest.mark.parametrize("delim", ["\0", "§"])
def test_a_delimiter_that_arrow_does_not_take(delim):
    rows = sentences("a.csv", f"sentence{delim}label\na{delim}1\n", delim=delim)
    assert rows.to_list() == [{"sentence": "a", "label": 1}]


@pytest.mark.parametrize("sign", ['"', "\r", "\\"])
def test_an_excel_hint_that_names_no_possible_delimiter_is_a_title(sign):
    path = write("a.csv", f'sep={sign}\r\nsentence,label\r\n"a",0\r\nb,1\r\n')
    assert padloom.load_dataset("sentence", data_files=path, split="train")["sentence"][:] == ["a", "b"]
