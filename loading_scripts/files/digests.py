"""Tells whether a file has changed, and remembers its digest so that a warm open does not read the data again."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import xxhash
from fsspec.implementations.local import LocalFileSystem

from loading_scripts.files.atomic import replacing
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.errors import FormatError
from loading_scripts.files.given import GivenRecords

SECOND = 10**9
MANY_FILES, SMALL_FILE = 100, 1 << 16
DIGEST = "digest "


def version(file: DataFile, *, quick: bool = False) -> str:
    """A text that changes whenever the file does. Where the file system has no such thing, it is the file's digest.

    A `quick` one, for a stream, never reads the file, and outlasts a change of its owner or mode.
    """
    if isinstance(file, GivenRecords):
        return "" if quick else DIGEST + file.digest
    if isinstance(file.fs, LocalFileSystem):
        return local_version(file.path).rpartition(" ")[0] if quick else local_version(file.path)
    file.fs.invalidate_cache(file.path)
    info = {key.lower(): value for key, value in file.fs.info(file.path).items()}
    if quick or info.get("etag") or info.get("blob_id"):
        return str([info.get(key) for key in ("size", "etag", "blob_id", "mtime", "last-modified", "created")])
    with file.raw() as stream:
        return DIGEST + digest_of(stream)


def local_version(path: str | Path) -> str:
    stat = os.stat(path)
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ino} {stat.st_ctime_ns}"


def digest_of(stream: IO[bytes]) -> str:
    hasher = xxhash.xxh3_128()
    while block := stream.read(1 << 20):
        hasher.update(block)
    return hasher.hexdigest()


class Watch:
    """The versions that files had when a load began."""

    def __init__(self, files: Iterable[DataFile], *, quick: bool = False) -> None:
        self.quick, self.versions = quick, {file: version(file, quick=quick) for file in files}

    def refuse_changed(self, files: Iterable[DataFile] | None = None) -> None:
        for file in self.versions if files is None else files:
            if version(file, quick=self.quick) != self.versions[file]:
                raise FormatError(
                    f"{file.name} changed while it was being read. Load it again once it has been written completely."
                )

    def guarded[T](self, items: Iterable[T], files: list[DataFile]) -> Iterator[T]:
        """Items that are read from files. A local file is asked before each, and a remote one at the start and end."""
        self.refuse_changed(files)
        try:
            for item in items:
                self.refuse_changed(file for file in files if isinstance(file.fs, LocalFileSystem))
                yield item
        except FormatError:
            self.refuse_changed(files)  # The change is the cause of whatever looked wrong.
            raise
        self.refuse_changed(files)

    def digest(self, file: DataFile, memo_dir: Path, *, afresh: bool) -> str:
        """That of a file's bytes, from `memo_dir` if it was taken at this version."""
        before, is_local = self.versions[file], isinstance(file.fs, LocalFileSystem)
        if before.startswith(DIGEST):
            return before.removeprefix(DIGEST)
        if is_local and len(self.versions) > MANY_FILES and os.path.getsize(file.path) < SMALL_FILE:
            return xxhash.xxh3_128_hexdigest(Path(file.path).read_bytes())  # Its memo would take just as long.
        memo = memo_dir / xxhash.xxh3_128_hexdigest(os.fsencode(file.fs.unstrip_protocol(file.path)))
        remembered, _, digest = memo.read_text().rpartition("\n") if memo.exists() and not afresh else ("", "", "")
        if remembered != before or len(digest) != 32:
            if is_local:
                _outwait_clock_tick(file.path)
            with file.raw() as stream:
                digest = digest_of(stream)
            self.refuse_changed([file])
            with replacing(memo) as draft:
                draft.write_text(f"{before}\n{digest}")
        return digest


def _outwait_clock_tick(path: str) -> None:
    """A second edit within one tick of the file system's clock would keep the version: let the tick pass."""
    changed = os.stat(path).st_ctime_ns
    tick = 2 * SECOND if changed % SECOND == 0 else SECOND // 50
    if 0 < (wait := changed + tick - time.time_ns()) <= tick:
        time.sleep(wait / SECOND)
