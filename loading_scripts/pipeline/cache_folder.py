"""A build's folder in the cache. It is whole or absent, and `padloom cache prune` spares it while it is in use."""

import json
import os
import re
import shutil
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import datasets
from filelock import FileLock

from loading_scripts.core.seals import sealed, unsealed
from loading_scripts.files.atomic import replacing
from loading_scripts.files.digests import digest_of, local_version

LEDGER = "padloom.json"
"""It holds the build's format, counts and notes, and the version and digest of each of its files."""
LAST_USE = "padloom-last-use"
OUR_KEY = re.compile(r".+-[0-9a-f]{32}")
"""The keys of `datasets` end in 16 or 64 digits."""


def cache_root(cache_dir: str | None) -> Path:
    return Path(cache_dir or datasets.config.HF_DATASETS_CACHE).expanduser().absolute()


class Lease:
    """A shared lock on the folder around a build. A copy in another process takes a lock of its own."""

    def __init__(self, folder: Path, *, makes_folder: bool = False) -> None:
        self.folder = folder
        with suppress(OSError):  # The folder may be another user's, gone, or on a file system without locks.
            while True:
                if makes_folder:
                    folder.parent.mkdir(parents=True, exist_ok=True)
                with suppress(*[FileNotFoundError] * makes_folder):  # It was pruned just now.
                    descriptor = os.open(folder.parent, os.O_RDONLY)
                    weakref.finalize(self, os.close, descriptor)
                    lock(descriptor, exclusive=False)
                    if os.path.samestat(os.fstat(descriptor), folder.parent.stat()):
                        break
            (folder / LAST_USE).touch()

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Lease, (self.folder,)


def lock(descriptor: int, *, exclusive: bool) -> None:
    """An exclusive lock fails if any other is held. Windows needs neither, as it deletes no file that is open."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)


def built(key_folder: Path, write: Callable[[Path], dict[str, Any]], *, afresh: bool) -> tuple[Lease, dict[str, Any]]:
    """A build and its ledger. Unless it is there and whole, `write` fills a draft of it and returns the ledger."""
    folder, draft = key_folder / "rows", key_folder / "rows.incomplete"
    lease = Lease(folder, makes_folder=True)
    with FileLock(f"{folder}_builder.lock"):
        shutil.rmtree(draft, ignore_errors=True)
        if afresh or not _is_whole(folder):
            draft.mkdir()
            try:
                ledger = write(draft)
                paths = [path for path in draft.rglob("*") if path.is_file()]
                ledger["files"] = {str(path.relative_to(draft)): [local_version(path), _digest(path)] for path in paths}
                (draft / LEDGER).write_bytes(sealed(ledger))
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        return lease, json.loads((folder / LEDGER).read_bytes())


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return digest_of(stream)


def _is_whole(folder: Path) -> bool:
    """Only a file whose size or times have changed is read. So a cache that was copied is checked once, and kept."""
    try:
        ledger = unsealed((folder / LEDGER).read_bytes())
        now = {name: local_version(folder / name) for name in ledger["files"]}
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
