"""Raw pages beside the least work that they need, and beside MarkupLM's preprocessing."""

import json
import lzma
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from selectolax.lexbor import LexborHTMLParser
from transformers import MarkupLMFeatureExtractor, MarkupLMTokenizer
from w3lib.encoding import html_to_unicode

import padloom
from benchmarks.harness import Bench, Result, slowdown, speedup
from benchmarks.memory import costs
from benchmarks.texts import BERT

MBERT = "google-bert/bert-base-multilingual-cased"
COPIES = 20
INVISIBLE = ["script", "style", "template", "iframe"]


def crawl(bench: Bench, times: int) -> Path:
    """A folder with so many copies of each real page."""
    folder = Path(bench.new_cache())
    for page in bench.data.glob("html_*/*.html"):
        for copy in range(times):
            shutil.copyfile(page, folder / f"{copy}-{page.name}")
    return folder


def run(bench: Bench) -> Iterator[Result]:
    yield from beside_parsing(bench)
    tokenizer = padloom.add_html_tags(padloom.load_tokenizer(MBERT))
    folder = crawl(bench, COPIES)
    files = sorted(folder.iterdir())

    def build() -> Any:
        return padloom.load_dataset("hbert", "html", data_dir=folder, tokenizer=tokenizer, cache_dir=bench.new_cache())

    def parse_and_tokenize() -> list[list[int]]:
        texts = []
        for file in files:
            page: Any = LexborHTMLParser(html_to_unicode(None, file.read_bytes())[1])
            page.strip_tags(INVISIBLE)
            texts.append(page.body.text(separator=" "))
        return [text.ids for text in tokenizer.backend_tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    times = bench.race({"ours": build, "least": parse_and_tokenize})
    yield speedup("pages: cold build, only parsing and tokenizing", times, "least", at_least=0.5)

    # MarkupLM has RoBERTa's vocabulary. It is slow, so it gets one round and one copy of the pages.
    extractor, markup = MarkupLMFeatureExtractor(), _markup_tokenizer()

    def markuplm() -> Any:
        pages = extractor([html_to_unicode(None, file.read_bytes())[1] for file in files if file.name[:2] == "0-"])
        return markup(pages["nodes"], xpaths=pages["xpaths"], verbose=False)

    times = replace(bench, rounds=1).race({"ours": build, "MarkupLM": markuplm})
    times["MarkupLM"] = [COPIES * seconds for seconds in times["MarkupLM"]]
    yield speedup("pages: cold build, MarkupLM", times, "MarkupLM", at_least=None)
    yield from _growth(bench)


def beside_parsing(bench: Bench) -> Iterator[Result]:
    """No page repeats. The baseline has its pages in memory."""
    tokenizer, path = padloom.add_html_tags(padloom.load_tokenizer(BERT)), Path(bench.new_cache(), "pages.jsonl")
    path.write_bytes(
        b"".join(lzma.decompress(file.read_bytes()) for file in sorted(bench.data.glob("wcxb_pages/*.xz")))
    )
    pages = [json.loads(line)["html"] for line in path.read_bytes().splitlines()]

    def build(**options: Any) -> Any:
        options |= {"data_files": path, "tokenizer": tokenizer, "cache_dir": bench.new_cache()}
        return padloom.load_dataset("hbert", "html", **options)

    def parse() -> None:
        for page in pages:
            LexborHTMLParser(page)

    times = bench.race({"ours": build, "parse": parse})
    yield slowdown("pages: cold build / parsing alone", times, "parse", at_most=7.5)
    times = bench.race({"ours": partial(build, layout=True), "plain": build})
    yield slowdown("pages: cold build with `layout` / without", times, "plain", at_most=1.5)


def _markup_tokenizer() -> Any:
    tags = ["html", "body", "div", "p", "a", "span", "ul", "li", "table", "tr", "td"]
    return MarkupLMTokenizer.from_pretrained("FacebookAI/roberta-base", tags_dict={t: n for n, t in enumerate(tags)})


SHAPES = {
    "a real page's body": None,
    "a table": ("<table>", "<tr>" + "<td>cell 12</td>" * 10, 3_000),
    "a text node": ("<p>", "The quick brown fox jumps over the lazy dog. ", 30_000),
}


def _growth(bench: Bench) -> Iterator[Result]:
    """One page at two sizes. Time and memory may grow as the page does, and no faster."""
    body = (bench.data / "html_readability/wikipedia.html").read_text().partition("<body")[2].partition(">")[2]
    for name, shape in SHAPES.items():
        head, unit, count = shape or ("", body, 10)
        found = []
        for size in (count, 10 * count):
            page = Path(bench.new_cache(), "page.html")
            page.write_text(head + unit * size)
            found.append(costs(bench, "hbert", page, name="html", tokenizer=MBERT)["build"])
        small, big = found
        measure = f"pages: {name}, {page.stat().st_size / 1e6:.0f} MB / a tenth"
        figures = f"{big.seconds:.1f} s, {small.seconds:.1f} s"
        yield Result(f"{measure}, time", [big.seconds / small.seconds], figures, at_most=12)
        figures = f"{big.added:.0f} MB, {small.added:.0f} MB"
        yield Result(f"{measure}, memory", [big.added / small.added], figures, at_most=11)
