"""How well `padloom train` learns main content, page types and a field on WCXB.

Run `python -m benchmarks.page_quality`, with any of content, types and headline. The validation pages are only scored.
"""

import json
import lzma
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import trafilatura
from selectolax.lexbor import LexborHTMLParser
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline

import padloom

ENCODER, SEEDS = "sentence-transformers/all-MiniLM-L6-v2", (1, 2, 3)
Pages = list[dict[str, Any]]


def word_f1(found: str | None, truth: str) -> float:
    ours, theirs = (Counter(re.findall(r"\w+", text.lower())) for text in (found or "", truth))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total()) if ours or theirs else 1


def answers(train: Pages, validation: Pages, flag: str) -> Iterator[list[Any]]:
    """For each seed. Training is timed as a process, and `predict` with its model's load."""
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            for name, pages in (("train", train), ("new", [{"html": page["html"]} for page in validation])):
                Path(folder, f"{name}.jsonl").write_text("".join(f"{json.dumps(page)}\n" for page in pages))
            flags = {"data-files": f"{folder}/train.jsonl", "cache-dir": folder, "output": f"{folder}/model"}
            command = [f"--{name}={value}" for name, value in (flags | {"model": ENCODER, "seed": seed}).items()]
            predict, start = padloom.predict, time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "padloom", "train", "hbert", flag, *command], check=True, stdout=sys.stderr
            )
            trained = time.perf_counter()
            found = list(predict(f"{folder}/model", f"{folder}/new.jsonl")["prediction"])
            speed = len(found) / (time.perf_counter() - trained)
        print(f"Seed {seed}: trained in {trained - start:.0f} s, and predicts {speed:.1f} pages a second", flush=True)
        yield found


def leaves_of(pages: Pages, **options: Any) -> list[list[str]]:
    records = [{"id": at, "html": page["html"]} for at, page in enumerate(pages)]
    rows = padloom.load_dataset("hbert", "html", records=records, tokenizer=ENCODER, keep_text=True, **options)["train"]
    leaves = defaultdict[int, list[str]](list)
    for row in rows.select_columns(["source", "leaf_text"]):
        leaves[int(row["source"])] += row["leaf_text"]
    return [leaves[at] for at in range(len(pages))]


def content(train: Pages, validation: Pages) -> None:
    start, runs = time.perf_counter(), {"Trafilatura": [[trafilatura.extract(page["html"]) for page in validation]]}
    print(f"Trafilatura extracts {len(validation) / (time.perf_counter() - start):.1f} pages a second")
    runs["padloom"] = list(answers(train, validation, "--content-key=main_content"))
    for kind in (None, *sorted({page["page_type"] for page in validation})):
        truths = {at: page["main_content"] for at, page in enumerate(validation) if kind in (None, page["page_type"])}
        for name, each in runs.items():
            scores = [mean(word_f1(found[at], truth) for at, truth in truths.items()) for found in each]
            show(f"Word F1 on {kind or 'all'} ({len(truths)} pages), {name}", scores)


def types(train: Pages, validation: Pages) -> None:
    baseline = make_pipeline(
        TfidfVectorizer(sublinear_tf=True, min_df=3, max_features=20_000),
        LogisticRegressionCV(Cs=[1, 10, 100], cv=3, class_weight="balanced"),
    )
    baseline.fit(list(map(" ".join, leaves_of(train))), [page["page_type"] for page in train])
    runs = {"TF-IDF": [baseline.predict(list(map(" ".join, leaves_of(validation))))]}
    runs["padloom"] = [[own or "" for own in found] for found in answers(train, validation, "--label-key=page_type")]
    truth = [page["page_type"] for page in validation]
    for name, each in runs.items():
        show(f"Accuracy, {name}", [accuracy_score(truth, found) for found in each])
        show(f"Macro F1, {name}", [f1_score(truth, found, average="macro") for found in each])


def headline(train: Pages, validation: Pages) -> None:
    """It is scored on the pages whose first `h1` has text. White space does not count."""
    train, validation = (list(map(_disguised, pages)) for pages in (train, validation))
    validation = [page for page in validation if page["headline"]]
    found = answers([{"html": page["html"]} for page in train], validation, "--selectors=headline=[data-headline]")
    runs = {"padloom": [[own["headline"] if own else "" for own in each] for each in found]}
    for splits in (False, True):
        pairs = zip(validation, leaves_of(validation, split_inline=splits, max_layers=32), strict=True)
        best = [max(own, key=lambda text: word_f1(text, page["title"]), default="") for page, own in pairs]
        runs[f"the leaf most like the title, split_inline={splits}"] = [best]
    for name, each in runs.items():
        scores = [
            mean(_bare(text) == page["headline"] for text, page in zip(own, validation, strict=True)) for own in each
        ]
        show(f"Exact match on {len(validation)} pages, {name}", scores)


def _disguised(page: dict[str, Any]) -> dict[str, Any]:
    """Its first `h1` gets an attribute, and every heading becomes a `div`."""
    parsed = LexborHTMLParser(page["html"])
    parsed.strip_tags(["script", "style"])
    texts = {"headline": parsed.css_first("h1"), "title": parsed.css_first("title")}
    html = re.sub(r"<h1\b", "<h1 data-headline", page["html"], count=1, flags=re.IGNORECASE)
    found = {name: node.text() if node else "" for name, node in texts.items()}
    return found | {"headline": _bare(found["headline"]), "html": re.sub(r"(?i)(</?)h[1-6]\b", r"\1div", html)}


def _bare(text: str) -> str:
    return "".join(text.split())


def show(measure: str, scores: list[float]) -> None:
    each = f" ({', '.join(f'{score:.3f}' for score in scores)})" if scores[1:] else ""
    print(f"{measure}: {mean(scores):.3f}{each}", flush=True)


def pages_of(split: str) -> Pages:
    files = sorted(Path(os.environ["PADLOOM_REAL_DATA"], "wcxb_pages").glob(f"{split}*"))
    return [json.loads(line) for file in files for line in lzma.decompress(file.read_bytes()).splitlines()]


if __name__ == "__main__":
    for experiment in (content, types, headline):
        if experiment.__name__ in sys.argv or not sys.argv[1:]:
            experiment(pages_of("train"), pages_of("validation"))
