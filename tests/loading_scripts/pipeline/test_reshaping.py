"""`record_fn`, lists of text keys, and `bad_records`."""

import json
import random

import datasets
import pytest
from torch.utils.data import DataLoader

import padloom
from padloom.demo import SAMPLES
from tests.helpers import delimited, jsonl, parquet, refusal, sentences, three_ways, workbook, write

TINY = {"tokenizer": SAMPLES / "tokenizer", "max_unknown_share": 1}
REVIEWS = [{"Title": f"lamp {n}", "Body": f"good, {n}" * (n % 4 > 0), "Stars": str(1 + n % 5)} for n in range(60)]
FILES = {
    "a.csv": delimited,
    "a.tsv": lambda records: delimited(records, "\t"),
    "a.jsonl": jsonl,
    "a.json": json.dumps,
    "a.parquet": parquet,
    "a.xlsx": lambda records: workbook(one=[list(records[0]), *(list(r.values()) for r in records)]),
}


def polarity(record):
    if record["Stars"] == "3":
        return None
    label = "good" if record.pop("Stars") > "3" else "bad"
    return [{"text": text, "label": label} for text in record.values() if text]


@pytest.mark.parametrize("name", [*FILES, "memory"])
def test_a_function_makes_none_one_or_several_records(name):
    source = {"data_files": write(name, FILES[name](REVIEWS))} if name in FILES else {"records": REVIEWS}
    kept = [r for r in REVIEWS if r["Stars"] != "3"]
    expected = [{"sentence": t, "label": int(r["Stars"] > "3")} for r in kept for t in (r["Title"], r["Body"]) if t]
    assert three_ways("sentence", record_fn=polarity, **source) == {"train": expected}
    report = padloom.report(padloom.load_dataset("sentence", record_fn=polarity, **source))
    assert report.splits["train"].losses == {"left out by record_fn": 12} and report.options["record_fn"] == "polarity"
    assert all("Stars" in record for record in REVIEWS)


@pytest.mark.slow
@pytest.mark.parametrize("option", ["record_fn", "process_fn"])
def test_a_stream_takes_a_lambda_to_a_worker_that_is_not_forked(option):
    function = {"record_fn": lambda record: {"Title": record["Title"].upper()}, "process_fn": lambda text: text.upper()}
    options = {"text_key": "Title", "label_key": None, "tokenizer": "bytes", option: function[option]}
    stream = padloom.load_dataset("sentence", data_files=write("a.csv", delimited(REVIEWS)), streaming=True, **options)
    loader = DataLoader(stream["train"], None, num_workers=1, multiprocessing_context="forkserver")
    decode = padloom.tokenizer_of(stream).decode
    assert [decode(row["input_ids"], skip_special_tokens=True) for row in loader] == [f"LAMP {n}" for n in range(60)]


def test_the_function_is_in_the_cache_key_and_runs_once_for_a_record(tmp_path):
    for end in "!?":

        def mark(record, end=end):
            with open("calls", "a") as calls:
                calls.write(end)
            return {"text": record["Title"] + end, "label": 0}

        assert sentences("a.parquet", parquet(REVIEWS), record_fn=mark)[0]["sentence"] == f"lamp 0{end}"
    assert (tmp_path / "calls").read_text() == "!" * 60 + "?" * 60


def test_a_function_that_fails_or_gives_no_dict():
    message = refusal(sentences, "a.csv", "a,b\nx,1\ny,z\n", record_fn=lambda r: {"text": r["a"], "label": int(r["b"])})
    assert message.startswith("a.csv:3: record_fn raised ValueError(")
    with pytest.raises(TypeError, match="record_fn must return a dict"):
        sentences("a.csv", "a,b\nx,1\n", record_fn=lambda record: record["a"])


