"""The files that a build keeps beside its Arrow data: its counts, notes, file sizes and tokenizer."""

import json
import shutil
import uuid
from collections import Counter
from pathlib import Path

from datasets.config import DATASET_INFO_FILENAME
from datasets.utils._filelock import FileLock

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
    if encoder:
        save_exactly(encoder.tokenizer, Path(folder, TOKENIZER))
    sizes = {str(path.relative_to(folder)): path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()}
    Path(folder, RECORD).write_text(json.dumps({"counts": counts, "notes": notes, "sizes": sizes}))


def clear_unless_whole(folder: str) -> None:
    """Remove what a killed build left, and a finished one of which a file has since been cut or deleted."""
    Path(folder).parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}_builder.lock"):  # The one that `datasets` builds under.
        shutil.rmtree(f"{folder}.incomplete", ignore_errors=True)
        try:
            json.loads(Path(folder, DATASET_INFO_FILENAME).read_bytes())
            sizes = json.loads(Path(folder, RECORD).read_bytes())["sizes"]
            whole = all(Path(folder, name).stat().st_size == size for name, size in sizes.items())
        except (FileNotFoundError, ValueError):
            whole = False
        if not whole:
            shutil.rmtree(folder, ignore_errors=True)


def read(folder: str) -> tuple[Counts, list[str], Path | None]:
    record = json.loads(Path(folder, RECORD).read_text())
    tokenizer = Path(folder, TOKENIZER)
    return record["counts"], record["notes"], tokenizer if tokenizer.exists() else None
