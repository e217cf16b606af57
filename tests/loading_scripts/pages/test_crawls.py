"""WARC files, `noscript`, and what a page's rows carry."""

import gzip
import io
import json
import lzma
import random
import zlib
from collections import Counter, defaultdict
from statistics import mean

import pyarrow as pa
import pytest
from warcio import StatusAndHeaders, WARCWriter

import padloom
from padloom.demo import SAMPLES
from tests.helpers import jsonl, refusal, three_ways, write

TINY = SAMPLES / "tokenizer"
PAGE = "<p>Zoë's lamp</p>" * 3


def load(path, tokenizer=TINY, **options):
    options = {"keep_text": True, "max_unknown_share": 1, "split": "train"} | options
    return padloom.load_dataset("hbert", "html", data_files=path, tokenizer=tokenizer, **options)


def texts(rows):
    return [text for row in rows["leaf_text"] for text in row]


def response(url, body, status="200 OK", warc=None, **headers):
    out = io.BytesIO()
    fields = {"Content-Type": "text/html"} | {name.replace("_", "-"): value for name, value in headers.items()}
    writer, http = WARCWriter(out), StatusAndHeaders(status, list(fields.items()), "HTTP/1.1")
    writer.write_record(
        writer.create_warc_record(url, "response", io.BytesIO(body), http_headers=http, warc_headers_dict=warc)
    )
    return out.getvalue()


def chunked(data):
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (data[:9], data[9:], b""))


@pytest.mark.parametrize(
    "html",
    [
        '<body><div id="app"></div><noscript><p>First post</p></noscript>',
        "<head><noscript><img src=a><link rel=b></noscript><title>No</title></head><noscript>First <b>post</b>",
        "<head><noscript><style>p {}</style></noscript></head><p>First post",
    ],
)
def test_noscript_is_text_and_its_markup_is_markup(html):
    assert texts(load(write("a.html", html))) == ["First post"]


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (chunked(PAGE.encode()), {"Transfer_Encoding": "chunked"}),
        (chunked(gzip.compress(PAGE.encode(), mtime=0)), {"Transfer_Encoding": "chunked", "Content_Encoding": "gzip"}),
        (zlib.compress(PAGE.encode()), {"Content_Encoding": "deflate"}),
        (zlib.compress(PAGE.encode(), wbits=-15), {"Content_Encoding": "deflate"}),
        (pa.compress(PAGE.encode(), "brotli", asbytes=True), {"Content_Encoding": "br"}),
        (pa.compress(PAGE.encode(), "zstd", asbytes=True), {"Content_Encoding": "zstd"}),
        (PAGE.encode(), {"Content_Encoding": "gzip", "Transfer_Encoding": "chunked"}),
        (f"<meta charset=koi8-r>{PAGE}".encode("latin-1"), {"Content_Type": "Text/HTML; charset=ISO-8859-1"}),
        (
            gzip.compress(PAGE.encode(), mtime=0)[:-6],
            {"Content_Encoding": "gzip", "warc": {"WARC-Truncated": "length"}},
        ),
    ],
    ids=range(9),
)
def test_every_kind_of_body(body, headers):
    others = response("http://a/x", b"<p>no", "404 Not Found") + response(
        "http://a/y", b"<p>no", Content_Type="image/png"
    )
    data = others + response("http://a/z", body, **headers)
    for path in (write("a.warc.gz", data), write("a.warc", gzip.decompress(data))):
        rows = load(path)
        assert (texts(rows), list(rows["source"])) == (["Zoë's lamp"] * 3, ["http://a/z"])
        cut = {"pages that the crawler cut short": 1} if "warc" in headers else {}
        assert padloom.report(rows).splits["train"].losses == {"WARC records that are no HTML page": 2} | cut


def test_damage_and_limits(monkeypatch):
    good = response("http://a/good", PAGE.encode())
    assert "is truncated or damaged" in refusal(load, write("a.warc.gz", good + good[:-30]))
    assert "the record of 'http://a/good' is truncated" in refusal(load, write("a.warc", gzip.decompress(good)[:-20]))
    assert "WARC file is truncated" in refusal(load, write("a.warc", "words\n"))
    for module in ("warc", "field"):
        monkeypatch.setattr(f"loading_scripts.pages.{module}.LARGEST_RECORD", 10_000)
    for body, words in (
        (gzip.compress(b"x" * 10**7, mtime=0), "the page is larger"),
        (gzip.compress(PAGE.encode(), mtime=0)[:-9], "its gzip body is truncated"),
    ):
        write("a.warc.gz", response("http://a/bad", body, Content_Encoding="gzip") + good)
        assert f"a.warc.gz, http://a/bad: {words}" in refusal(load, "a.warc.gz")
        assert list(load("a.warc.gz", bad_pages="skip")["source"]) == ["http://a/good"]


def test_a_big_file_is_shared_at_its_members():
    write("a.warc.gz", b"".join(response(f"http://a/{n}", f"<p>lamp {n}".encode()) for n in range(600)))
    options = {"name": "html", "data_files": "a.warc.gz", "tokenizer": TINY}
    assert [row["source"] for row in three_ways("hbert", **options)["train"]] == [f"http://a/{n}" for n in range(600)]
    assert len(padloom.load_dataset("hbert", **options)["train"].cache_files) == 2