def test_class_names_outlast_only_a_function_that_keeps_the_ids():
    rows = datasets.Dataset.from_dict({"text": list("abc"), "label": [0, 1, 2]})
    rows = rows.cast_column("label", datasets.ClassLabel(names=["bad", "fair", "good"]))

    def names(record_fn):
        return padloom.load_dataset("sentence", records=rows, record_fn=record_fn)["train"].features["label"].names

    assert names(lambda r: r if r["label"] != 1 else None) == ["bad", "fair", "good"]
    assert names(lambda r: r | {"label": r["label"] // 2}) == ["0", "1"]


@pytest.mark.parametrize(
    ("name", "options"),
    [("corpus", TINY), ("tags", TINY), ("hbert", TINY | {"name": "html"}), ("articles", TINY), ("vectors", {})],
)
def test_a_function_on_files_that_are_no_tables(name, options):
    plain, same = (padloom.load_dataset(name, data_dir=SAMPLES / name, record_fn=fn, **options) for fn in (None, dict))
    assert same["train"].to_list() == plain["train"].to_list()


@pytest.mark.parametrize("name", FILES)
def test_several_columns_are_one_text(name):
    options = {"text_key": ["body", "Title"], "text_pair_key": ["Stars"], "label_key": None}
    (rows,) = three_ways("sentence", data_files=write(name, FILES[name](REVIEWS)), **options).values()
    assert [row["sentence"] for row in rows[:2]] == ["lamp 0", "good, 1\n\nlamp 1"]
    report = padloom.report(padloom.load_dataset("sentence", data_files=name, **options))
    assert (report.options["text_key"], report.unused_columns) == (["body", "Title"], [])


def test_a_joined_column_may_be_null_or_rare_but_not_absent():
    records = [{"a": f"x{n}" * 300, "b": None if n % 2 else " "} for n in range(3000)] + [{"c": "rare", "a": "y"}]
    rows = sentences("a.jsonl", jsonl(records), text_key=["a", "b", "c"], label_key=None)
    assert list(rows["sentence"]) == [record["a"] for record in records[:-1]] + ["y\n\nrare"]
    assert "there is no column 'd'" in refusal(
        sentences, "a.jsonl", jsonl(records), text_key=["a", "d"], label_key=None
    )
    assert "a.jsonl:1: 'b' is 5, not text" in refusal(
        sentences, "a.jsonl", '{"a":"x","b":5,"label":0}', text_key=["a", "b"]
    )


@pytest.mark.parametrize(
    ("name", "keys"),
    [("seq2seq", ("text_key", "target_key")), ("chat", ("prompt_key", "completion_key")), ("corpus", ("text_key",))],
)
def test_every_key_of_a_text_takes_a_list(name, keys):
    options = (
        {"tokenizer": "bytes"}
        if name == "seq2seq"
        else TINY | ({"chat_template": SAMPLES / "template.jinja"} if name == "chat" else {})
    )
    apart = padloom.load_dataset(
        name, records=[{"a": "lamp", "b": "tent"}], **dict.fromkeys(keys, ("a", "b")), **options
    )
    whole = padloom.load_dataset(name, records=[dict.fromkeys(keys, "lamp\n\ntent")], **{k: k for k in keys}, **options)
    assert apart["train"].to_list() == whole["train"].to_list()


BAD_LINES = [
    '{"text": null, "label": "only here"}',
    '{"text": 5, "label": "a"}',
    '{"text": "x"}',
    '{"text": "x", "label": {"a": 1}}',
    '{"text": "\\ud800", "label": "a"}',
    '{"text": "cut',
    "[1]",
]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"split_ratios": "3/1", "stratify": True}, {"record_fn": dict}])
def test_skipping_gives_the_rows_of_the_file_without_its_bad_records(options):
    rng, good = random.Random(0), [json.dumps({"text": f"{n} " * 200, "label": "ab"[n % 2]}) for n in range(1500)]
    lines = list(good)
    for line in BAD_LINES * 3:
        lines.insert(rng.randrange(len(lines)), line)
    clean, dirty = (write(name, "\n".join(own) + "\n") for name, own in (("a.jsonl", good), ("b.jsonl", lines)))
    assert three_ways("sentence", data_files=dirty, bad_records="skip", **options) == three_ways(
        "sentence", data_files=clean, **options
    )
    splits = padloom.load_dataset("sentence", data_files=dirty, bad_records="skip", **options)
    reports = padloom.report(splits).splits.values()
    assert splits["train"].features["label"].names == ["a", "b"]
    assert [sum(own.counts.get(what, 0) for own in reports) for what in ("read", "left out as bad")] == [1521, 21]
    named = sorted(int(error.split(":")[1]) for own in reports for error in own.skipped)
    assert named == [number for number, line in enumerate(lines, 1) if line in BAD_LINES]


@pytest.mark.parametrize(
    ("name", "good", "bad", "options"),
    [
        (
            "chat",
            {"prompt": "lamp", "completion": "good"},
            {"prompt": "lamp " * 99, "completion": "x"},
            TINY | {"max_length": 30, "chat_template": SAMPLES / "template.jinja"},
        ),
        ("tags", {"tokens": ["lamp"], "tags": ["O"]}, {"tokens": ["lamp", "a"], "tags": ["O"]}, TINY),
        ("seq2seq", {"text": "lamp", "target": "good"}, {"text": "lamp", "target": None}, TINY),
        ("vectors", {"input": [[1]], "output": [[2]]}, {"input": [[1]], "output": [[float("nan")]]}, {}),
        ("articles", {"topic": "a", "paragraph": "lamp"}, {"topic": None, "paragraph": "lamp"}, {}),
        ("hbert", {"html": "<p>lamp"}, {"html": None}, TINY | {"name": "html"}),
    ],
)
def test_skipping_in_other_formats(name, good, bad, options):
    rows = padloom.load_dataset(name, records=[good, bad, good, good, bad], bad_records="skip", **options)
    report = padloom.report(rows).splits["train"]
    assert (len(rows["train"]), report.losses) == (3, {"left out as bad": 2})
    assert [error.partition(":")[0] for error in report.skipped] == [
        "records, row 2 (index 1)",
        "records, row 5 (index 4)",
    ]


def test_a_row_with_too_many_cells_is_skipped_and_the_report_names_only_the_first():
    rows = sentences("a.csv", "text,label\n" + "a,0\nb,c,1\nd,\n" * 2000, bad_records="skip")
    report = padloom.report(rows).splits["train"]
    assert (len(rows), report.losses, len(report.skipped)) == (2000, {"left out as bad": 4000}, 1000)
    assert "Left out a.csv:3: the row has 3 cells" in str(padloom.report(rows))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", '{"text": "a", "label": 0}\n{"text": "b", "la', "it may be truncated"),
        ("a.jsonl", '{"body": "a", "label": 0}\n' * 2, "there is no column"),
        ("a.jsonl", '{"text": null, "label": 0}\n' * 2, "Every record was left out as bad. The first: a.jsonl:1"),
        ("a.csv", 'text,label\na,0\n"b,1\n', "never closes"),
        ("a.csv", "text,label\na,0\nthe start\nthe end,1\n", "It may be truncated"),
        ("a.csv", 'text,label\na,0\nb,1\n"c,0\nd,1\ne",0\n', "swallows"),
        ("a.csv", "text,label\na,\nb,\n", "has no label"),
    ],
)
def test_a_broken_file_is_still_an_error(name, content, cause):
    assert cause in refusal(sentences, name, content, bad_records="skip")
