"""Memory on few and long records, beside the 500 MB above imports that any step may take."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Bench, Result
from benchmarks.memory import Cost, costs
from benchmarks.sentence import BERT, SST

ALLOWED = 500


def run(bench: Bench) -> Iterator[Result]:
    with (bench.data / SST).open(encoding="utf-8", newline="") as source:
        text = " ".join(row["sentence"] for row in csv.DictReader(source))
    folder = Path(bench.new_cache())

    def records(name: str, texts: Iterator[str] | list[str]) -> Path:
        with (folder / name).open("w") as file:
            file.writelines(json.dumps({"sentence": one, "label": n % 2}) + "\n" for n, one in enumerate(texts))
        return folder / name

    documents = records("documents.jsonl", (text[start : start + 200_000] for start in range(1000)))
    for phase, cost in costs(bench, "sentiment", documents, "export", "pack", "inspect", max_length=1 << 18).items():
        yield _row(f"1,000 documents of 200 kB, {phase}", cost)

    repeats = pa.DictionaryArray.from_arrays([0] * 4000, [text[:200_000]])
    pq.write_table(pa.table({"sentence": repeats, "label": [0, 1] * 2000}), folder / "a.parquet", store_schema=False)
    yield _row("4,000 copies of one in Parquet, build", costs(bench, "sentence", folder / "a.parquet")["build"])

    huge = records("huge.jsonl", [(text * 100)[: 60 << 20]])
    yield _row("one text of 60 MiB, build", costs(bench, "sentence", huge, tokenizer=BERT, max_length=512)["build"])

    (folder / "pair.jsonl").write_text(json.dumps({"sentence": text[:200_000], "next": text[-200_000:], "label": 0}))
    pair = costs(bench, "sentence", folder / "pair.jsonl", tokenizer=BERT, text_pair_key="next", max_length=64)
    yield _row("a pair of 200 kB each, build", pair["build"])

    (folder / "header.csv").write_text("sentence,label" + ",a" * (59 << 19) + "\n")
    yield _row("a header of 59 MiB, refusal", costs(bench, "sentence", folder / "header.csv", "refusal")["refusal"])


def _row(name: str, cost: Cost) -> Result:
    figures = f"{cost.added:.0f} MB in {cost.seconds:.1f} s"
    return Result(f"{name}: memory above imports / {ALLOWED} MB", [cost.added / ALLOWED], figures, at_most=1)
