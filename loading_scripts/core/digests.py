"""Digests of file contents, remembered so that a warm open does not read the data again."""

import os
import time
from pathlib import Path

import xxhash
from fsspec.implementations.local import LocalFileSystem

from loading_scripts.core.atomic import replacing
from loading_scripts.core.files import DataFile

SECOND = 10**9


def signature(file: DataFile) -> str | None:
    """Something cheap that changes whenever the file does, or `None` if its file system has no such thing."""
    if isinstance(file.fs, LocalFileSystem):
        return local_signature(file.path)
    file.fs.invalidate_cache(file.path)
    info = {key.lower(): value for key, value in file.fs.info(file.path).items()}
    tag = info.get("etag") or info.get("blob_id")
    return f"{info.get('size')} {tag}" if tag else None


def local_signature(path: str | Path) -> str:
    stat = os.stat(path)
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"


def file_digest(file: DataFile, memo_dir: Path, *, trust_memo: bool = True) -> str:
    """The digest of a file's bytes, from `memo_dir` if the file's signature is still the same."""
    memo = memo_dir / xxhash.xxh3_128_hexdigest(os.fsencode(file.fs.unstrip_protocol(file.path)))
    before = signature(file)
    if trust_memo and before and memo.exists():
        remembered, _, digest = memo.read_text().rpartition("\n")
        if remembered == before and len(digest) == 32:
            return digest

    if isinstance(file.fs, LocalFileSystem):
        _outwait_clock_tick(file.path)
    hasher = xxhash.xxh3_128()
    with file.fs.open(file.path, "rb") as stream:
        while block := stream.read(1 << 20):
            hasher.update(block)
    if before and signature(file) == before:
        with replacing(memo) as draft:
            draft.write_text(f"{before}\n{hasher.hexdigest()}")
    return hasher.hexdigest()


def version(file: DataFile, memo_dir: Path) -> str:
    """Something that changes whenever the file does: its signature or, failing that, its digest."""
    return signature(file) or file_digest(file, memo_dir)


def _outwait_clock_tick(path: str) -> None:
    """A second edit within one tick of the file system's clock would keep the signature: let the tick pass."""
    changed = os.stat(path).st_ctime_ns
    tick = 2 * SECOND if changed % SECOND == 0 else SECOND // 50
    if 0 < (wait := changed + tick - time.time_ns()) <= tick:
        time.sleep(wait / SECOND)
