"""Digests of file contents, remembered so that a warm open does not read the data again."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, TypeVar

import xxhash
from fsspec.implementations.local import LocalFileSystem

from loading_scripts.files.atomic import replacing
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.errors import FormatError

T = TypeVar("T")
SECOND = 10**9
MANY_FILES, SMALL_FILE = 100, 1 << 16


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


def file_digests(files: list[DataFile], memo_dir: Path, *, trust_memo: bool) -> dict[DataFile, str]:
    """Of many small local files, each is read, as its memo would take just as long."""

    def digest(file: DataFile) -> str:
        if len(files) > MANY_FILES and isinstance(file.fs, LocalFileSystem) and os.path.getsize(file.path) < SMALL_FILE:
            return xxhash.xxh3_128_hexdigest(Path(file.path).read_bytes())
        return file_digest(file, memo_dir, trust_memo=trust_memo)

    return {file: digest(file) for file in files}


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
    with file.raw() as stream:
        digest = digest_of(stream)
    if before and signature(file) == before:
        with replacing(memo) as draft:
            draft.write_text(f"{before}\n{digest}")
    return digest


def digest_of(stream: IO[bytes]) -> str:
    hasher = xxhash.xxh3_128()
    while block := stream.read(1 << 20):
        hasher.update(block)
    return hasher.hexdigest()


def stamp(file: DataFile) -> str:
    """What a write changes, as far as the file system tells. A change of owner or mode does not."""
    file.fs.invalidate_cache(file.path)
    info = {key.lower(): value for key, value in file.fs.info(file.path).items()}
    if "mtime" in info:
        info.pop("created", None)  # For a local file, that is its ctime.
    return str([info.get(key) for key in ("size", "etag", "blob_id", "mtime", "last-modified", "created")])


def unchanging(items: Iterable[T], stamps: Mapping[DataFile, str]) -> Iterator[T]:
    """Items that are read from files, none of which is given out once a local file has changed.

    A remote file is asked before the first item and after the last.
    """

    def check(*, remote: bool) -> None:
        for file, before in stamps.items():
            if (remote or isinstance(file.fs, LocalFileSystem)) and stamp(file) != before:
                raise changed(file)

    check(remote=True)
    try:
        for item in items:
            check(remote=False)
            yield item
    except FormatError:
        check(remote=True)  # The change is the cause of whatever looked wrong.
        raise
    check(remote=True)


def changed(file: DataFile) -> FormatError:
    return FormatError(f"{file.name} changed while it was being read. Load it again once it is whole.")


def version(file: DataFile, memo_dir: Path) -> str:
    """Something that changes whenever the file does: its signature or, failing that, its digest."""
    return signature(file) or file_digest(file, memo_dir)


def _outwait_clock_tick(path: str) -> None:
    """A second edit within one tick of the file system's clock would keep the signature: let the tick pass."""
    changed = os.stat(path).st_ctime_ns
    tick = 2 * SECOND if changed % SECOND == 0 else SECOND // 50
    if 0 < (wait := changed + tick - time.time_ns()) <= tick:
        time.sleep(wait / SECOND)
