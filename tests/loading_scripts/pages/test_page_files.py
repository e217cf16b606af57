"""Where raw pages come from, and how their bytes are read."""

import gzip
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import padloom
from padloom.demo import SAMPLES
from tests.helpers import jsonl, refusal, write
from tests.plain_pages import all_text_ids

GERMAN = "Größere Bäume blühen früh für Vögel"


def load(tokenizer=SAMPLES / "tokenizer", **options):
    return padloom.load_dataset("hbert", "html", tokenizer=tokenizer, **options)


def texts(rows):
    tokenizer = padloom.tokenizer_of(rows)
    return [(row["source"], tokenizer.decode(all_text_ids([row]))) for row in rows]


def test_every_kind_of_input():
    write("crawl/a.HTM", "<p>a")
    write("crawl/b.html.gz", gzip.compress(b"<p>b"))
    write("crawl/c.jsonl", "\n" + jsonl([{"html": "\ufeff<title>x</title>c", "id": 7}, {"html": "<p>d"}]))
    pq.write_table(pa.table({"html": [b"<p>e"]}), "crawl/d.parquet")
    write("crawl/empty.html", "")
    write("crawl/frames.html", "<frameset><frame src=a.htm></frameset>")
    write("crawl/manifest.json", "{}")
    for name in ("license", "one/index", "test-drive", "train", "two/index"):
        write(f"crawl/{name}.html", "<p>f")
    rows = load(data_dir=os.path.abspath("crawl"), split="train")
    assert texts(rows) == [
        *[("a.HTM", "a"), ("b.html.gz", "b"), ("7", "c"), ("c.jsonl:3", "d"), ("d.parquet:1", "e")],
        *[(f"{name}.html", "f") for name in ("license", "one/index", "test-drive", "train", "two/index")],
    ]
    report = padloom.report(rows)
    assert report.splits["train"].losses == {"left out for having no visible text": 2}
    assert report.left_out_files == ["crawl/manifest.json"]
    assert texts(load(data_files=write("index.php", "\n<p>g"), split="train")) == [("index.php", "g")]


def test_folders_give_splits_only_if_they_hold_all_pages():
    write("crawl/train/a.html", "a")
    write("crawl/test/b.html", "b")
    assert {name: texts(rows) for name, rows in load(data_dir="crawl").items()} == {
        "train": [("a.html", "a")],
        "test": [("b.html", "b")],
    }
    write("crawl/blog/c.html", "c")
    assert refusal(load, data_dir="crawl").startswith("crawl/blog/c.html belongs to no split")


def test_a_renamed_page_gets_its_new_name():
    load(data_files=write("a.html", "a"))
    assert load(data_files=write("b.html", "a"))["train"][0]["source"] == "b.html"


@pytest.mark.slow
def test_cached_streamed_and_parallel_loads_agree():
    write("crawl/big.jsonl", jsonl({"html": f"<ul>{f'<li>{n} lamp' * (n % 90)}"} for n in range(400)))
    for number in range(5):
        write(f"crawl/{number}.html", f"<p>{number}")
    rows = load(data_dir="crawl", split="train").to_list()
    assert rows[-1]["source"] == "big.jsonl:400"
    assert list(load(data_dir="crawl", split="train", streaming=True)) == rows
    assert load(data_dir="crawl", split="train", num_proc=2, download_mode="force_redownload").to_list() == rows


@pytest.mark.parametrize(
    ("data", "encoding", "text"),
    [
        (GERMAN.encode(), None, GERMAN),
        (GERMAN.encode("utf-16"), None, GERMAN),
        (f"<!--{' ' * 2000}--><meta charset=iso-8859-1>{GERMAN} €".encode("cp1252"), None, f"{GERMAN} €"),
        ("<meta charset=euc-kr>한국 경제".encode("cp949"), None, "한국 경제"),
        (f"<meta charset=utf-8>{GERMAN}".encode("cp1252"), "cp1252", GERMAN),
        (f"<meta charset=gb2312>{GERMAN}".encode(), "utf8", GERMAN),
        (GERMAN.encode() + b" \xff" + "\ufffd".encode() * 9, None, GERMAN),
    ],
    ids=range(7),
)
def test_encodings(data, encoding, text, mbert):
    assert texts(load(mbert, data_files=write("a.html", data), encoding=encoding, split="train")) == [("a.html", text)]


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        (GERMAN.encode("cp1252"), None, "7 bytes of the page are not utf-8 text, and it declares no encoding"),
        (f"<meta charset=utf-8>{GERMAN}".encode("cp1252"), None, "7 bytes of the page are not utf-8 text"),
        ("<p>plain text".encode("utf-16-le"), None, "12 bytes of the page are not utf-8 text"),
        (f"<meta charset=gb2312>{GERMAN}".encode(), None, "the page is written in UTF-8, but it declares gbk"),
        (f"<meta charset=latin1>{GERMAN}".encode() + b"\xa9", None, "the page is written in UTF-8"),
        (GERMAN.encode(), "cp1252", "the page is written in UTF-8, but encoding= says cp1252"),
    ],
    ids=range(6),
)
def test_bytes_that_contradict_the_declaration(data, encoding, cause):
    message = refusal(load, data_files=write("a.html", data), encoding=encoding)
    assert message.startswith(f"a.html: {cause}") and 'encoding="' in message


def test_bad_pages_can_be_skipped_and_are_named(caplog):
    write("crawl/a.html", GERMAN.encode("cp1252"))
    write("crawl/b.html.gz", gzip.compress(b"<p>b" * 99)[:-9])
    write("crawl/c.jsonl", jsonl([{"html": None}, {"html": "c"}, {"html": 5}]))
    write("crawl/d.html.gz", gzip.compress(b" " * (65 << 20), 1))
    rows = load(data_dir="crawl", bad_pages="skip", split="train")
    assert texts(rows) == [("c.jsonl:2", "c")]
    split = padloom.report(rows).splits["train"]
    assert (split.counts["read"], split.losses) == (6, {"left out as bad": 5})
    places = ["crawl/a.html", "crawl/b.html.gz", "crawl/c.jsonl:1", "crawl/c.jsonl:3", "crawl/d.html.gz"]
    assert [message.partition(": ")[0] for message in split.skipped] == places
    assert "the limit of 64 MiB" in split.skipped[-1]

    caplog.clear()
    assert len(list(load(data_dir="crawl", bad_pages="skip", split="train", streaming=True))) == 1
    assert "Left out crawl/c.jsonl:3: 'html' is 5" in caplog.text


def test_the_wrong_config_or_column_names_the_right_one():
    assert "the columns are 'body'" in refusal(load, data_files=write("a.jsonl", '{"body": "a"}'), bad_pages="skip")
    for content in ("<!DOCTYPE html>", '{"html": "a"}'):
        assert '("hbert", "html", ...)' in refusal(padloom.load_dataset, "hbert", data_files=write("a", content))
    with pytest.raises(ValueError, match="max_layers is an option for raw pages"):
        padloom.load_dataset("hbert", data_files="a", max_layers=3)
    with pytest.raises(ValueError, match="Pages need a tokenizer"):
        load(None, data_files="a")