@pytest.mark.slow
@pytest.mark.parametrize("tokenizer", [TINY, "FacebookAI/roberta-base"])
def test_leaf_text_is_the_pages_own_also_where_a_leaf_is_cut(tokenizer):
    text = " ".join(f"Ünpronounceable{n} wörd," for n in range(12))
    rows = load(write("a.html", f"<h1>A <b>B</b>old&amp;</h1><p>{text}"), tokenizer, max_seq_len=32, max_layers=1)
    assert len(texts(rows)) > 3 and "".join(texts(rows)).replace(" ", "") == f"ABold&{text}".replace(" ", "")
    assert texts(rows)[0].startswith("A Bold&")


def test_each_row_carries_its_pages_columns_and_a_hold_out_keeps_them_together():
    pages = [{"id": n, "html": f"<p>{n}" * 9, "kind": "ab"[n % 2], "site": f"s{n}"} for n in range(30)]
    options = {"name": "html", "data_files": write("a.jsonl", jsonl(pages)), "tokenizer": TINY, "max_leaves": 4}
    options |= {"label_key": "kind", "keep_columns": "site", "split_ratios": "2/1"}
    for rows in three_ways("hbert", **options).values():
        assert all((row["label"], row["site"]) == (int(row["source"]) % 2, f"s{row['source']}") for row in rows)
    splits = padloom.load_dataset("hbert", **options)
    assert padloom.inspect(splits).shared_sources.count == 0
    by_row = splits["train"].train_test_split(0.3, seed=0)
    found = padloom.inspect(by_row)
    assert found.shared_sources.count == len(set(by_row["train"]["source"]) & set(by_row["test"]["source"])) > 3
    assert "Sources in more than one split" in str(found) and "Sources in more" in found.to_html()


def test_a_real_warc_file(real, mbert):
    rows = load(real / "commoncrawl/whirlwind.warc.gz", mbert)
    assert set(rows["source"]) == {"https://an.wikipedia.org/wiki/Escopete"} and "Escopete" in texts(rows)


def test_real_pages_keep_their_main_content_also_through_a_warc_file(real, bert):
    paths, tokenizer = sorted((real / "wcxb_pages").iterdir()), padloom.load_tokenizer("google-bert/bert-base-uncased")
    pages = [json.loads(line) for path in paths for line in lzma.decompress(path.read_bytes()).splitlines()]
    rows, found = load({"train": paths}, padloom.add_html_tags(tokenizer), keep_text=False), defaultdict(Counter)
    for batch in rows.with_format("arrow").iter(1):
        found[batch["source"][0].as_py()].update(
            batch["token_input_ids"].chunk(0).flatten().flatten().to_numpy().tolist()
        )
    wanted = bert([page["main_content"] for page in pages], add_special_tokens=False, verbose=False).input_ids
    shares = {
        page["id"]: (Counter(ids) & found[page["id"]]).total() / len(ids)
        for page, ids in zip(pages, wanted, strict=True)
        if ids
    }
    assert mean(shares.values()) >= 0.97 and min(shares[f"050{n}"] for n in range(1, 6)) > 0.9
    some, header = pages[::8], {"Content_Type": "text/html; charset=utf-8"}
    crawl = load(
        write("a.warc.gz", b"".join(response(f"http://a/{p['id']}", p["html"].encode(), **header) for p in some)),
        tokenizer,
        keep_text=False,
    )
    expected = rows.filter({page["id"] for page in some}.__contains__, input_columns="source")
    assert (
        crawl.remove_columns("source").with_format("arrow")[:]
        == expected.remove_columns("source").with_format("arrow")[:]
    )


def test_a_brotli_body_that_the_crawler_cut_short():
    page = "".join(f"<p>lamp {n * n}</p>" for n in range(5000)).encode()
    body = pa.compress(page, "brotli", asbytes=True)[:-500]
    cut = response("http://a/", body, warc={"WARC-Truncated": "length"}, Content_Encoding="br")
    found = texts(load(write("a.warc.gz", cut)))
    assert found[:2] == ["lamp 0", "lamp 1"] and 3000 < len(found) < 5000
    assert "truncated or damaged" in refusal(
        load, write("b.warc.gz", response("http://a/", body, Content_Encoding="br"))
    )


def test_an_archive_inside_a_record_is_no_place_to_divide_the_file():
    noise = random.Random(0)
    inner = b"".join(response(f"http://inner/{n}", noise.randbytes(3000)) for n in range(100))
    holder = gzip.decompress(response("http://a/b.warc.gz", inner, Content_Type="application/gzip"))
    pages = [response(f"http://a/{n}", PAGE.encode()) for n in range(2)]
    path = write("a.warc.gz", pages[0] + gzip.compress(holder, 0) + pages[1])
    assert list(load(path, num_proc=2)["source"]) == ["http://a/0", "http://a/1"]


@pytest.mark.slow
@pytest.mark.parametrize("before", [b"", gzip.decompress(response("http://a/", PAGE.encode()))], ids=["first", "later"])
def test_a_header_without_an_end(before):
    path = write("a.warc.gz", gzip.compress(before + b"WARC/1.0\r\nWARC-Type: " + b"a" * 300_000_000, 1))
    assert "header is longer than the limit of 1 MiB" in refusal(load, path)
