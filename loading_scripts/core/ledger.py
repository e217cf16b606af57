"""The files that a build keeps beside its Arrow data: its counts, notes, tokenizer, and a digest of each file."""

import json
import shutil
import uuid
from collections import Counter
from pathlib import Path

from datasets.utils._filelock import FileLock

from loading_scripts.core.atomic import replacing
from loading_scripts.core.digests import digest_of, local_signature
from loading_scripts.core.seals import sealed, unsealed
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
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    files = {str(path.relative_to(folder)): [local_signature(path), _digest(path)] for path in paths}
    Path(folder, RECORD).write_bytes(sealed({"counts": counts, "notes": notes, "files": files}))


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return digest_of(stream)


def clear_unless_whole(folder: str) -> None:
    """Remove what a killed build left, and a finished one of which a file has since been changed or deleted."""
    Path(folder).parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}_builder.lock"):  # The one that `datasets` builds under.
        shutil.rmtree(f"{folder}.incomplete", ignore_errors=True)
        if not _is_whole(Path(folder)):
            shutil.rmtree(folder, ignore_errors=True)


def _is_whole(folder: Path) -> bool:
    """Only a file whose size or times have changed is read. So a cache that was copied is checked once, and kept."""
    try:
        record = unsealed((folder / RECORD).read_bytes())
        now = {name: local_signature(folder / name) for name in record["files"]}
    except (FileNotFoundError, ValueError):
        return False
    touched = {name: digest for name, (before, digest) in record["files"].items() if now[name] != before}
    if any(_digest(folder / name) != digest for name, digest in touched.items()):
        return False
    if touched:
        record["files"] |= {name: [now[name], digest] for name, digest in touched.items()}
        with replacing(folder / RECORD) as draft:
            draft.write_bytes(sealed(record))
    return True


def read(folder: str) -> tuple[Counts, list[str], Path | None]:
    record = json.loads(Path(folder, RECORD).read_text())
    tokenizer = Path(folder, TOKENIZER)
    return record["counts"], record["notes"], tokenizer if tokenizer.exists() else None
