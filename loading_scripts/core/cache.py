"""The files that a build keeps beside its Arrow data: its counts, notes, tokenizer, and a digest of each file."""

import json
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path

from filelock import FileLock

from loading_scripts.core.counts import Counts
from loading_scripts.core.seals import sealed, unsealed
from loading_scripts.files.atomic import replacing
from loading_scripts.files.digests import digest_of, local_signature

LEDGER = "padloom.json"
TOKENIZER = "tokenizer"
LAST_USE = "padloom-last-use"
OUR_KEY = re.compile(r".+-[0-9a-f]{32}")
"""The keys of `datasets` end in 16 or 64 digits."""


def memo_dir(cache_root: str) -> Path:
    return Path(cache_root, "padloom-digests")


@contextmanager
def scratch(folder: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=folder) as path:
        yield Path(path)


@dataclass
class Ledger:
    format: str
    sources: list[str]
    counts: dict[str, Counts]
    notes: list[str]
    label_names: list[str] | None

    def write(self, folder: str) -> None:
        paths = (path for path in Path(folder).rglob("*") if path.is_file())
        files = {str(path.relative_to(folder)): [local_signature(path), _digest(path)] for path in paths}
        counts = {split: vars(found) for split, found in self.counts.items()}
        Path(folder, LEDGER).write_bytes(sealed(vars(self) | {"counts": counts, "files": files}))

    @classmethod
    def read(cls, folder: str) -> "Ledger":
        stored = json.loads(Path(folder, LEDGER).read_text())
        stored["counts"] = {split: Counts.total([found]) for split, found in stored["counts"].items()}
        return cls(**{field.name: stored[field.name] for field in fields(cls)})


def key_folder(build: Path) -> Path:
    """The folder around a build, which is named after its cache key."""
    return next((folder for folder in build.parents if OUR_KEY.fullmatch(folder.name)), build.parent)


class Lease:
    """A shared lock on the folder around a build. It keeps `padloom cache prune` away for as long as it lives.

    A copy in another process takes a lock of its own.
    """

    def __init__(self, folder: str, *, makes_folder: bool = False) -> None:
        self.folder, around = folder, key_folder(Path(folder))
        with suppress(OSError):  # The folder may be another user's, gone, or on a file system without locks.
            while True:
                if makes_folder:
                    around.mkdir(parents=True, exist_ok=True)
                with suppress(*[FileNotFoundError] * makes_folder):  # It was pruned just now.
                    descriptor = os.open(around, os.O_RDONLY)
                    weakref.finalize(self, os.close, descriptor)
                    lock(descriptor, exclusive=False)
                    if os.path.samestat(os.fstat(descriptor), around.stat()):
                        break
            Path(folder, LAST_USE).touch()

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Lease, (self.folder,)


def lock(descriptor: int, *, exclusive: bool) -> None:
    """An exclusive lock fails if any other is held. Windows needs neither, as it deletes no file that is open."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)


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


def tokenizer_in(folder: str) -> Path | None:
    return Path(folder, TOKENIZER) if Path(folder, TOKENIZER).exists() else None
