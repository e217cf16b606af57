"""The files that a build keeps beside its Arrow data: its counts, notes, tokenizer, and a digest of each file."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from loading_scripts.core.counts import Counts
from loading_scripts.core.seals import sealed, unsealed
from loading_scripts.files.atomic import replacing
from loading_scripts.files.digests import digest_of, local_signature

LEDGER = "padloom.json"
TOKENIZER = "tokenizer"


def memo_dir(cache_root: str) -> Path:
    return Path(cache_root, "padloom-digests")


@contextmanager
def scratch(folder: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=folder) as path:
        yield Path(path)


def write(folder: str, counts: Mapping[str, Counts], notes: list[str]) -> None:
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    files = {str(path.relative_to(folder)): [local_signature(path), _digest(path)] for path in paths}
    plain = {split: vars(found) for split, found in counts.items()}
    Path(folder, LEDGER).write_bytes(sealed({"counts": plain, "notes": notes, "files": files}))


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
        ledger = unsealed((folder / LEDGER).read_bytes())
        now = {name: local_signature(folder / name) for name in ledger["files"]}
    except (FileNotFoundError, ValueError):
        return False
    touched = {name: digest for name, (before, digest) in ledger["files"].items() if now[name] != before}
    if any(_digest(folder / name) != digest for name, digest in touched.items()):
        return False
    if touched:
        ledger["files"] |= {name: [now[name], digest] for name, digest in touched.items()}
        with replacing(folder / LEDGER) as draft:
            draft.write_bytes(sealed(ledger))
    return True


def read(folder: str) -> tuple[dict[str, Counts], list[str], Path | None]:
    ledger = json.loads(Path(folder, LEDGER).read_text())
    tokenizer = Path(folder, TOKENIZER)
    counts = {split: Counts.total([found]) for split, found in ledger["counts"].items()}
    return counts, ledger["notes"], tokenizer if tokenizer.exists() else None
