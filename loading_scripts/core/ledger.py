"""The files that a build keeps beside its Arrow data: its counts, notes and tokenizer."""

import json
import uuid
from collections import Counter
from pathlib import Path

from loading_scripts.text.encoder import Encoder
from loading_scripts.text.tokenizers import save_exactly

RECORD = "padloom.json"
TOKENIZER = "tokenizer"

Counts = dict[str, dict[str, int]]


def memo_dir(cache_root: str) -> Path:
    return Path(cache_root, "padloom-digests")


def leave_tally(folder: str, counts: Counter[str]) -> None:
    """Hand a worker process's counts to the main one."""
    Path(folder, uuid.uuid4().hex).write_text(json.dumps(counts))


def sum_tallies(folder: str) -> dict[str, int]:
    total: Counter[str] = Counter()
    for path in Path(folder).iterdir():
        total.update(json.loads(path.read_text()))
    return dict(sorted(total.items()))


def write(folder: str, counts: Counts, notes: list[str], encoder: Encoder | None) -> None:
    Path(folder, RECORD).write_text(json.dumps({"counts": counts, "notes": notes}))
    if encoder:
        save_exactly(encoder.tokenizer, Path(folder, TOKENIZER))


def read(folder: str) -> tuple[Counts, list[str], Path | None]:
    record = json.loads(Path(folder, RECORD).read_text())
    tokenizer = Path(folder, TOKENIZER)
    return record["counts"], record["notes"], tokenizer if tokenizer.exists() else None
