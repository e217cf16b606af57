"""Real English that does not repeat itself, since the fast tokenizers remember words."""

import gzip
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.harness import Bench

BERT, GPT2, XLMR = "google-bert/bert-base-uncased", "distilbert/distilgpt2", "FacebookAI/xlm-roberta-base"


def documents(bench: Bench) -> list[str]:
    with gzip.open(bench.data / "wcxb_text/documents.jsonl.gz") as file:
        return [json.loads(line)["text"] for line in file]


def paragraphs(bench: Bench) -> list[str]:
    return list(dict.fromkeys(part for text in documents(bench) for part in text.split("\n\n") if part.strip()))


def saved(bench: Bench, records: Iterable[dict[str, Any]]) -> Path:
    path = Path(bench.new_cache(), "records.jsonl")
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
